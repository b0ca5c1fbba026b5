"""The shipped routes, in which only Ollama's address is changed."""

import httpx2
import pytest
import yaml

from crosswire.addon.config.routes_file import SHIPPED
from tests.support.protocols import CHAT, MESSAGES, PATHS, question


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    providers = {"ollama": {"protocol": CHAT, "base_url": provider.url}}
    return start_proxy(yaml.safe_load(SHIPPED.read_text()) | {"providers": providers})


def ask(proxy, model):
    return httpx2.post(proxy.url + PATHS[MESSAGES], json=question(MESSAGES, model))


def test_a_presets_prefix_needs_no_route(proxy, provider):
    assert ask(proxy, "ollama/org/qwen3:8b").status_code == 200
    assert provider.requests[0].body["model"] == "org/qwen3:8b"


@pytest.mark.parametrize(
    ("model", "status", "advice"),
    [("groq/m", 400, "GROQ_API_KEY"), ("olama/qwen3", 404, "Did you mean `ollama/qwen3`?")],
)
def test_a_missing_key_or_a_slip_gets_advice_and_goes_nowhere(proxy, provider, model, status, advice):
    reply = ask(proxy, model)
    assert reply.status_code == status and advice in reply.json()["error"]["message"]
    assert not provider.requests
