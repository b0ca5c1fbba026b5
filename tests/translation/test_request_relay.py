"""One protocol on both sides: relayed as it is, or lowered for a third party."""

import pytest

from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation.asking import HI, THIRD_PARTY, Call, ask, lost, outline, refusal, send, tool

LOOP = [("assistant", "Looking", Call("a")), ("result", "a", "ok")]
LATE = ("system", "Be brief")
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@each_protocol
def test_the_vendor_gets_its_whole_dialect_and_unknown_fields_untouched(protocol):
    novel = ("user", {"type": "hologram", "depth": 3})
    payload = ask(protocol, HI, LATE, *LOOP, novel, tools=[tool(protocol), {"type": "teleport"}], novelty={"on": True})
    exchange = send(protocol, protocol, payload, checked=False)
    assert (exchange.request, lost(exchange)) == (payload, [])


@each_protocol
def test_a_third_party_gets_a_plain_request_untouched(protocol):
    payload = ask(protocol, HI, *LOOP, tools=[tool(protocol)], novelty={"on": True})
    body = send(protocol, protocol, payload, checked=False, **THIRD_PARTY).request
    if protocol == RESPONSES:  # Some servers cannot tell a message that has no type.
        payload["input"] = [{"type": "message"} | item for item in payload["input"]]
    assert body == payload


@each_protocol
def test_lowering_keeps_the_controls_known_or_not(protocol):
    controls = {"temperature": 0.3, "stream": True, "novelty": {"on": True}}
    exchange = send(protocol, protocol, ask(protocol, HI, LATE, **controls), checked=False, **THIRD_PARTY)
    assert exchange.request.items() >= controls.items()
    assert (outline(protocol, exchange.request)[1][0], lost(exchange)) == ("user", [])


@pytest.mark.parametrize(("protocol", "name"), [(MESSAGES, "context_management"), (RESPONSES, "client_metadata")])
def test_lowering_lists_and_drops_what_only_the_vendor_takes(protocol, name):
    exchange = send(protocol, protocol, ask(protocol, HI, LATE, **{name: {"a": "b"}}), **THIRD_PARTY)
    assert (name in exchange.request, lost(exchange)) == (False, [name])


def test_history_that_the_server_holds_is_relayed_but_never_lowered_in_part():
    payload = ask(RESPONSES, ("result", "a", "ok"), previous_response_id="resp_1")
    assert send(RESPONSES, RESPONSES, payload, **THIRD_PARTY).request == payload
    payload["tools"] = [{"type": "custom", "name": "exec"}]
    assert refusal(RESPONSES, RESPONSES, payload, **THIRD_PARTY).param == "previous_response_id"


def test_lowering_moves_a_messages_effort_to_the_request():
    late = {"role": "system", "content": "Think", "output_config": {"effort": "max"}}
    payload = ask(MESSAGES, HI, late, output_config={"effort": "low", "task_budget": {"total": 9}})
    body = send(MESSAGES, MESSAGES, payload, **THIRD_PARTY).request
    assert body["output_config"] == {"effort": "max", "task_budget": {"total": 9}}


@pytest.mark.parametrize(
    ("item", "stays"),
    [
        ({"type": "message", "role": "assistant", "content": "Yes", "id": "msg_0a1b"}, True),
        ({"type": "message", "role": "assistant", "content": "Yes", "id": "msg_xw0a1b"}, False),
        ({"role": "assistant", "content": "Yes", "id": "msg_xw0a1b"}, False),
        ({"type": "message", "role": "assistant", "content": "Yes", "id": "chatcmpl-1"}, False),
        ({"type": "function_call", "call_id": "a", "name": "read", "id": "fc_" + "0" * 64}, False),
        ({"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "", "id": "fc_1"}, False),
        ({"type": "item_reference", "id": "msg_0a1b"}, True),
        ({"id": "rs_0a1b"}, True),
    ],
)
def test_openai_is_sent_only_item_ids_that_it_could_have_issued(item, stays):
    sent = send(RESPONSES, RESPONSES, ask(RESPONSES, HI, item), checked=False).request["input"][1]
    assert sent == {name: value for name, value in item.items() if stays or name != "id"}


def test_an_empty_text_block_that_a_third_party_left_does_not_reach_anthropic():
    body = send(MESSAGES, MESSAGES, ask(MESSAGES, HI, ("assistant", "", Call("a")), LOOP[1])).request
    assert outline(MESSAGES, body) == [HI, Call("a"), LOOP[1]]


@pytest.mark.parametrize(
    "replies_with_calls",
    [[[Call("functions.read:0"), Call("functions.read:0")]], [[Call("functions.read:0")], [Call("functions.read:1")]]],
    ids=["one id twice", "one turn in two messages"],
)
def test_each_result_follows_its_call_to_the_id_that_anthropic_takes(replies_with_calls):
    turn = [("assistant", *calls) for calls in replies_with_calls]
    results = [{"type": "tool_result", "tool_use_id": call.id} for calls in replies_with_calls for call in calls]
    payload = ask(MESSAGES, HI, *turn, ("user", *results))
    _, first, second, *answers = outline(MESSAGES, send(MESSAGES, MESSAGES, payload, checked=False).request)
    assert first.id != second.id and ":" not in first.id + second.id
    assert answers == [("result", first.id), ("result", second.id)]


def test_a_chat_provider_that_refuses_reasoning_is_not_sent_the_clients_copy():
    payload = ask(CHAT, HI, {"role": "assistant", "content": "Yes", "reasoning_content": "Hm"}, HI)
    body = send(CHAT, CHAT, payload, reasoning_echo="never").request
    assert body["messages"][1] == {"role": "assistant", "content": "Yes"}


@pytest.mark.parametrize(
    ("protocol", "sign"), [(MESSAGES, "ping"), (RESPONSES, "response.in_progress"), (RESPONSES, "keepalive")]
)
def test_a_providers_signs_of_life_are_not_content_and_pass_only_once_there_is_some(protocol, sign):
    reply = send(protocol, protocol, ask(protocol, stream=True)).reply(stream=True)
    frames, idle = replies.frames(protocol, replies.Answer("Yes")), replies.frame({"type": sign})
    reply.feed(frames[0])
    assert reply.keep_alive()
    assert (reply.feed(idle), reply.has_content) == (b"", False)
    assert reply.feed(frames[1])
    assert reply.feed(idle) == idle


@pytest.mark.parametrize("options", [None, {"include_usage": False}, {"continuous_usage_stats": True}])
def test_asking_for_usage_keeps_the_clients_other_stream_options(options):
    payload = ask(CHAT, HI, stream=True, stream_options=options)
    body = send(CHAT, CHAT, payload, checked=False, needs_usage=True, **THIRD_PARTY).request
    assert body["stream_options"] == (options or {}) | {"include_usage": True}
