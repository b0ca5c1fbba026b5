"""Local servers that cannot say beforehand whether a prompt fits, and demands that local servers ignore."""

import re

import pytest

from tests.support.local_clients import API_ERRORS, ask, assistant, user
from tests.support.mock_ollama import MockOllama
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer, Usage
from tests.support.server import Raw

WINDOW = 4096
LONG_FIRST_TURN = [user("many words " * 3000), assistant("Yes."), user("Go on.")]


@pytest.fixture(scope="module")
def ollama():
    with MockOllama(WINDOW) as running:
        yield running


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, ollama):
    routes = routes_to(ollama, {"preset": "ollama"}, name="ollama-")
    for preset in ("lmstudio", "llamacpp"):
        more = routes_to(provider, {"preset": preset}, name=f"{preset}-")
        routes["providers"] |= more["providers"]
        routes["routes"] += more["routes"]
    return start_proxy(routes)


def lm_studio(usage, *, loaded=True):
    """Its model list is as its REST API's documentation has it. It loads a model at the first request."""
    instances = []
    instance = {"id": "m", "config": {"context_length": WINDOW}}
    if loaded:
        instances.append(instance)

    def script(request):
        if request.path == "/api/v1/models":
            return Raw.json({"models": [{"key": "m", "max_context_length": 131072, "loaded_instances": instances}]})
        instances[:] = [instance]
        return Answer("Hello there", usage=usage)

    return script


def llama_cpp(usage):
    """On Responses it calls every reply completed."""

    def script(request):
        if request.path == "/props?model=m":
            return Raw.json({"default_generation_settings": {"n_ctx": WINDOW}})
        return Answer("Hello there", usage=usage)

    return script


@pytest.mark.parametrize("spoken", PROTOCOLS)
def test_lm_studio_is_not_sent_what_cannot_fit(proxy, provider, spoken):
    provider.script = lm_studio(Usage(22, 2))
    with pytest.raises(API_ERRORS, match=f"window of {WINDOW} tokens.*Context Length"):
        ask(CHAT, proxy.url, f"lmstudio-{spoken}/m", LONG_FIRST_TURN)
    assert [request.method for request in provider.requests] == ["GET"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("client", PROTOCOLS)
def test_input_far_below_the_prompt_is_an_overflow(proxy, provider, client, stream):
    provider.script = lm_studio(Usage(22, 2), loaded=False)
    with pytest.raises(API_ERRORS, match=f"window of {WINDOW} tokens.*only 22 tokens"):
        ask(client, proxy.url, f"lmstudio-{CHAT}/m", LONG_FIRST_TURN, stream=stream)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("a" + " " * 60_000 + "b", 500), ("=" * 30_000, 480), ("несколько длинных предложений " * 900, 3600)],
    ids=["spaces", "rules", "Russian"],
)
def test_text_whose_estimate_is_far_too_high_is_answered(proxy, provider, text, tokens):
    provider.script = lm_studio(Usage(tokens, 2))
    assert ask(MESSAGES, proxy.url, f"lmstudio-{CHAT}/m", [user(text)]).text == "Hello there"


def test_estimated_usage_is_no_evidence_of_a_cut(proxy, provider):
    provider.script = lm_studio(Usage(0, 0))
    assert ask(MESSAGES, proxy.url, f"lmstudio-{CHAT}/m", [user("many words " * 1900)]).input_tokens > WINDOW


@pytest.mark.parametrize(("usage", "is_cut"), [(Usage(22, 2), True), (Usage(6020, 2), False)])
def test_a_server_that_hides_its_window_is_judged_by_its_usage(proxy, provider, usage, is_cut):
    def script(request):
        if request.protocol:
            return Answer("Hello there", usage=usage)
        return Raw([b"Not found"], 404)

    provider.script = script
    if is_cut:
        with pytest.raises(API_ERRORS, match="only 22 tokens"):
            ask(CHAT, proxy.url, f"lmstudio-{CHAT}/m", LONG_FIRST_TURN)
    else:
        assert ask(CHAT, proxy.url, f"lmstudio-{CHAT}/m", LONG_FIRST_TURN).text == "Hello there"


def test_an_ollama_with_no_dry_run_is_judged_by_the_prompts_words(proxy, ollama, monkeypatch):
    monkeypatch.setattr(ollama, "has_dry_run", False)
    with pytest.raises(API_ERRORS, match=f"window of {WINDOW} tokens"):
        ask(CHAT, proxy.url, f"ollama-{CHAT}/m", LONG_FIRST_TURN)


def test_a_template_that_shows_only_the_last_message_is_no_overflow(proxy, ollama, monkeypatch):
    monkeypatch.setattr(ollama, "shows_history", False)
    assert ask(CHAT, proxy.url, f"ollama-{CHAT}/m", [user("Hello")]).text


def test_a_model_that_ollama_hosts_gets_no_dry_run(proxy, ollama):
    ollama.requests.clear()
    ask(CHAT, proxy.url, f"ollama-{CHAT}/m:120b-cloud", [user("Hello")])
    assert [request.path for request in ollama.requests] == ["/v1/chat/completions"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("usage", "truncated"),
    [(Usage(10, 99), False), (Usage(10, 100), True), (Usage(WINDOW - 8, 8), True)],
    ids=["under both", "at the limit", "at the window"],
)
def test_llama_cpp_is_not_believed_when_it_says_completed(proxy, provider, usage, truncated, stream):
    provider.script = llama_cpp(usage)
    heard = ask(RESPONSES, proxy.url, f"llamacpp-{RESPONSES}/m", [user("Hello")], stream=stream, limit=100)
    assert heard.truncated == truncated


def test_a_context_shift_in_llama_cpp_is_an_overflow(proxy, provider):
    provider.script = llama_cpp(Usage(WINDOW - 8, 90))
    with pytest.raises(API_ERRORS, match=r"with its reply.*--ctx-size"):
        ask(CHAT, proxy.url, f"llamacpp-{CHAT}/m", [user("Hello")], limit=100)


@pytest.mark.parametrize("spoken", PROTOCOLS)
def test_a_forced_tool_call_is_a_listed_loss_on_ollama(proxy, spoken):
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    ask(CHAT, proxy.url, f"ollama-{spoken}/forced", [user("Hello")], tools=tools, tool_choice="required")
    wait_until(lambda: re.search(f"{spoken}/forced.*losses=.*tool_choice", proxy.log), "the loss in the log")


@pytest.mark.parametrize("model", ["Qwen3", "qwen3:latest", "library/qwen3"])
def test_ollamas_model_is_found_however_its_name_is_written(proxy, model):
    with pytest.raises(API_ERRORS, match=f"window of {WINDOW} tokens"):
        ask(CHAT, proxy.url, f"ollama-{CHAT}/{model}", LONG_FIRST_TURN)


def test_replayed_reasoning_counts(proxy):
    thought = {"type": "thinking", "thinking": "many words " * 3000, "signature": ""}
    turns = [user("Hello"), assistant([thought, {"type": "text", "text": "Yes."}]), user("Go on.")]
    with pytest.raises(API_ERRORS, match="would cut it"):
        ask(MESSAGES, proxy.url, f"ollama-{MESSAGES}/m", turns)
