"""The ways in which real providers bend each protocol's replies."""

import json

import pytest

from crosswire.translation import Failure, Target, envelope
from tests.support import sdk_views
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.translation import replying as r
from tests.translation.replying import call, chat_stream, chunk, event, seen, sse, whole

OPEN_MODEL = Target(full_dialect=False)
HI = {"type": "text", "text": "Hi"}
ZEROS = {"refusal": "", "function_call": {"name": "", "arguments": ""}, "audio": {"data": ""}, "tool_calls": None}
TWO_CALLS = [("f", {"a": 1}), ("g", {"b": 2})]
FIRST, SECOND = '{"a": 1}', '{"b": 2}'


def state_in(block, upstream):
    return envelope.unseal(block["signature"], upstream, "default")


@pytest.mark.parametrize(
    "deltas",
    [
        [{"reasoning_content": "H"}, {"reasoning_content": "m", "content": None}, "Hi"],
        [{"reasoning": "H", "content": ""}, {"reasoning": "m", "content": "H"}, "i"],
        [{"reasoning": "Hm", "reasoning_content": "Hm"}, "Hi"],
        [{"reasoning_details": [{"type": "reasoning.summary", "summary": "Hm"}]}, "Hi"],
        ["<think>Hm</think>\n\nHi"],
        list("\n<think>Hm</think> Hi"),
        [{"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}]}, {"content": [HI]}],
        [{"reasoning": "Hm"} | ZEROS, {"content": "H", "role": "assistant"} | ZEROS, {"content": "i"} | ZEROS],
    ],
)
def test_reasoning_in_any_shape_comes_once_and_before_the_answer(deltas):
    blocks = r.collected(MESSAGES, CHAT, chat_stream(*deltas), target=OPEN_MODEL)["content"]
    assert [(block.get("thinking"), block.get("text")) for block in blocks] == [("Hm", None), (None, "Hi")]


@pytest.mark.parametrize("text", ["<thin", "<b>Hi</b>", "Use <think> tags </think>", " \n Hi"])
def test_text_that_only_resembles_a_think_tag_stays_text(text):
    assert seen(MESSAGES, CHAT, chat_stream(*text), target=OPEN_MODEL).text == text


def test_thinking_that_the_limit_cut_off_stays_reasoning():
    meaning = seen(MESSAGES, CHAT, chat_stream("<think>a < b </thi", finish="length"), target=OPEN_MODEL)
    assert (meaning.reasoning, meaning.text) == ("a < b </thi", "")


def test_fragments_of_signed_reasoning_are_merged():
    head = {"type": "reasoning.text", "index": 0}
    pieces = [{"reasoning_details": [head | piece]} for piece in ({"text": "H"}, {"text": "m"}, {"signature": "s"})]
    thinking = r.collected(MESSAGES, CHAT, chat_stream(*pieces, "Hi"))["content"][0]
    assert state_in(thinking, CHAT) == {"details": [head | {"text": "Hm", "signature": "s"}]}


def test_pieces_of_a_signature_are_appended():
    pieces = [{"type": "signature_delta", "signature": piece} for piece in "ab"]
    (item,) = r.collected(RESPONSES, MESSAGES, r.messages_stream(*r.block(0, {"type": "thinking"}, *pieces)))["output"]
    assert (item["summary"], "content" in item) == ([], False)
    state = envelope.unseal(item["encrypted_content"], MESSAGES, "default")
    assert state == {"blocks": [{"type": "thinking", "thinking": "", "signature": "ab"}]}


def test_a_thought_signature_is_kept_with_its_call():
    extra = {"google": {"thought_signature": "s"}}
    thinking, use = whole(MESSAGES, CHAT, chat_stream(call("{}", "f", id="", extra_content=extra)))["content"]
    assert (state_in(thinking, CHAT), use["name"]) == ({"calls": {"0": extra}}, "f")


def test_a_signature_that_comes_in_mid_sentence_does_not_split_it():
    body = chat_stream("H", {"content": "i", "extra_content": {"google": {"thought_signature": "s"}}}, "!")
    assert [block.get("text") for block in whole(MESSAGES, CHAT, body)["content"]] == ["Hi!", None]


CALL_SHAPES = {
    "whole, in one chunk, with no index": [
        {"tool_calls": call(FIRST, "f")["tool_calls"] + call(SECOND, "g")["tool_calls"]}
    ],
    "one index": [call(FIRST, "f", index=0, id="x"), call("", "g", index=0, id="y"), call(SECOND, index=0)],
    "one index and no id": [call(FIRST, "f", index=0, id=""), call("", "g", index=0, id=""), call(SECOND, index=0)],
    "id and name repeated": [*(call(piece, "f", index=0, id="x") for piece in FIRST), call(SECOND, "g", index=1)],
    "null id": [call("", "f", index=1, id="x"), call(FIRST, index=1, id=None, type=None), call(SECOND, "g", index=2)],
    "late name": [call(FIRST, index=0, id="x"), call("", "f", index=0), call(SECOND, "g", index=1)],
    "objects": [call({"a": 1}, "f", index=0), call({"b": 2}, "g", index=1)],
    "interleaved": [
        call("", "f", index=0),
        call("", "g", index=1),
        *(call(piece, index=n) for pair in zip(FIRST, SECOND, strict=True) for n, piece in enumerate(pair)),
    ],
    "text inside a call": [call(FIRST[:4], "f", index=0), "Hi", call(FIRST[4:], index=0), call(SECOND, "g", index=1)],
}


@pytest.mark.parametrize("client", [MESSAGES, RESPONSES])
@pytest.mark.parametrize("shape", CALL_SHAPES)
def test_calls_in_any_shape_come_out_one_after_the_other(client, shape):
    assert seen(client, CHAT, chat_stream(*CALL_SHAPES[shape])).calls == TWO_CALLS


def test_the_same_call_twice_under_one_id_is_two_calls_with_their_own_ids():
    uses = whole(MESSAGES, CHAT, chat_stream(*[call(FIRST, "f", index=0, id="call_0")] * 2))["content"]
    assert [use["input"] for use in uses] == [{"a": 1}] * 2
    assert uses[0]["id"] != uses[1]["id"]


def test_braces_and_escapes_in_a_string_do_not_end_a_call():
    arguments = {"a": '}\\"}{\\', "b": {"c": {}}}
    pieces = [call(piece, "f", index=0, id="x") for piece in json.dumps(arguments)]
    body = chat_stream(*(delta for piece in pieces for delta in (piece, {"reasoning": "."}, ".")))
    assert seen(MESSAGES, CHAT, body).calls == [("f", arguments)]


@pytest.mark.parametrize("arguments", ["", None, "null", " "])
def test_a_call_with_no_arguments_gets_an_empty_object(arguments):
    for client in (MESSAGES, RESPONSES):
        assert seen(client, CHAT, chat_stream(call(arguments, "f"))).calls == [("f", {})]


def test_a_legacy_function_call_is_a_call():
    body = r.completion({"function_call": {"name": "f", "arguments": FIRST}}, "function_call")
    assert seen(MESSAGES, CHAT, body).calls == TWO_CALLS[:1]


def test_empty_and_blank_text_beside_a_call_makes_no_block():
    blocks = whole(MESSAGES, CHAT, chat_stream("", "\n\n", call("{}", "f"), "\n"))["content"]
    assert [block["type"] for block in blocks] == ["tool_use"]


SAID, STOP, USAGE = chunk({"content": "Hi"}), chunk({}, "stop"), {"usage": r.CHAT_USAGE}


@pytest.mark.parametrize(
    "body",
    [
        sse(SAID, STOP, {"choices": []} | USAGE) + r.DONE,
        sse(chunk({"content": "Hi"}, "stop") | USAGE),
        sse(SAID, STOP, STOP | USAGE) + r.DONE,
        sse(SAID | {"usage": {"prompt_tokens": 10, "completion_tokens": 1}}, STOP | USAGE, {"usage": {}}),
        sse(SAID, STOP | {"x_groq": USAGE}),
        sse(SAID, {"choices": [{"finish_reason": "stop"} | USAGE]}),
        sse(SAID | USAGE) + r.DONE,
        r.completion({"content": "Hi"}, finish=""),
        sse({"choices": [], "id": "", "prompt_filter_results": []}, {"choices": [{"index": 0}]}, SAID, STOP | USAGE),
        b"\xef\xbb\xbf: PROCESSING\r\n\r\n" + sse(SAID, STOP | USAGE).replace(b"data: ", b"data:").rstrip(),
        b"\n \n" + json.dumps(r.completion({"content": "Hi"})).encode(),
        sse(SAID | {"object": "", "p": "x"}, STOP | USAGE | {"object": "chat.completion.done", "service_tier": 1}),
    ],
)
def test_the_finish_and_the_usage_are_found_wherever_they_stand(body):
    assert seen(MESSAGES, CHAT, body) == sdk_views.Seen("Hi", ending="end_turn", usage=(10, 0, 5))


@pytest.mark.parametrize(
    ("extra", "counts"),
    [
        ({"total_tokens": 115}, (10, 0, 105)),
        ({"prompt_cache_hit_tokens": 8}, (2, 8, 5)),
        ({"num_cached_tokens": 8}, (2, 8, 5)),
        ({"cached_tokens": 8}, (2, 8, 5)),
        ({"cache_read_input_tokens": 8}, (2, 8, 5)),
        ({"prompt_tokens_details": {"cache_write_tokens": None}, "completion_tokens_details": None}, (10, 0, 5)),
    ],
)
def test_each_providers_counts_mean_the_same(extra, counts):
    assert seen(MESSAGES, CHAT, r.completion({"content": "Hi"}, usage=r.CHAT_USAGE | extra)).usage == counts


def test_text_is_passed_on_as_it_arrives():
    reply = r.exchange(MESSAGES, CHAT, {"stop_sequences": ["END"]}, Target(max_stop_sequences=0)).reply(stream=True)
    for piece, shown in (("One", "One"), (" E", " "), ("D?", "ED?")):
        assert sdk_views.events(reply.feed(sse(chunk({"content": piece}))))[-1]["delta"]["text"] == shown


def function(name, arguments, item_id):
    return {"type": "function_call", "id": item_id, "call_id": "call_0", "name": name, "arguments": arguments}


def item_events(name, arguments, *, deltas=True, ids="aaa", **place):
    return [
        event("output_item.added", item=function(name, "", name + ids[0]), **place),
        *[event("function_call_arguments.delta", delta=arguments, item_id=name + ids[1], **place)] * deltas,
        event("output_item.done", item=function(name, arguments, name + ids[2]), **place),
    ]


OUTPUT = [function("f", FIRST, "fa"), function("g", SECOND, "ga")]
ITEM_SHAPES = {
    "no deltas": [*item_events("f", FIRST, deltas=False), *item_events("g", SECOND, deltas=False)],
    "ids that change": [*item_events("f", FIRST, ids="xyz", output_index=0), *item_events("g", SECOND, output_index=1)],
    "no index": [*item_events("f", FIRST), *item_events("g", SECOND)],
    "one index": [*item_events("f", FIRST, output_index=0), *item_events("g", SECOND, output_index=0)],
    "an item sent twice": [*item_events("f", FIRST, deltas=False) * 2, *item_events("g", SECOND)],
}


@pytest.mark.parametrize("output", [OUTPUT, []])
@pytest.mark.parametrize("shape", ITEM_SHAPES)
def test_items_in_any_shape_come_out_once(shape, output):
    assert seen(MESSAGES, RESPONSES, r.responses_stream(*ITEM_SHAPES[shape], output=output) + r.DONE).calls == TWO_CALLS


def test_items_that_are_only_in_the_last_event_are_not_lost():
    assert seen(CHAT, RESPONSES, r.responses_stream(*item_events("f", FIRST), output=OUTPUT)).calls == TWO_CALLS


def test_reasoning_that_overlaps_the_message_keeps_the_state_of_its_done_event():
    def reasoning(blob):
        return {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": blob}

    body = r.responses_stream(
        event("output_item.added", output_index=0, item=reasoning("early")),
        *(event("reasoning_summary_text.delta", output_index=0, summary_index=n, delta="Hm") for n in (0, 1)),
        event("output_text.delta", output_index=1, delta="H"),
        event("output_item.done", output_index=0, item=reasoning("right")),
        event("output_text.delta", output_index=1, delta="i"),
        output=[reasoning("late")],
    )
    thought, text, signed = r.collected(MESSAGES, RESPONSES, body)["content"]
    assert (thought["thinking"], text["text"]) == ("Hm\n\nHm", "Hi")
    assert state_in(signed, RESPONSES)["encrypted_content"] == "right"


def use(index, name, arguments):
    start = {"type": "tool_use", "id": name, "name": name, "input": {}}
    return r.block(index, start, {"type": "input_json_delta", "partial_json": arguments})


USES = [{"type": "tool_use", "id": name, "name": name, "input": arguments} for name, arguments in TWO_CALLS]
BLOCK_SHAPES = {
    "one index": [*use(0, "f", FIRST), *use(0, "g", SECOND)],
    "no stops": [*use(0, "f", FIRST)[:-1], *use(1, "g", SECOND)[:-1]],
    "interleaved": [step for pair in zip(use(0, "f", FIRST), use(1, "g", SECOND), strict=True) for step in pair],
    "input at the start": [*r.block(0, USES[0]), *r.block(1, USES[1])],
    "inside message_start": [{"type": "message_start", "message": {"content": USES}}],
}


@pytest.mark.parametrize("shape", BLOCK_SHAPES)
def test_tool_use_blocks_in_any_shape_come_out_once(shape):
    body = r.messages_stream(*BLOCK_SHAPES[shape]) + b"event: data\n" + r.DONE
    assert seen(CHAT, MESSAGES, body).calls == TWO_CALLS


def test_arguments_after_a_calls_end_are_an_error():
    with pytest.raises(Failure, match="went on after their end"):
        whole(CHAT, MESSAGES, r.messages_stream(*use(0, "f", FIRST), use(0, "f", SECOND)[1]))


def test_blocks_and_events_with_no_counterpart_are_relayed_or_listed_as_lost():
    summary = r.block(0, {"type": "compaction", "content": None}, {"type": "compaction_delta", "content": "S"})
    odd = [*summary, {"type": "message_annotated", "message": "x"}]
    assert sdk_views.events(r.streamed(MESSAGES, MESSAGES, r.messages_stream(*odd)))[1:-2] == odd
    exchange = r.exchange(CHAT, MESSAGES)
    reply = exchange.reply(stream=True)
    r.run(reply, r.messages_stream(*odd))
    assert not reply.failure
    assert all(name in str(list(exchange.losses)) for name in ("compaction block", "message_annotated"))


def test_a_third_partys_sparse_messages_are_made_whole_for_a_strict_client():
    thinking = r.block(0, {"type": "thinking"}, {"type": "thinking_delta", "thinking": "Hm"})
    text = r.block(1, {"type": "text"}, {"type": "text_delta", "text": "Hi"})
    third_party = Target(full_dialect=False)
    streamed = r.collected(MESSAGES, MESSAGES, r.messages_stream(*thinking, *text) + r.DONE, target=third_party)
    sparse = {"content": [{"type": "thinking", "thinking": "Hm"}, HI], "stop_reason": "end_turn", "usage": None, "x": 1}
    repaired = whole(MESSAGES, MESSAGES, sparse, target=third_party)
    assert streamed["content"] == repaired["content"] == [{"type": "thinking", "thinking": "Hm", "signature": ""}, HI]
    assert repaired["x"] == 1
