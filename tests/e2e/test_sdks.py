"""The official SDKs, told nothing but the proxy, its CA and a dummy key."""

import json
from dataclasses import dataclass

import anthropic
import httpx2
import openai
import pytest
from google import genai

from tests.support import transcript
from tests.support.certificates import Authority
from tests.support.protocols import (
    ALL_PROTOCOLS,
    CHAT,
    GEMINI,
    MESSAGES,
    RESPONSES,
    VENDORS,
    on_the_wire,
    path_of,
    question,
)
from tests.support.provider import Provider
from tests.support.proxy import PROVIDER_KEY, routes_to
from tests.support.replies import Answer, Call, Usage
from tests.support.vendor_rules import shares_prefix

KEY = "dummy-client-key"
TASK = {"role": "user", "content": "How warm are Oslo, Kyōto and Lima?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"Oslo": "-3 °C", "Kyōto": "9 °C", "Lima": "24 °C"}
ANSWERS = [
    Answer("Looking.", "Two at once.", calls=[Call("weather", {"city": city}) for city in ("Oslo", "Kyōto")]),
    Answer(reasoning="One is left.", calls=[Call("weather", {"city": "Lima"})]),
    Answer("Lima is the warmest ☀.", "That is all three.", usage=Usage(input=1000, output=30, cached=900)),
]

each_client = pytest.mark.parametrize("client_protocol", ALL_PROTOCOLS)
each_provider = pytest.mark.parametrize("provider_protocol", ALL_PROTOCOLS)


@dataclass
class Outcome:
    text: str
    usage: Usage


def responses_loop(client, model, stream):
    request = {
        "model": model,
        "input": [TASK],
        "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    }
    request |= {"store": False, "include": ["reasoning.encrypted_content"], "reasoning": {"summary": "auto"}}
    while True:
        if stream:
            with client.responses.stream(**request) as events:
                deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
                reply = events.get_final_response()
            assert "".join(deltas) == reply.output_text
        else:
            reply = client.responses.create(**request)
        calls = [item for item in reply.output if item.type == "function_call"]
        if not calls:
            usage = reply.usage
            return Outcome(
                reply.output_text,
                Usage(usage.input_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens),
            )
        request["input"] += reply.output
        request["input"] += [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": WEATHER[json.loads(call.arguments)["city"]],
            }
            for call in calls
        ]


def chat_loop(client, model, stream):
    request = {
        "model": model,
        "messages": [TASK],
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    }
    while True:
        if stream:
            with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = events.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
        message = reply.choices[0].message
        if reply.choices[0].finish_reason != "tool_calls":
            usage = reply.usage
            return Outcome(
                message.content,
                Usage(usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details.cached_tokens),
            )
        request["messages"].append(message)
        request["messages"] += [
            {"role": "tool", "tool_call_id": call.id, "content": WEATHER[json.loads(call.function.arguments)["city"]]}
            for call in message.tool_calls
        ]


def messages_loop(client, model, stream):
    request = {"model": model, "messages": [TASK], "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    request |= {"max_tokens": 4096, "thinking": {"type": "adaptive", "display": "summarized"}}
    while True:
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
        if reply.stop_reason != "tool_use":
            cached = reply.usage.cache_read_input_tokens
            text = "".join(block.text for block in reply.content if block.type == "text")
            return Outcome(text, Usage(reply.usage.input_tokens + cached, reply.usage.output_tokens, cached))
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": WEATHER[block.input["city"]]}
            for block in reply.content
            if block.type == "tool_use"
        ]
        request["messages"] += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def gemini_loop(client, model, stream):
    config = {
        "tools": [{"function_declarations": [{"name": "weather", "parameters_json_schema": SCHEMA}]}],
        "thinking_config": {"include_thoughts": True},
    }
    chat = client.chats.create(model=model, config=config)
    message = TASK["content"]
    while True:
        chunks = list(chat.send_message_stream(message)) if stream else [chat.send_message(message)]
        calls = [call for chunk in chunks for call in chunk.function_calls or ()]
        if not calls:
            usage = chunks[-1].usage_metadata
            output = usage.candidates_token_count + (usage.thoughts_token_count or 0)
            text = "".join(chunk.text or "" for chunk in chunks)
            return Outcome(text, Usage(usage.prompt_token_count, output, usage.cached_content_token_count))
        message = [
            genai.types.Part.from_function_response(name=call.name, response={"output": WEATHER[call.args["city"]]})
            for call in calls
        ]


def sdk_for(protocol, http_client):
    if protocol == GEMINI:
        return genai.Client(api_key=KEY, vertexai=False)
    sdk = anthropic.Anthropic if protocol == MESSAGES else openai.OpenAI
    return sdk(api_key=KEY, max_retries=0, http_client=http_client)


def check_tool_loop(client_protocol, provider, model, *, stream=True, http_client=None):
    answers = iter(ANSWERS)
    provider.reset(lambda _: next(answers))
    loop = {RESPONSES: responses_loop, CHAT: chat_loop, MESSAGES: messages_loop, GEMINI: gemini_loop}[client_protocol]
    with sdk_for(client_protocol, http_client) as client:
        assert loop(client, model, stream) == Outcome(ANSWERS[-1].text, ANSWERS[-1].usage)

    first, second, last = provider.requests
    assert last.protocol in model
    assert list(transcript.results(last.protocol, last.body).values()) == list(WEATHER.values())
    signed = [provider.replayed(last.protocol, answer.reasoning) for answer in ANSWERS[:2]]
    assert transcript.reasoning(last.protocol, last.body) == signed
    assert shares_prefix(first.body, second.body)
    assert shares_prefix(second.body, last.body)
    assert PROVIDER_KEY in str(last.headers)
    assert KEY not in str(last.headers)


@pytest.fixture(scope="module")
def tls_providers(authority, tmp_path_factory):
    stranger = Authority(tmp_path_factory.mktemp("stranger"))
    with (
        Provider(tls=authority) as http1,
        Provider(tls=authority, http2=True) as http2,
        Provider(tls=stranger) as untrusted,
    ):
        yield {"http1": http1, "http2": http2, "untrusted": untrusted}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, tls_providers):
    routes = routes_to(provider, protocols=ALL_PROTOCOLS)
    for name, other in tls_providers.items():
        more = routes_to(other, name=f"{name}-")
        routes["providers"] |= more["providers"]
        routes["routes"] += more["routes"]
    return start_proxy(routes)


@pytest.fixture
def by_https_proxy(bare_environment, proxy):
    bare_environment.setenv("HTTPS_PROXY", proxy.url)
    bare_environment.setenv("SSL_CERT_FILE", str(proxy.ca))


@pytest.fixture
def by_base_url(bare_environment, proxy):
    bare_environment.setenv("OPENAI_BASE_URL", f"{proxy.url}/v1")
    bare_environment.setenv("ANTHROPIC_BASE_URL", proxy.url)
    bare_environment.setenv("GOOGLE_GEMINI_BASE_URL", proxy.url)


@each_provider
@each_client
def test_a_streamed_tool_loop_finishes_by_https_proxy(by_https_proxy, provider, client_protocol, provider_protocol):
    check_tool_loop(client_protocol, provider, f"{provider_protocol}/m")


@each_provider
@each_client
def test_a_loop_of_whole_replies_finishes_by_base_url(by_base_url, provider, client_protocol, provider_protocol):
    check_tool_loop(client_protocol, provider, f"{provider_protocol}/m", stream=False)


@pytest.mark.parametrize("client_version", ["HTTP/1.1", "HTTP/2"])
@pytest.mark.parametrize("name", ["http1", "http2"])
@pytest.mark.parametrize(
    ("client_protocol", "provider_protocol"), [(MESSAGES, CHAT), (RESPONSES, MESSAGES), (CHAT, CHAT)]
)
def test_either_http_version_reaches_a_tls_provider_whether_or_not_it_offers_http2(
    by_https_proxy, tls_providers, client_protocol, provider_protocol, name, client_version
):
    versions = set()
    hooks = {"response": [lambda reply: versions.add(reply.http_version)]}
    http_client = httpx2.Client(http2=client_version == "HTTP/2", event_hooks=hooks)
    check_tool_loop(client_protocol, tls_providers[name], f"{name}-{provider_protocol}/m", http_client=http_client)
    assert versions == {client_version}
    assert {request.connection.http_version for request in tls_providers[name].requests} == {"HTTP/1.1"}


@each_client
def test_a_provider_with_an_untrusted_certificate_gets_nothing(by_https_proxy, tls_providers, client_protocol):
    model = f"untrusted-{CHAT}/m"
    url = VENDORS[client_protocol] + path_of(client_protocol, model)
    reply = httpx2.post(url, json=on_the_wire(client_protocol, question(client_protocol, model)))
    assert reply.status_code == 502
    assert "certificate" in reply.json()["error"]["message"].lower()
    assert not tls_providers["untrusted"].requests
