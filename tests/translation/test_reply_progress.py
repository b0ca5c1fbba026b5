"""What a reply tells its caller while it is under way, and what the quick way through a token must not miss."""

import json

import pytest

from crosswire.translation import Failure, Target
from crosswire.translation.error_reader import read_error_body
from crosswire.translation.failure import shorten
from tests.support import replies, sdk_views
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation import replying as r

TEXT = {"type": "text", "text": ""}
KEY = "sk-" + "k" * 45


@pytest.mark.parametrize("client", PROTOCOLS)
@pytest.mark.parametrize(
    "chunk",
    [
        {"choices": [{"index": 0, "delta": {"content": " more"}, "error": {"message": "It broke."}}]},
        r.chunk({"content": " more"}, base_resp={"status_code": 1000, "status_msg": "It broke."}),
        r.chunk({"content": " more"}, type="error", message="It broke."),
    ],
)
def test_an_error_beside_a_later_chat_token_is_an_error(client, chunk):
    body = r.sse(r.chunk({"content": "Some"}), chunk, r.chunk({}, "stop")) + r.DONE
    with pytest.raises(Failure, match="It broke"):
        r.whole(client, CHAT, body)


def test_an_error_beside_a_token_is_an_error_in_the_other_protocols_too():
    error = {"error": {"message": "It broke."}}
    start, delta, stop = r.block(0, TEXT, {"type": "text_delta", "text": "Hi"})
    with pytest.raises(Failure, match="It broke"):
        r.whole(CHAT, MESSAGES, r.messages_stream(start, delta | error, stop))
    with pytest.raises(Failure, match="It broke"):
        r.whole(CHAT, RESPONSES, r.responses_stream(r.event("output_text.delta", delta="Hi", **error)))


def test_usage_beside_a_later_chat_token_is_counted():
    last = {"choices": [{"index": 0, "delta": {"content": "!"}, "usage": r.CHAT_USAGE}]}
    body = r.sse(r.chunk({"content": "Hi"}), last, r.chunk({}, "stop"))
    assert r.whole(MESSAGES, CHAT, body)["usage"]["input_tokens"] == 10


@pytest.mark.parametrize("target", [Target(), Target(full_dialect=False, think_tags=False)])
def test_a_think_tag_is_text_from_a_model_that_does_not_reason_in_its_text(target):
    text = "<think> is the tag that some models use."
    meaning = r.seen(MESSAGES, CHAT, r.chat_stream(*text), target=target)
    assert (meaning.text, meaning.reasoning) == (text, "")


@pytest.mark.parametrize("client", PROTOCOLS)
@pytest.mark.parametrize("provider", [CHAT, MESSAGES])
def test_a_reply_whose_ending_and_usage_have_come_needs_no_closing_event(client, provider):
    *before, usage, _ = replies.frames(provider, replies.Answer("Hello there"))
    reply = r.exchange(client, provider).reply(stream=True)
    stream = reply.feed(b"".join(before))
    assert not reply.is_complete
    stream += reply.feed(usage)
    assert reply.is_complete
    stream += reply.end(still_open=True)
    assert reply.failure is None
    assert sdk_views.see(client, sdk_views.collect(client, stream)).text == "Hello there"


def test_a_relayed_reply_is_not_complete_while_another_choice_goes_on():
    reply = r.exchange(CHAT, CHAT, {"n": 2}).reply(stream=True)
    second = {"index": 1, "delta": {"content": "b"}}
    reply.feed(r.sse({"choices": [second]}, r.chunk({"content": "a"}, "stop", usage=r.CHAT_USAGE)))
    assert not reply.has_ending
    reply.feed(r.sse({"choices": [second | {"finish_reason": "stop"}]}))
    assert reply.is_complete


def test_pings_and_comments_are_neither_events_nor_content():
    reply = r.exchange(CHAT, MESSAGES).reply(stream=True)
    reply.feed(b": wait\n\n" + r.sse({"type": "ping"}))
    assert (reply.events_heard, reply.content_pieces) == (0, 0)
    reply.feed(r.sse({"type": "message_start", "message": {}}))
    assert (reply.events_heard, reply.content_pieces) == (1, 0)


def test_a_stop_sequence_that_is_enforced_here_ends_the_reply_at_once():
    exchange = r.exchange(MESSAGES, RESPONSES, {"stop_sequences": ["END"]})
    reply = exchange.reply(stream=True)
    stream = reply.feed(r.sse(r.event("output_text.delta", output_index=0, delta="Yes END and")))
    assert reply.is_over and reply.stopped_early
    message = sdk_views.collect(MESSAGES, stream)
    assert (message["content"][0]["text"], message["stop_sequence"]) == ("Yes ", "END")
    assert message["usage"]["input_tokens"] > 0 and message["usage"]["output_tokens"] > 0
    assert [loss.path for loss in exchange.losses] == ["usage"]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("provider", PROTOCOLS)
def test_a_reply_can_be_made_to_say_that_it_was_not_stored(provider, stream):
    reply = r.exchange(RESPONSES, provider).reply(stream=stream)
    output = reply.as_not_stored(r.run(reply, b"".join(replies.frames(provider, replies.Answer("Hi")))))
    response = sdk_views.collect(RESPONSES, output) if stream else json.loads(output)
    assert (response["store"], sdk_views.see(RESPONSES, response).text) == (False, "Hi")


@pytest.mark.parametrize("lead", range(440, 510, 7))
def test_a_shortened_message_never_holds_part_of_a_key(lead):
    for message in (
        shorten("a " * (lead // 2) + KEY, 500),
        read_error_body(b"a " * (lead // 2) + KEY.encode(), 500).message,
    ):
        assert "sk-" not in message.replace(KEY, "")
