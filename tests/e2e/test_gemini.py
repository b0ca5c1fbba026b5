"""Google's SDK through a real mitmdump, and other clients on a Gemini provider."""

import httpx2
import pytest
from google import genai
from google.genai import errors

from tests.support.protocols import CHAT, MESSAGES, PATHS, question
from tests.support.proxy import PROVIDER_KEY, routes_to
from tests.support.replies import Answer, Call
from tests.support.server import Raw
from tests.translation.gemini import OTHERS, chunk, frames, user

BODY = {"contents": [user("Hi")]}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider)
    google = {"preset": "gemini", "base_url": provider.url, "api_key": PROVIDER_KEY}
    routes["providers"]["google"] = google
    routes["providers"]["keys"] = google | {"api_key": ["bad-key", "good-key"]}
    routes["routes"] += [{"model": "gemini-*", "provider": "google"}, {"model": "keys", "provider": "keys"}]
    return start_proxy(routes)


@pytest.fixture
def sdk(proxy):
    with genai.Client(api_key="client-key", vertexai=False, http_options={"base_url": proxy.url}) as client:
        yield client


def weather(city: str) -> str:
    return f"Sunny in {city}"


@pytest.mark.parametrize("theirs", OTHERS)
@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_runs_a_tool_loop_and_the_provider_gets_its_reasoning_back(sdk, provider, theirs, stream):
    answers = iter([Answer(reasoning="I wonder.", calls=[Call("weather", {"city": "Oslo"})]), Answer("It is sunny.")])
    provider.script = lambda request: next(answers)
    chat = sdk.chats.create(model=f"{theirs}/m", config={"tools": [weather]})
    if stream:
        text = "".join(each.text or "" for each in chat.send_message_stream("Weather?"))
    else:
        text = chat.send_message("Weather?").text
    assert text == "It is sunny."
    assert b"Sunny in Oslo" in provider.requests[1].content and b"I wonder." in provider.requests[1].content


@pytest.mark.parametrize("prefix", ["/v1", "/v1beta", "/v1beta1/projects/p/locations/l/publishers/google"])
def test_a_stream_without_sse_is_a_json_array_under_any_prefix(proxy, prefix):
    reply = httpx2.post(f"{proxy.url}{prefix}/models/demo:streamGenerateContent?key=k", json=BODY)
    assert reply.headers["content-type"] == "application/json"
    assert reply.json()[-1]["candidates"][0]["finishReason"] == "STOP"


def test_the_sdk_lists_models_counts_tokens_and_is_told_of_an_unrouted_model(sdk):
    assert {"models/demo", "models/gemini-2.5-pro"} <= {model.name for model in sdk.models.list()}
    assert sdk.models.get(model="gemini-2.5-pro").input_token_limit == 1048576
    assert sdk.models.count_tokens(model=f"{CHAT}/m", contents="Hi").total_tokens > 0
    with pytest.raises(errors.ClientError, match="no route for the model `other`"):
        sdk.models.generate_content(model="other", contents="Hi")


def test_the_sdk_raises_an_error_that_comes_in_mid_stream(sdk, provider):
    provider.script = lambda request: Raw(request.frames(Answer("Hello there"))[:3])
    with pytest.raises(errors.ServerError, match="ended early"):
        list(sdk.models.generate_content_stream(model=f"{MESSAGES}/m", contents="Hi"))


def test_a_gemini_provider_gets_the_model_and_the_stream_in_its_url(proxy, provider):
    provider.script = lambda request: Raw(frames(chunk("Hello", reason="STOP")))
    reply = httpx2.post(proxy.url + PATHS[MESSAGES], json=question(MESSAGES, "gemini-3/../x", stream=True))
    assert "Hello" in reply.text
    [sent] = provider.requests
    assert sent.path == "/v1beta/models/gemini-3%2F..%2Fx:streamGenerateContent?alt=sse"
    assert sent.headers["x-goog-api-key"] == PROVIDER_KEY and sent.body.keys() <= {"contents", "generationConfig"}


def test_a_chat_clients_signatures_are_kept_in_the_store(proxy, provider):
    provider.script = lambda request: Answer(reasoning="Hm", calls=[Call("weather", {})])
    body = question(CHAT, "gemini-3-flash")
    body["messages"].append(httpx2.post(proxy.url + PATHS[CHAT], json=body).json()["choices"][0]["message"])
    httpx2.post(proxy.url + PATHS[CHAT], json=body)
    assert provider.requests[1].body["contents"][1]["parts"][0]["thoughtSignature"] == provider.sign("Hm")


def test_googles_counter_gets_a_whole_request(proxy, provider):
    provider.script = lambda request: Raw.json({"totalTokens": 77})
    reply = httpx2.post(f"{proxy.url}/v1/messages/count_tokens", json=question(MESSAGES, "gemini-3-flash"))
    assert reply.json() == {"input_tokens": 77}
    [sent] = provider.requests
    assert sent.path == "/v1beta/models/gemini-3-flash:countTokens"
    assert sent.body["generateContentRequest"]["model"] == "models/gemini-3-flash"


def test_googles_400_for_a_bad_key_moves_on_to_the_next_key(proxy, provider):
    def script(request):
        if request.headers["x-goog-api-key"] == "good-key":
            return Raw.json(chunk("Hello", reason="STOP"))
        return Raw.json({"error": {"code": 400, "message": "Bad", "details": [{"reason": "API_KEY_INVALID"}]}}, 400)

    provider.script = script
    for words in ("one", "two", "three", "four"):
        reply = httpx2.post(f"{proxy.url}/v1/models/keys:generateContent", json={"contents": [user(words)]})
        assert reply.status_code == 200


def test_googles_wait_becomes_a_header(proxy, provider):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "48s"}]
    provider.script = lambda request: Raw.json({"error": {"code": 429, "message": "Slow", "details": details}}, 429)
    reply = httpx2.post(proxy.url + PATHS[CHAT], json=question(CHAT, "gemini-busy"))
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "48")
