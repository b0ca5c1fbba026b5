import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import replies, sdk_views
from tests.support.gemini_transcript import standard_base64
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES
from tests.translation.properties.answers import answers, seeded
from tests.translation.replying import ALL_PAIRS, ALL_ROUTES, collected, exchange, run, seen, streamed, whole


def in_utf8(frame):
    """The harness escapes all but ASCII, which would leave no character to split."""
    head, _, data = frame.partition(b"data: ")
    if data.startswith(b"[DONE]"):
        return frame
    return b"%bdata: %b\n\n" % (head, json.dumps(json.loads(data), ensure_ascii=False).encode())


@pytest.mark.parametrize(("client", "upstream"), ALL_ROUTES)
@seeded
@given(answers(), st.sampled_from((b"\n", b"\r\n", b"\r")), st.lists(st.floats(0, 1), max_size=20))
def test_any_split_into_reads_gives_the_same_bytes(client, upstream, answer, newline, cuts):
    plain = b"".join(map(in_utf8, replies.frames(upstream, answer)))
    expected, wire = streamed(client, upstream, plain), plain.replace(b"\n", newline)
    for edges in ([0, *sorted(int(cut * len(wire)) for cut in cuts), len(wire)], range(len(wire) + 1)):
        reply = exchange(client, upstream).reply(stream=True)
        assert run(reply, *(wire[start:end] for start, end in pairwise(edges))) == expected
        assert not reply.failure


@pytest.mark.parametrize(("client", "upstream"), ALL_PAIRS)
@seeded
@given(answers())
def test_streamed_and_whole_replies_are_valid_and_say_what_the_model_said(client, upstream, answer):
    meaning = seen(client, upstream, b"".join(replies.frames(upstream, answer)))
    assert meaning == seen(client, upstream, replies.whole(upstream, answer))
    assert (meaning.text, meaning.reasoning) == (answer.text, answer.reasoning)
    assert meaning.calls == [(call.name, call.arguments) for call in answer.calls]
    usage = answer.usage
    assert meaning.usage == (usage.input - usage.cached * (client == MESSAGES), usage.cached, usage.output)


@pytest.mark.parametrize(("client", "upstream"), ALL_PAIRS)
@seeded
@given(answers())
def test_a_collected_stream_is_the_whole_reply_with_its_ids_and_signatures(client, upstream, answer):
    stream = b"".join(replies.frames(upstream, answer))
    at_once = replies.whole(upstream, answer)
    if upstream == GEMINI and not answer.calls:
        at_once = stream  # A stream's signature comes after its text, and a whole reply's with it.
    assert without_trivia(collected(client, upstream, stream)) == without_trivia(whole(client, upstream, at_once))


@pytest.mark.parametrize("protocol", ALL_PROTOCOLS)
@seeded
@given(answers())
def test_within_one_protocol_a_stream_is_untouched_and_converts_to_and_from_a_whole_reply(protocol, answer):
    stream = b"".join(replies.frames(protocol, answer))
    assert streamed(protocol, protocol, stream) == stream
    meaning = sdk_views.see(protocol, whole(protocol, protocol, stream))
    assert meaning == sdk_views.see(protocol, collected(protocol, protocol, replies.whole(protocol, answer)))
    assert (meaning.text, meaning.calls) == (answer.text, [(call.name, call.arguments) for call in answer.calls])


def without_trivia(value):
    """The accumulators add nulls, places and parsed copies, and a model spaces streamed arguments as it likes."""
    if isinstance(value, dict):
        value = value | ({"arguments": json.loads(value["arguments"])} if value.keys() >= {"name", "arguments"} else {})
        if isinstance(value.get("parts"), list):  # A Gemini stream may end with an empty text.
            value |= {"parts": [part for part in value["parts"] if part != {"text": ""}]}
        if "thoughtSignature" in value:
            value |= {"thoughtSignature": standard_base64(value["thoughtSignature"])}
        kept = value.keys() - {"index", "parsed", "parsed_arguments"}
        return {name: without_trivia(value[name]) for name in kept if value[name] is not None}
    return [without_trivia(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize(("client", "upstream"), ALL_ROUTES)
@seeded
@given(answers(), st.data())
def test_a_stream_cut_before_its_ending_is_an_error(client, upstream, answer, data):
    frames = replies.frames(upstream, answer)
    # Chat's ending is its finish reason: some providers send neither usage nor [DONE].
    *before, ending = frames[:-2] if upstream == CHAT else frames
    wire = b"".join(before) + ending.rstrip()
    inside_a_frame = wire[: data.draw(st.integers(0, len(wire) - 1))]
    for cut in (inside_a_frame, b"".join(before[: data.draw(st.integers(0, len(before)))])):
        unstreamed = exchange(client, upstream).reply(stream=False)
        assert (run(unstreamed, cut, stream=False), unstreamed.failure.status) == (b"", 502)
        stream = streamed(client, upstream, cut)
        if client == RESPONSES:
            assert sdk_views.events(stream)[-1]["type"] == "response.failed"
        else:
            with pytest.raises(sdk_views.API_ERRORS, match="broken"):
                sdk_views.collect(client, stream)
