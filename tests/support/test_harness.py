"""The harness judges the product, so it is checked without it."""

import ssl
import threading

import httpx2
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.provider import Provider
from tests.support.replies import Answer, Call
from tests.support.server import CUT, RESET, STALL, Raw
from tests.support.vendor_rules import broken_rules, shares_prefix

USER = {"role": "user", "content": "Hello"}
TOOL_USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f", "input": {}}]}
MARKED = {"role": "user", "content": [{"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}]}


@pytest.fixture(params=["plain", "tls"])
def served(request, authority):
    tls = {"plain": None, "tls": authority}[request.param]
    verify = ssl.create_default_context(cafile=authority.ca)
    with (
        Provider(tls=tls) as provider,
        httpx2.Client(base_url=provider.url, verify=verify, trust_env=False) as client,
    ):
        yield provider, client


@pytest.mark.parametrize(
    ("protocol", "reply_type", "event_type"),
    [
        (RESPONSES, Response, ResponseStreamEvent),
        (CHAT, ChatCompletion, ChatCompletionChunk),
        (MESSAGES, Message, RawMessageStreamEvent),
    ],
    ids=PROTOCOLS,
)
def test_replies_have_the_sdks_types(protocol, reply_type, event_type):
    answer = Answer("Two words", "I think", "signed", [Call("f", {"a": 1})])
    reply_type.model_validate(replies.whole(protocol, answer))
    events = TypeAdapter(event_type)
    for frame in replies.frames(protocol, answer):
        if b"[DONE]" not in frame:
            events.validate_json(frame.partition(b"data: ")[2])


def test_large_bodies_cross_one_kept_connection(served):
    provider, client = served
    provider.script = lambda request: Answer(request.body["messages"][0]["content"])
    for text in ("a" * 300_000, "b" * 300_000):
        assert (
            client.post(PATHS[CHAT], json=question(CHAT, "m", text)).json()["choices"][0]["message"]["content"] == text
        )
    [connection] = provider.connections
    client.close()
    assert connection.closed.wait(5)


@pytest.mark.parametrize("fault", [CUT, RESET])
def test_a_fault_breaks_the_reply_after_its_first_chunk(served, fault):
    provider, client = served
    received = threading.Event()
    provider.script = lambda _: Raw([b"first", 0.01, received, fault])
    with client.stream("GET", "/") as reply:
        chunks = reply.iter_bytes()
        assert next(chunks) == b"first"
        received.set()
        with pytest.raises(httpx2.TransportError):
            next(chunks)


def test_a_client_that_leaves_a_stall_is_noticed(served):
    provider, client = served
    provider.script = lambda _: Raw([b"", STALL])
    with client.stream("GET", "/"):
        assert not provider.requests[0].abandoned.is_set()
    client.close()
    assert provider.requests[0].abandoned.wait(5)


def test_only_the_providers_own_signature_is_accepted(served):
    provider, client = served
    for signature, status in [(provider.sign("Hm"), 200), (provider.sign("Other"), 400), ("forged", 400)]:
        thought = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm", "signature": signature}]}
        body = question(MESSAGES, "m") | {"messages": [USER, thought, USER]}
        assert (
            client.post(PATHS[MESSAGES], json=body, headers={"anthropic-version": "2023-06-01"}).status_code == status
        )


@pytest.mark.parametrize(
    ("protocol", "change", "complaint"),
    [
        (MESSAGES, {"store": False}, "unknown parameter"),
        (MESSAGES, {"messages": [USER, TOOL_USE, USER]}, "needs one `tool_result`"),
        (MESSAGES, {"messages": [MARKED] * 5}, "maximum of 4"),
        (MESSAGES, {"messages": [{"role": "user", "content": [{"type": "text", "text": ""}]}]}, "non-empty"),
        (CHAT, {"messages": [USER, {"role": "tool", "tool_call_id": "a", "content": "1"}]}, "must answer a call"),
        (CHAT, {"tool_choice": "auto"}, "only allowed with tools"),
        (
            RESPONSES,
            {"input": [{"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}]},
            "No tool output",
        ),
        (RESPONSES, {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}, USER]}, "following item"),
    ],
)
def test_a_vendor_refuses(protocol, change, complaint):
    [rule] = broken_rules(protocol, question(protocol, "m") | change)
    assert complaint in rule


@pytest.mark.parametrize(
    ("protocol", "change"),
    [
        (MESSAGES, {"messages": [USER, {"role": "system", "content": "Late"}]}),
        (MESSAGES, {"system": "x-anthropic-billing-header: cch=1"}),
        (MESSAGES, {"tools": [{"name": "f", "input_schema": {"type": "object"}, "defer_loading": True}]}),
        (CHAT, {"messages": [USER, {"role": "system", "content": "Late"}]}),
        (RESPONSES, {"tools": [{"type": "custom", "name": "f"}]}),
        (RESPONSES, {"input": [USER, {"type": "compaction_trigger"}]}),
    ],
)
def test_only_a_third_party_refuses_the_vendors_dialect(protocol, change):
    request = question(protocol, "m") | change
    assert not broken_rules(protocol, request)
    assert broken_rules(protocol, request, third_party=True)


def test_a_prefix_survives_a_moved_cache_marker_and_nothing_else():
    earlier = {"system": "Be brief", "messages": [MARKED]}
    later = {"system": "Be brief", "messages": [USER, TOOL_USE]}
    assert shares_prefix(earlier, later)
    assert not shares_prefix(later, earlier)
    assert not shares_prefix(earlier, later | {"system": "Be long"})
