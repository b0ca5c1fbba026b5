"""Which requests for embeddings are relayed, and what becomes of the rest."""

import httpx2
import openai
import pytest

from tests.support.protocols import CHAT, MESSAGES
from tests.support.provider import Provider
from tests.support.server import STALL, Raw

VECTORS = {
    "object": "list",
    "model": "e",
    "data": [{"object": "embedding", "index": 0, "embedding": [0.5, -1.0]}],
    "usage": {"prompt_tokens": 7, "total_tokens": 7},
}


@pytest.fixture(scope="module")
def vendor():
    with Provider(lambda _: Raw.json(VECTORS)) as running:
        yield running


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, vendor):
    url = f"{provider.url}/v1"
    providers = {
        "groq": {"protocol": CHAT, "base_url": url, "api_key": "sk-groq-secret"},
        "claude": {"protocol": MESSAGES, "base_url": url},
    }
    fallback = [{"provider": "groq", "upstream_model": "another"}]
    routes = [
        {"model": "embed", "provider": "groq", "upstream_model": "e", "fallback": fallback},
        {"model": "no-api", "provider": "claude"},
        {"model": "*", "provider": "groq", "upstream_model": "chat-model"},
    ]
    return start_proxy({"presets": True, "providers": providers, "routes": routes, "intercept": [vendor.url]})


@pytest.fixture
def embed(proxy, provider):
    provider.script = lambda _: Raw.json(VECTORS)
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="sk-clients-own", max_retries=0) as client:
        yield lambda model: client.embeddings.create(model=model, input=["Hi"], dimensions=2)


@pytest.mark.parametrize("model", ["embed", "groq/e"])
def test_an_exact_route_or_a_presets_name_is_relayed(proxy, provider, embed, model):
    assert embed(model).data[0].embedding == [0.5, -1.0]
    (request,) = provider.requests
    assert (request.path, request.headers["authorization"]) == ("/v1/embeddings", "Bearer sk-groq-secret")
    assert (request.body["model"], request.body["dimensions"]) == ("e", 2)
    proxy.wait_for_log("tokens=7in")


def test_a_catch_all_never_takes_it(proxy, provider, vendor, embed):
    with pytest.raises(openai.NotFoundError):
        embed("text-embedding-3-small")
    body = {"model": "text-embedding-3-small", "input": "Hi"}
    headers = {"authorization": "Bearer sk-clients-own"}
    assert httpx2.post(f"{vendor.url}/v1/embeddings", json=body, headers=headers, proxy=proxy.url).json() == VECTORS
    assert vendor.requests[0].headers["authorization"] == "Bearer sk-clients-own"
    assert not provider.requests


def test_another_models_vectors_never_stand_in(provider, embed):
    provider.script = lambda _: Raw.json({"error": {"message": "Down for sk-groq-secret."}}, 503)
    with pytest.raises(openai.InternalServerError, match="Down for") as caught:
        embed("embed")
    assert len(provider.requests) == 1 and "sk-groq-secret" not in str(caught.value)


def test_a_provider_with_no_such_api_is_named(embed):
    with pytest.raises(openai.BadRequestError, match="`claude` has no OpenAI-shaped API"):
        embed("no-api")


def test_a_web_page_is_refused(proxy, provider):
    reply = httpx2.post(f"{proxy.url}/v1/embeddings", json={"model": "embed"}, headers={"origin": "https://a.example"})
    assert reply.status_code == 403 and not provider.requests


def test_a_request_whose_client_leaves_is_logged(proxy, provider):
    provider.script = lambda _: Raw([STALL])
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.post(f"{proxy.url}/v1/embeddings", json={"model": "groq/abandoned", "input": "Hi"}, timeout=1)
    proxy.wait_for_log("embed model=groq/abandoned")
    (line,) = [line for line in proxy.log.splitlines() if "groq/abandoned" in line]
    assert "status=499" in line


def test_an_upstream_proxys_407_is_not_taken_for_our_own(proxy, provider):
    provider.script = lambda _: Raw.json({}, 407)
    reply = httpx2.post(f"{proxy.url}/v1/embeddings", json={"model": "groq/behind-a-proxy", "input": "Hi"})
    assert reply.status_code == 502 and "upstream_auth" in reply.text
