"""How a reply ends: the table of endings, usage, stop sequences and calls that were cut off."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosswire.translation import Failure, Target
from crosswire.translation.rules.stops import StopFinder
from tests.support import replies, sdk_views
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.replies import Answer, Call, Usage
from tests.translation import replying as r
from tests.translation.properties.answers import seeded
from tests.translation.replying import PAIRS, seen, streamed, whole

LIMIT = {MESSAGES: "max_tokens", CHAT: "length", RESPONSES: "max_output_tokens"}
CALLS = {MESSAGES: "tool_use", CHAT: "tool_calls", RESPONSES: "completed"}
ENDINGS = [
    (Answer("Hi"), {MESSAGES: "end_turn", CHAT: "stop", RESPONSES: "completed"}),
    (Answer(), {MESSAGES: "end_turn", CHAT: "stop", RESPONSES: "completed"}),
    (Answer(calls=[Call("f", {})]), CALLS),
    (Answer("Hi", ending="limit"), LIMIT),
    (Answer(reasoning="Hm", signature="s", ending="limit"), LIMIT),
    (Answer("Hi", ending="filtered"), {MESSAGES: "refusal", CHAT: "content_filter", RESPONSES: "content_filter"}),
]
REFUSALS = {
    CHAT: r.chat_stream({"refusal": "I can"}, {"refusal": "not."}),
    RESPONSES: r.response({"type": "message", "content": [{"type": "refusal", "refusal": "I cannot."}]}),
}
HALF = '{"path": "a", "text": "unfini'
CUT_OFF = {
    MESSAGES: r.messages_stream(
        *r.block(0, {"type": "tool_use", "id": "a", "name": "f"}, {"type": "input_json_delta", "partial_json": HALF}),
        stop="max_tokens",
    ),
    CHAT: r.chat_stream(r.call(HALF, "f"), finish="length"),
    RESPONSES: r.response({"type": "function_call", "name": "f", "arguments": HALF}, status="incomplete"),
}


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_each_ending_has_its_name_in_the_clients_protocol(client, upstream):
    for answer, names in ENDINGS:
        assert seen(client, upstream, replies.whole(upstream, answer)).ending == names[client]
        assert seen(client, upstream, b"".join(replies.frames(upstream, answer))).ending == names[client]


@pytest.mark.parametrize(("client", "upstream"), [pair for pair in PAIRS if pair[1] != MESSAGES])
def test_a_refusal_keeps_its_wording(client, upstream):
    meaning = seen(client, upstream, REFUSALS[upstream])
    expected = {MESSAGES: ("I cannot.", "", "refusal"), CHAT: ("", "I cannot.", "stop")}
    assert (meaning.text, meaning.refusal, meaning.ending) == expected.get(client, ("", "I cannot.", "completed"))


def test_a_classifiers_explanation_is_shown_as_a_refusal():
    meaning = seen(CHAT, MESSAGES, r.message(stop="refusal", stop_details={"explanation": "Policy."}))
    assert (meaning.refusal, meaning.ending) == ("Policy.", "content_filter")


@pytest.mark.parametrize("reason", ["pause_turn", "model_context_window_exceeded"])
def test_an_unfinished_turn_is_not_a_success(reason):
    assert seen(CHAT, MESSAGES, r.message({"type": "text", "text": "Hi"}, stop=reason)).ending == "length"


@pytest.mark.parametrize("client", [MESSAGES, RESPONSES])
def test_tool_calls_are_judged_by_what_was_emitted(client):
    assert seen(client, CHAT, r.chat_stream(r.call("{}", "f"), finish="stop")).ending == CALLS[client]
    assert seen(client, CHAT, r.chat_stream("Hi", finish="tool_calls")).ending in ("end_turn", "completed")


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_a_cut_off_call_is_never_presented_as_complete(client, upstream):
    meaning = sdk_views.see(client, whole(client, upstream, CUT_OFF[upstream]))
    assert (meaning.ending, meaning.calls) == (LIMIT[client], [("f", HALF)] if client == CHAT else [])
    assert sdk_views.see(client, r.collected(client, upstream, CUT_OFF[upstream])).ending == LIMIT[client]
    assert b".done" not in streamed(client, upstream, CUT_OFF[upstream])


@pytest.mark.parametrize(
    "body",
    [
        r.chat_stream(r.call(HALF, "f"), finish="tool_calls"),
        r.chat_stream(r.call("", "f"), finish="length"),
        r.sse(
            r.chunk(r.call("", "f")), {"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "length"}]}
        ),
    ],
)
def test_a_cut_off_call_is_found_whatever_the_provider_calls_the_ending(body):
    meaning = seen(RESPONSES, CHAT, body)
    assert (meaning.ending, meaning.calls) == ("max_output_tokens", [])


@pytest.mark.parametrize("client", [CHAT, RESPONSES])
def test_the_last_call_of_a_whole_message_that_hit_its_limit_is_cut_off_though_it_parses(client):
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {"path": "a"}} for name in ("read", "write")]
    meaning = seen(client, MESSAGES, r.message(*calls, stop="max_tokens"))
    assert (meaning.ending, meaning.calls) == (LIMIT[client], [("read", {"path": "a"})])


def test_a_call_marked_incomplete_makes_the_reply_incomplete_even_if_more_follows():
    cut = {"type": "function_call", "name": "f", "arguments": HALF, "status": "incomplete"}
    body = r.response(cut, {"type": "message", "content": [{"text": "Hi"}]})
    assert seen(CHAT, RESPONSES, body).ending == "length"


def test_arguments_that_are_no_object_fail_only_where_the_protocol_promises_one():
    body = r.chat_stream(r.call("{'a': 1}", "f"))
    assert seen(RESPONSES, CHAT, body).calls == [("f", "{'a': 1}")]
    with pytest.raises(Failure, match="not a JSON object"):
        whole(MESSAGES, CHAT, body)


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_cached_tokens_are_counted_once(client, upstream):
    body = replies.whole(upstream, Answer("Hi", usage=Usage(1000, 7, 900)))
    assert seen(client, upstream, body).usage == (100 if client == MESSAGES else 1000, 900, 7)


def test_cache_writes_and_reasoning_tokens_convert_both_ways():
    anthropic = {
        "input_tokens": 70,
        "cache_creation_input_tokens": 30,
        "cache_read_input_tokens": 900,
        "output_tokens": 9,
        "output_tokens_details": {"thinking_tokens": 4},
    }
    openai = {
        "input_tokens": 1000,
        "input_tokens_details": {"cached_tokens": 900, "cache_write_tokens": 30},
        "output_tokens": 9,
        "output_tokens_details": {"reasoning_tokens": 4},
        "total_tokens": 1009,
    }
    assert whole(RESPONSES, MESSAGES, r.message(usage=anthropic))["usage"] == openai
    assert r.collected(MESSAGES, RESPONSES, r.response(usage=openai))["usage"] == anthropic


@pytest.mark.parametrize(
    ("later", "counts"),
    [
        ({"input_tokens": 0, "cache_read_input_tokens": 8}, (8, 8, 5)),
        ({"input_tokens": 0, "cache_read_input_tokens": 0}, (10, 0, 5)),
        ({"input_tokens": None}, (10, 0, 5)),
    ],
)
def test_a_later_count_revises_the_first_unless_it_is_only_a_filler(later, counts):
    assert seen(CHAT, MESSAGES, r.messages_stream(usage=later | {"output_tokens": 5})).usage == counts


def test_missing_usage_is_estimated_and_listed():
    exchange = r.exchange(MESSAGES, CHAT)
    reply = exchange.reply(stream=True)
    r.run(reply, r.completion({"content": "x" * 100}, usage=None))
    assert reply.reply.usage.input > 0
    assert 20 <= reply.reply.usage.output <= 50
    assert "usage" in [loss.path for loss in exchange.losses]


def test_a_chat_stream_has_a_usage_chunk_only_if_the_client_asked():
    assert b'"usage"' in streamed(CHAT, MESSAGES, r.message())
    assert b'"usage"' not in streamed(CHAT, MESSAGES, r.message(), {"stream_options": None})


def test_a_stop_sequence_that_the_provider_cannot_take_is_enforced_across_deltas():
    deltas = [r.event("output_text.delta", delta=text, output_index=0) for text in ("a </", "b </blo", "ck> c")]
    body = r.responses_stream(*deltas, r.event("output_item.done", item={"type": "function_call", "name": "f"}))
    reply = whole(MESSAGES, RESPONSES, body, {"stop_sequences": ["</block>"]})
    assert reply["content"] == [{"type": "text", "text": "a </b "}]
    assert (reply["stop_reason"], reply["stop_sequence"]) == ("stop_sequence", "</block>")
    assert seen(CHAT, RESPONSES, body, {"stop": "</block>"}) == sdk_views.Seen(
        "a </b ", ending="stop", usage=(10, 0, 5)
    )


def test_text_held_for_a_stop_sequence_is_released_and_reasoning_is_not_searched():
    body = r.chat_stream({"reasoning": "END"}, "The EN", r.call("{}", "f"))
    meaning = seen(MESSAGES, CHAT, body, {"stop_sequences": ["END"]}, Target(max_stop_sequences=0))
    assert (meaning.reasoning, meaning.text, meaning.ending) == ("END", "The EN", "tool_use")


def test_the_stop_sequence_that_a_server_names_is_passed_on():
    body = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop", "stop_reason": "END"}]}
    assert whole(MESSAGES, CHAT, body)["stop_sequence"] == "END"


@seeded
@given(st.lists(st.text("abc", min_size=2, max_size=5), min_size=1), st.lists(st.text("abcd", max_size=4), min_size=9))
def test_the_stop_sequence_that_is_whole_first_wins(stops, pieces):
    text, finder, said = "".join(pieces), StopFinder(stops), ""
    for piece in pieces:
        said += "" if finder.found else finder.feed(piece)
    matches = [(text.find(stop) + len(stop), text.find(stop), stop) for stop in stops if stop in text]
    _, start, first = min(matches, default=(0, len(text), None))
    assert (said + finder.release(), finder.found) == (text[:start], first)


@pytest.mark.parametrize("client", PROTOCOLS)
def test_only_chat_ends_with_done_and_the_others_name_their_events(client):
    frames = streamed(client, MESSAGES if client == CHAT else CHAT, r.message() | r.completion({})).split(b"\n\n")[:-1]
    assert (frames[-1] == b"data: [DONE]") == (client == CHAT)
    assert {frame.startswith(b"event: ") for frame in frames} == {client != CHAT}
