"""A prompt that Ollama cuts is never a success. Each test runs on a mock, and on a real Ollama if there is one."""

import anthropic
import httpx2
import pytest

from tests.support import real_servers
from tests.support.local_clients import API_ERRORS, ask, assistant, user
from tests.support.mock_ollama import MockOllama
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES
from tests.support.proxy import routes_to
from tests.support.real_servers import MODEL, WINDOW, needs_real_servers

STORY = "Tell a very long story."
ADVICE = f"window of {WINDOW} tokens.*OLLAMA_CONTEXT_LENGTH"

each_endpoint = pytest.mark.parametrize("spoken", PROTOCOLS)
each_client = pytest.mark.parametrize("client", PROTOCOLS)
streamed_and_whole = pytest.mark.parametrize("stream", [False, True])


def words(count):
    """As many tokens, for the real model too."""
    return "many words " * (count // 2)


def long_first_turn(count):
    return [user(words(count)), assistant("Yes."), user(STORY)]


@pytest.fixture(scope="module", params=["mock", pytest.param("real", marks=needs_real_servers)])
def ollama(request, tmp_path_factory):
    if request.param == "mock":
        running = MockOllama(WINDOW)
    else:
        running = real_servers.ollama(tmp_path_factory.mktemp("ollama"))
    with running as server:
        yield server


@pytest.fixture(scope="module")
def proxy(start_proxy, ollama):
    return start_proxy(routes_to(ollama, {"preset": "ollama", "extra_body": {"temperature": 0}}))


@each_endpoint
def test_ollama_itself_drops_a_long_turn_in_silence(ollama, spoken):
    assert ask(spoken, ollama.url, MODEL, long_first_turn(600)).input_tokens < 40


def test_ollama_itself_calls_a_truncated_response_completed(ollama):
    heard = ask(RESPONSES, ollama.url, MODEL, [user(STORY)])
    assert heard.output_tokens == 2 and not heard.truncated


@streamed_and_whole
@each_endpoint
@each_client
def test_a_turn_that_would_be_dropped_is_an_overflow(proxy, client, spoken, stream):
    with pytest.raises(API_ERRORS, match=ADVICE):
        ask(client, proxy.url, f"{spoken}/{MODEL}", long_first_turn(600), stream=stream)


@each_endpoint
@pytest.mark.parametrize(
    "turns",
    [
        [user(words(600))],
        [{"role": "system", "content": words(600)}, user(STORY)],
        [user("Never mention cats. " * 5), assistant("Yes."), user(words(490))],
    ],
    ids=["the only turn", "the system prompt", "only a short first turn is lost"],
)
def test_any_cut_is_an_overflow(proxy, spoken, turns):
    with pytest.raises(API_ERRORS, match=ADVICE) as raised:
        ask(CHAT, proxy.url, f"{spoken}/{MODEL}", turns)
    assert raised.value.code == "context_length_exceeded"


@each_endpoint
@pytest.mark.parametrize("long_part", ["description", "result"])
def test_tools_and_their_results_count(proxy, spoken, long_part):
    texts = {"description": "Reads.", "result": "Done."} | {long_part: words(600)}
    tools = [{"name": "read", "description": texts["description"], "input_schema": {"type": "object"}}]
    turns = [
        user("Read it."),
        assistant([{"type": "tool_use", "id": "call_1", "name": "read", "input": {}}]),
        user([{"type": "tool_result", "tool_use_id": "call_1", "content": texts["result"]}]),
    ]
    with pytest.raises(anthropic.BadRequestError, match=f"prompt is too long.*{ADVICE}"):
        ask(MESSAGES, proxy.url, f"{spoken}/{MODEL}", turns, tools=tools)


@streamed_and_whole
@each_endpoint
def test_a_prompt_that_nearly_fills_the_window_is_answered(proxy, spoken, stream):
    heard = ask(MESSAGES, proxy.url, f"{spoken}/{MODEL}", long_first_turn(450), stream=stream)
    assert 450 < heard.input_tokens < WINDOW


@streamed_and_whole
@each_client
def test_a_reply_that_pushes_the_prompt_out_is_an_overflow(proxy, client, stream):
    with pytest.raises(API_ERRORS, match=f"with its reply.*{ADVICE}"):
        ask(client, proxy.url, f"{client}/{MODEL}", long_first_turn(460), stream=stream, limit=48)


@pytest.mark.parametrize(("limit", "overflows"), [(2, False), (48, True)])
def test_a_chat_stream_that_wants_no_usage_is_checked_and_gets_none(proxy, limit, overflows):
    request = {"model": f"{CHAT}/{MODEL}", "messages": long_first_turn(460), "max_tokens": limit, "stream": True}
    stream = httpx2.post(proxy.url + PATHS[CHAT], json=request, timeout=120).text
    assert ("context_length_exceeded" in stream) == overflows
    assert ("[DONE]" in stream) != overflows
    assert "prompt_tokens" not in stream


@streamed_and_whole
@each_client
def test_a_response_that_reaches_its_limit_is_truncated(proxy, client, stream):
    assert ask(client, proxy.url, f"{RESPONSES}/{MODEL}", [user(STORY)], stream=stream, limit=16).truncated


def test_the_window_is_learnt_on_the_first_request_and_when_it_changes(proxy, ollama):
    model = f"{CHAT}/{MODEL}"
    try:
        ollama.set_window(256)
        with pytest.raises(API_ERRORS, match="window of 256 tokens"):
            ask(CHAT, proxy.url, model, long_first_turn(300))
        assert httpx2.get(f"{proxy.url}/v1/models/{model}").json()["context_window"] == 256
    finally:
        ollama.set_window(WINDOW)
    assert ask(CHAT, proxy.url, model, long_first_turn(300)).input_tokens > 300
    assert httpx2.get(f"{proxy.url}/v1/models/{model}").json()["context_window"] == WINDOW
