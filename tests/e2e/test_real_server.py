"""A real model server answers each client protocol. Optional: CROSSWIRE_REAL_SERVER names the server's base URL.

CROSSWIRE_REAL_PRESET (llamacpp), CROSSWIRE_REAL_MODEL (any) and CROSSWIRE_REAL_PROTOCOLS (all three) describe it.
"""

import os

import anthropic
import openai
import pytest

from tests.support.protocols import PROTOCOLS

SERVER = os.environ.get("CROSSWIRE_REAL_SERVER")
SPOKEN = os.environ.get("CROSSWIRE_REAL_PROTOCOLS", "").split() or PROTOCOLS
TURNS = [
    {"role": "user", "content": "What is the capital of Italy?"},
    {"role": "assistant", "content": "The capital of Italy is Rome."},
    {"role": "user", "content": "What is the capital of France?"},
]

pytestmark = pytest.mark.skipif(not SERVER, reason="set CROSSWIRE_REAL_SERVER to a model server's base URL")


@pytest.fixture(scope="module")
def proxy(start_proxy):
    server = {"preset": os.environ.get("CROSSWIRE_REAL_PRESET", "llamacpp"), "base_url": SERVER}
    model = os.environ.get("CROSSWIRE_REAL_MODEL", "any")
    providers = {name: server | {"protocol": name, "extra_body": {"temperature": 0}} for name in SPOKEN}
    routes = [{"model": name, "provider": name, "upstream_model": model} for name in SPOKEN]
    return start_proxy({"offline": True, "providers": providers, "routes": routes})


def by_responses(url, model, stream):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key="any").responses
    request = {"model": model, "input": TURNS, "max_output_tokens": 40}
    if stream:
        with responses.stream(**request) as events:
            reply = events.get_final_response()
    else:
        reply = responses.create(**request)
    return reply.output_text, reply.usage.output_tokens


def by_chat(url, model, stream):
    completions = openai.OpenAI(base_url=f"{url}/v1", api_key="any").chat.completions
    request = {"model": model, "messages": TURNS, "max_tokens": 40}
    if stream:
        with completions.stream(**request, stream_options={"include_usage": True}) as events:
            reply = events.until_done().current_completion_snapshot
    else:
        reply = completions.create(**request)
    return reply.choices[0].message.content, reply.usage.completion_tokens


def by_messages(url, model, stream):
    messages = anthropic.Anthropic(base_url=url, api_key="any").messages
    request = {"model": model, "messages": TURNS, "max_tokens": 40}
    if stream:
        with messages.stream(**request) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**request)
    return reply.content[-1].text, reply.usage.output_tokens


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("spoken", SPOKEN)
@pytest.mark.parametrize("ask", [by_responses, by_chat, by_messages])
def test_a_real_model_answers(proxy, ask, spoken, stream):
    text, tokens = ask(proxy.url, spoken, stream)
    assert "Paris" in text and 0 < tokens <= 40


@pytest.mark.parametrize("spoken", SPOKEN)
def test_a_real_overflow_makes_claude_code_compact(proxy, spoken):
    turns = [{"role": "user", "content": "many words " * 150_000}]
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        anthropic.Anthropic(base_url=proxy.url, api_key="any").messages.create(
            model=spoken, messages=turns, max_tokens=9
        )
