"""GET /v1/models, in the shape of whoever asks."""

import anthropic
import openai
import pytest

from tests.support.protocols import CHAT, MESSAGES, RESPONSES, VENDORS
from tests.support.proxy import routes_to
from tests.support.surroundings import through

LIMITS = {"context_window": 64_000, "max_output_tokens": 8_000}


@pytest.fixture(scope="module")
def routes(provider):
    listed = [
        {"model": "team/coder", "provider": CHAT, **LIMITS},
        {"model": "for-claude", "provider": CHAT, "request_protocol": MESSAGES},
    ]
    return routes_to(provider) | {"offline": False, "routes": listed}


def test_openais_sdk_lists_the_models_that_it_can_use(proxy):
    models = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="any", _strict_response_validation=True).models
    assert [model.id for model in models.list()] == ["team/coder", "demo"]
    assert models.retrieve("team/coder").id == "team/coder"
    with pytest.raises(openai.NotFoundError, match="for-claude"):
        models.retrieve("for-claude")


def test_anthropics_sdk_lists_models_with_their_limits(proxy):
    models = anthropic.Anthropic(base_url=proxy.url, api_key="any", _strict_response_validation=True).models
    assert [model.id for model in models.list()] == ["team/coder", "for-claude", "demo"]
    coder = models.retrieve("team/coder")
    assert (coder.max_input_tokens, coder.max_tokens) == (64_000, 8_000)
    with pytest.raises(anthropic.NotFoundError, match="unknown"):
        models.retrieve("unknown")


@pytest.mark.parametrize("base", ["https://chatgpt.com/backend-api/codex", f"{VENDORS[RESPONSES]}/v1"])
def test_codex_gets_its_catalogue(proxy, vendor, base):
    with through(proxy) as client:
        catalogue = client.get(f"{base}/models?client_version=0.177.4").json()["models"]
    assert {model["slug"]: model["context_window"] for model in catalogue}["team/coder"] == 64_000
    assert not vendor.requests


def test_a_user_of_original_gets_the_vendors_list_unless_the_key_is_the_placeholder(proxy, routes, vendor):
    proxy.write_routes(routes | {"default_provider": "original"})
    with through(proxy) as client:
        real, placeholder = (
            client.get(f"{VENDORS[CHAT]}/v1/models", headers={"authorization": f"Bearer {key}"}).json()
            for key in ("real", "crosswire-placeholder")
        )
    assert real == {"from": "vendor"} and placeholder["data"][0]["id"] == "team/coder"
