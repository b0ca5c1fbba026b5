"""Errors in the client's own terms, keep-alives, and a stream that a second attempt carries on."""

import json
from itertools import product

import pytest

from crosswire.translation import Failure, error_body, translate_response, translate_stream
from crosswire.translation import replies as translator
from crosswire.translation.error_reader import read_error_body
from crosswire.translation.events import Progress
from tests.support import replies, sdk_views
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.replies import Answer
from tests.translation import replying as r
from tests.translation.replying import PAIRS, ROUTES, exchange, run, whole

OVERFLOWS = [
    "prompt is too long: 213462 tokens > 200000 maximum",
    "Input is too long for requested model.",
    "Your input exceeds the context window of this model.",
    "This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens",
    "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)",
    "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
    "Please reduce the length of the messages or completion.",
    "the request exceeds the available context size, try increasing it",
    "prompt too long; exceeded max context length by 12 tokens",
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    "Input length 9000 exceeds the maximum allowed input length of 8192 tokens.",
    "Prompt contains 9000 tokens, too large for model with 8192 maximum context length",
    "You passed 9000 input tokens. However, the model's context length is only 8192 tokens",
    "However, the model is loaded with context length of only 4096 tokens, which is not enough.",
    "prompt token count of 9000 exceeds the limit of 8192",
    "invalid params, context window exceeds limit",
    "Your request exceeded model token limit: 262144",
    "Range of input length should be [1, 30720]",
]


def failure_of(body, status=400):
    return read_error_body(body if isinstance(body, bytes) else json.dumps(body).encode(), status)


@pytest.mark.parametrize("wording", OVERFLOWS)
def test_an_overflow_in_any_wording_is_the_400_that_makes_a_client_compact(wording):
    failure = failure_of({"error": {"message": wording}}, 500)
    assert failure.status == 400
    assert error_body(MESSAGES, failure)["error"]["message"].startswith("prompt is too long")
    assert error_body(CHAT, failure)["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("wording", "status"),
    [
        ("Too many tokens, please wait before trying again.", 400),
        ("Request too large on tokens per minute (TPM): Limit 6000, please reduce your message size", 413),
        ("Rate limit reached. Please reduce the length of the messages.", 429),
    ],
)
def test_throttling_is_not_an_overflow(wording, status):
    assert failure_of({"error": wording}, status) == Failure(status, wording)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([{"error": {"code": 400, "message": "No."}}], "No."),
        ({"base_resp": {"status_code": 1008, "status_msg": "No."}}, "No."),
        ({"detail": "No."}, "No."),
        ({"error": "No.", "code": "x"}, "No."),
        ({"object": "error", "message": "No."}, "No."),
        ({"error": {"message": "Provider returned error", "metadata": {"raw": "No."}}}, "Provider returned error: No."),
        (b"<html><h1>Bad\n gateway</h1></html>", "The provider answered HTTP 400: Bad gateway"),
        (b"", "The provider answered HTTP 400: no text"),
    ],
)
def test_every_envelope_gives_up_its_message(body, message):
    assert failure_of(body).message == message


@pytest.mark.parametrize(
    ("status", "anthropic", "openai"),
    [
        (400, "invalid_request_error", "invalid_request_error"),
        (401, "authentication_error", "authentication_error"),
        (429, "rate_limit_error", "rate_limit_error"),
        (502, "api_error", "server_error"),
        (529, "overloaded_error", "server_error"),
    ],
)
def test_an_error_comes_in_the_clients_own_envelope(status, anthropic, openai):
    failure = Failure(status, "No.", "why")
    assert error_body(MESSAGES, failure) == {"type": "error", "error": {"type": anthropic, "message": "No."}}
    assert error_body(RESPONSES, failure) == {"error": {"type": openai, "message": "No.", "param": None, "code": "why"}}


def test_an_errors_other_fields_reach_only_a_client_of_the_same_protocol():
    body = b'{"error": {"message": "No.", "failed_generation": "x"}}'
    for client in PROTOCOLS:
        error = error_body(client, exchange(client, CHAT).reply(stream=False).read_error(body, 400))["error"]
        assert ("failed_generation" in error) == (client == CHAT)


@pytest.mark.parametrize(("client", "upstream"), ROUTES)
@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"error": {"message": "No.", "type": "overloaded_error"}}, 529),
        ({"error": {"message": "No.", "type": "invalid_request_error", "code": "429"}}, 429),
        ({"base_resp": {"status_code": 1008, "status_msg": "No."}}, 502),
        ({"code": 401, "msg": "No.", "success": False}, 401),
        (b"<html>No.</html>", 502),
        (b'error: {"code": 503, "message": "No."}\n\ndata: [DONE]\n\n', 503),
        (b'event: error\ndata: {"error": {"message": "No.", "code": "insufficient_quota"}}\n\n', 429),
    ],
)
def test_an_error_under_200_gets_a_real_status_while_nothing_is_sent(client, upstream, body, status):
    reply = exchange(client, upstream).reply(stream=True)
    assert run(reply, body, stream=False) == b""
    assert (reply.failure.status, reply.has_content) == (status, False)
    assert reply.failure.message.endswith("No.")


@pytest.mark.parametrize(("client", "upstream"), ROUTES)
@pytest.mark.parametrize("framing", [b"data: %b\n\n", b"error: %b\n\n", b"[%b]\n\n"])
def test_an_error_after_content_is_the_clients_error_event(client, upstream, framing):
    error = framing % json.dumps(replies.error(upstream, "Overloaded", "server_error")).encode()
    stream = r.streamed(client, upstream, b"".join(replies.frames(upstream, Answer("One two"))[:4]) + error + r.DONE)
    assert b"One " in stream
    assert b"[DONE]" not in stream
    if client == RESPONSES:
        sdk_views.check_events(client, stream.split(b"\n\n")[-2])
        assert sdk_views.events(stream)[-1]["response"]["error"] == {"code": "server_error", "message": "Overloaded"}
    else:
        with pytest.raises(sdk_views.API_ERRORS, match="Overloaded"):
            sdk_views.collect(client, stream)


@pytest.mark.parametrize(
    ("upstream", "body", "wording"),
    [
        (CHAT, r.chat_stream("Hi", finish="error"), "stopped early: error"),
        (CHAT, r.chat_stream(finish="MALFORMED_FUNCTION_CALL"), "malformed_function_call"),
        (CHAT, r.sse(r.chunk({"content": "Hi"}), r.chunk({"content": ""}, error={"message": "No."})), "No."),
        (CHAT, r.sse(r.chunk({}), {"choices": [{"delta": {"content": ""}, "error": {"message": "No."}}]}), "No."),
        (CHAT, r.chat_stream(r.call("{}")), "has no name"),
        (CHAT, {"choices": [{"index": 1, "message": {}}]}, "not a chat completion"),
        (CHAT, r.DONE, "neither JSON nor events"),
        (CHAT, b"", "neither JSON nor events"),
        (CHAT, b'{"choices": [', "ended early"),
        (RESPONSES, r.response(status="failed"), "gave no reason"),
        (RESPONSES, r.response(status="cancelled"), "it is cancelled"),
        (RESPONSES, r.sse(r.event("failed", response={"error": {"message": "No."}})), "No."),
        (RESPONSES, r.sse({"type": "error", "message": "No."}), "No."),
        (MESSAGES, r.message(stop="server_timeout"), "stopped early"),
        (MESSAGES, {"base_resp": "x"}, "not an Anthropic message"),
        (MESSAGES, r.chat_stream("Hi"), "not a stream of Anthropic Messages"),
    ],
)
def test_a_failed_or_broken_reply_is_never_a_success(upstream, body, wording):
    with pytest.raises(Failure, match=wording) as raised:
        whole(RESPONSES if upstream == MESSAGES else MESSAGES, upstream, body)
    assert raised.value.status == 502


@pytest.mark.parametrize("kind", [[], "message_start"])
def test_only_a_delta_skips_validation_on_its_way_to_a_relay(kind):
    odd = {"type": kind, "index": 0, "delta": {"type": "text_delta", "text": "Hi"}, "message": 1}
    reply = exchange(MESSAGES, MESSAGES).reply(stream=True)
    run(reply, r.messages_stream(odd))
    assert reply.failure.status == 502


@pytest.mark.parametrize("body", [r.chat_stream("x" * 100), b" " * 101])
def test_a_reply_has_a_size_limit(monkeypatch, body):
    monkeypatch.setattr(translator, "MAX_STREAM_BYTES", 100)
    with pytest.raises(Failure, match="larger than"):
        whole(MESSAGES, CHAT, body)


@pytest.mark.parametrize(
    ("failure", "code", "message"),
    [
        (Failure(400, "No.", "context_length_exceeded"), "context_length_exceeded", "No."),
        (Failure(429, "No.", retry_after=1.5), "rate_limit_exceeded", "No. Please try again in 2s."),
        (Failure(401, "No."), "invalid_prompt", "No."),
        (Failure(529, "No."), "server_error", "No."),
        (Failure(503, "No.", "server_is_overloaded", original={"message": "No."}), "server_error", "No."),
    ],
)
def test_a_failed_response_tells_codex_whether_to_try_again(failure, code, message):
    events = sdk_views.events(exchange(RESPONSES, CHAT).reply(stream=True).fail(failure))
    assert [event["type"] for event in events] == ["response.created", "response.in_progress", "response.failed"]
    assert events[-1]["response"]["error"] == {"code": code, "message": message}


@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_keep_alives_anywhere_change_nothing(client, upstream):
    reply = exchange(client, upstream).reply(stream=True)
    frames = replies.frames(upstream, Answer("One two", calls=[replies.Call("f", {"a": 1})]))
    pulses_and_reads = [(reply.keep_alive(), reply.feed(frame)) for frame in frames]
    assert all(pulse.startswith(b":" if client == CHAT else b"event: ") for pulse, _ in pulses_and_reads)
    meaning = sdk_views.see(client, sdk_views.collect(client, b"".join(map(b"".join, pulses_and_reads))))
    assert (meaning.text, meaning.calls) == ("One two", [("f", {"a": 1})])


@pytest.mark.parametrize(("client", "first", "second"), list(product(PROTOCOLS, repeat=3)))
def test_a_second_attempt_carries_on_the_stream_that_a_failed_one_opened(client, first, second):
    answer = Answer("One two")
    for body in (b"".join(replies.frames(second, answer)), replies.whole(second, answer)):
        progress = Progress()
        failed = exchange(client, first).reply(stream=True, progress=progress)
        stream = failed.feed(replies.frames(first, answer)[0]) + failed.keep_alive() + failed.end()
        assert (failed.failure.status, failed.has_content) == (502, False)
        stream += run(exchange(client, second).reply(stream=True, progress=progress), body)
        assert sdk_views.see(client, sdk_views.collect(client, stream)).text == "One two"
        events = sdk_views.events(stream)
        assert sum(event.get("type") in ("message_start", "response.created") for event in events) == (client != CHAT)
        assert len({event["response"]["id"] for event in events if "response" in event}) == (client == RESPONSES)


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_the_library_raises_for_a_whole_error_and_streams_a_streamed_one(client, upstream):
    with pytest.raises(Failure, match="Nope"):
        translate_response(client, upstream, replies.error(upstream, "Nope"))
    assert b"Nope" in b"".join(translate_stream(client, upstream, [r.sse(replies.error(upstream, "Nope"))]))


@pytest.mark.parametrize("provider", PROTOCOLS)
@pytest.mark.parametrize("status", ["error", "ok"])
def test_an_object_with_only_a_status_of_its_own_is_no_reply(provider, status):
    with pytest.raises(Failure, match="quota exhausted"):
        translate_response(CHAT, provider, {"status": status, "message": "quota exhausted"})
