"""What a third party's reply needs on its way to a client of the same protocol, and what it must be spared."""

import json

import pytest

from crosswire.translation import Failure, Target
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation import replying as r
from tests.translation.asking import Call, ask, lost

THIRD_PARTY, IRREGULAR = Target(full_dialect=False), Target(full_dialect=False, rewrite_replies=True)


def calling(protocol, ids, stream):
    if protocol == CHAT:
        calls = [{"index": n, "id": id, "function": {"name": "read", "arguments": "{}"}} for n, id in enumerate(ids)]
        if stream:
            return r.chat_stream(*({"tool_calls": [call]} for call in calls), finish="tool_calls")
        return json.dumps(r.completion({"tool_calls": calls}, "tool_calls")).encode()
    if protocol == MESSAGES:
        uses = [{"type": "tool_use", "id": id, "name": "read", "input": {}} for id in ids]
        if stream:
            return r.messages_stream(*(each for n, use in enumerate(uses) for each in r.block(n, use)), stop="tool_use")
        return json.dumps(r.message(*uses, stop="tool_use")).encode()
    items = [{"type": "function_call", "call_id": id, "name": "read", "arguments": "{}"} for id in ids]
    if not stream:
        return json.dumps(r.response(*items)).encode()
    added, done = (
        [r.event(f"output_item.{step}", output_index=n, item=item) for n, item in enumerate(items)]
        for step in ("added", "done")
    )
    return r.responses_stream(*added, *reversed(done), output=items)


def ids_in(value):
    if isinstance(value, dict):
        if (value.get("name") == "read" and "type" in value) or "function" in value:
            return [value.get("call_id", value.get("id"))]
        value = list(value.values())
    return [id for each in value for id in ids_in(each)] if isinstance(value, list) else []


def relayed(protocol, ids, stream, target=THIRD_PARTY):
    history = ask(protocol, ("user", "Hi"), ("assistant", Call("call_0")), ("result", "call_0", "ok"))
    reply = r.exchange(protocol, protocol, history, target).reply(stream=stream)
    output = r.run(reply, calling(protocol, ids, stream), stream=stream)
    assert reply.failure is None
    lines = [line[5:] for line in output.splitlines() if line.startswith(b"data: {")] if stream else [output]
    return ids_in([json.loads(line) for line in lines]), output


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_only_an_empty_or_taken_call_id_is_replaced(protocol, stream):
    natives = ["call_0", "call_1", "call_1", "", ""]
    seen, _ = relayed(protocol, natives, stream)
    given = seen[:5]
    assert [id if not id.startswith("xw") else "new" for id in given] == ["new", "call_1", "new", "new", "new"]
    assert len(set(given)) == 5
    assert seen[5:] == (given[::-1] + given if stream and protocol == RESPONSES else [])
    assert relayed(protocol, natives, stream, Target())[0][:5] == natives


@pytest.mark.parametrize(("protocol", "stream"), [(CHAT, True), (CHAT, False), (RESPONSES, False)])
def test_a_reply_with_fresh_call_ids_passes_byte_for_byte(protocol, stream):
    assert relayed(protocol, ["call_1", "call_2"], stream)[1] == calling(protocol, ["call_1", "call_2"], stream)


def test_a_replaced_id_holds_for_every_piece_of_its_call_and_names_what_is_kept():
    signed = {"extra_content": {"google": {"thought_signature": "S"}}}
    pieces = r.call("{", "read", id="", index=0, **signed), r.call('"a"', index=0), r.call(":1}", id="late", index=0)
    reply = r.exchange(CHAT, CHAT, target=THIRD_PARTY).reply(stream=True)
    lines = r.run(reply, r.chat_stream(*pieces)).splitlines()
    (kept,) = reply.kept()
    assert ids_in([json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]) == [kept, None, kept]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("provider", [CHAT, MESSAGES])
@pytest.mark.parametrize("client", PROTOCOLS)
def test_an_ending_for_a_call_with_nothing_said_is_a_failure(client, provider, stream):
    with pytest.raises(Failure, match="holds none") as raised:
        r.whole(client, provider, calling(provider, [], stream), target=THIRD_PARTY)
    assert raised.value.status == 502


def test_an_ending_for_a_call_with_text_alone_is_an_ordinary_one():
    assert r.whole(MESSAGES, CHAT, r.completion({"content": "Hi"}, "tool_calls"))["stop_reason"] == "end_turn"


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 2},
        {"logprobs": True},
        ask(CHAT, ("user", {"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}})),
    ],
)
def test_what_a_rewrite_would_lose_is_relayed(fields):
    exchange = r.exchange(CHAT, CHAT, fields, IRREGULAR)
    choices = [{"index": n, "message": {"content": "Hi"}, "logprobs": {"content": []}} for n in range(2)]
    body = json.dumps({"choices": choices}).encode()
    assert exchange.request.items() >= fields.items()
    assert (r.run(exchange.reply(stream=False), body, stream=False), lost(exchange)) == (body, [])


def test_further_choices_are_listed_where_the_reply_must_be_rebuilt():
    fields = {"n": 2, "tools": [{"type": "custom", "custom": {"name": "patch"}}]}
    assert "n" in lost(r.exchange(CHAT, CHAT, fields, IRREGULAR))


def test_the_vendors_compaction_of_a_lowered_request_reaches_the_client():
    exchange = r.exchange(
        RESPONSES, RESPONSES, {"tools": [{"type": "custom", "name": "a"}]}, Target(custom_tools=False)
    )
    compacted = {"object": "response.compaction", "output": [{"type": "compaction", "encrypted_content": "E"}]}
    assert json.loads(r.run(exchange.reply(stream=False), compacted, stream=False)) == compacted
