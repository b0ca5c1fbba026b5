"""Replies from Gemini providers, and for Gemini's clients."""

import json

import pytest

from crosswire.addon.cli import translating
from crosswire.addon.web import reading
from crosswire.translation import Exchange, Failure, error_body, new_context, translate_response
from crosswire.translation.events import Progress
from crosswire.translation.failure import BAD_KEY, OVERFLOW
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.replies import Answer, Call, Usage
from tests.translation.gemini import (
    GEMINI,
    OTHERS,
    THOUGHTS,
    as_the_sdk_reads,
    ask,
    call,
    chunk,
    chunks_in,
    exchange,
    frames,
    play,
)

ANSWER = Answer("Let me look.", "I wonder.", "sig", [Call("weather", {"city": "Oslo"})], usage=Usage(100, 20, 40))
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "48s"}
GROUNDING = {
    "webSearchQueries": ["weather"],
    "groundingChunks": [{"web": {"uri": "https://a.org", "title": "A"}}],
    "groundingSupports": [
        {"segment": {"startIndex": 7, "endIndex": 13, "text": "晴天"}, "groundingChunkIndices": [0]},
    ],
}

each_provider = pytest.mark.parametrize("provider", OTHERS)


def reads_of(provider, answer):
    if provider == GEMINI:
        return frames(chunk("Let me look."), chunk(call(args={"city": "Oslo"})), chunk("", reason="STOP"))
    return replies.frames(provider, answer)


def for_chat(*chunks):
    return play(exchange(CHAT, GEMINI, HELLO), frames(*chunks), stream=False)


@each_provider
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("config", "thoughts"), [(THOUGHTS, "I wonder."), ({}, "")])
def test_a_client_gets_text_calls_usage_and_the_thoughts_that_it_asked_for(provider, stream, config, thoughts):
    made = exchange(GEMINI, provider, ask(generationConfig=config))
    _, written = play(made, replies.frames(provider, ANSWER), stream=stream)
    chunks = chunks_in(written) if stream else [as_the_sdk_reads(written)]
    parts = [part for each in chunks for part in each.parts]
    assert "".join(part.text for part in parts if part.thought) == thoughts
    assert "".join(part.text or "" for part in parts if not part.thought) == "Let me look."
    last = chunks[-1]
    assert [(made.name, made.args) for made in last.function_calls] == [("weather", {"city": "Oslo"})]
    assert last.candidates[0].finish_reason == "STOP"
    usage = last.usage_metadata
    assert (usage.prompt_token_count, usage.cached_content_token_count, usage.total_token_count) == (100, 40, 120)


@each_provider
@pytest.mark.parametrize(("ending", "reason"), [("limit", "MAX_TOKENS"), ("filtered", "SAFETY")])
def test_a_client_is_told_how_the_reply_ended(provider, ending, reason):
    reply = translate_response(GEMINI, provider, replies.whole(provider, Answer("Well", ending=ending)))
    assert reply["candidates"][0]["finishReason"] == reason


@pytest.mark.parametrize("provider", [*OTHERS, GEMINI])
def test_a_broken_stream_shows_no_call_and_ends_with_a_bare_error(provider):
    cut = -3 if provider == CHAT else -1
    reply, written = play(exchange(GEMINI, provider, ask()), reads_of(provider, ANSWER)[:cut], stream=True)
    assert "".join(each.text for each in chunks_in(written)) == "Let me look." and b"functionCall" not in written
    assert json.loads(reply.fail(reply.failure))["error"]["status"] == "UNAVAILABLE"


@pytest.mark.parametrize("provider", [CHAT, GEMINI])
def test_a_keep_alive_is_a_chunk_with_an_empty_part(provider):
    [alive] = chunks_in(exchange(GEMINI, provider, ask()).reply(stream=True).keep_alive())
    assert [part.text for part in alive.parts] == [""]


@pytest.mark.parametrize("provider", [CHAT, GEMINI])
@pytest.mark.parametrize("breaks", [False, True])
def test_a_stream_without_sse_is_one_array_even_across_a_fallback(provider, breaks):
    made = Exchange(GEMINI, provider, ask(alt="json", stream=True), new_context())
    progress = Progress()
    first = made.reply(stream=True, progress=progress)
    second = made.reply(stream=True, progress=progress)
    reads = reads_of(provider, ANSWER)
    written = first.keep_alive() + b"".join(map(second.feed, reads[:1] if breaks else reads)) + second.end()
    if breaks:
        assert json.loads(written + second.fail(second.failure))[-1]["error"]["code"] == 502
    else:
        assert json.loads(written)[-1]["candidates"][0]["finishReason"] == "STOP"


def test_a_relayed_stream_is_untouched():
    reads = frames(
        chunk(""),
        chunk("Hi") | {"novel": 1},
        chunk({"inlineData": {"mimeType": "image/png", "data": "AA"}}),
        chunk(reason="NO_IMAGE"),
    )
    reply, written = play(exchange(GEMINI, GEMINI, ask()), reads, stream=True)
    assert written == b"".join(reads) and not reply.failure


def test_a_whole_reply_with_an_image_reaches_a_client_that_streams():
    whole = chunk({"inlineData": {"mimeType": "image/png", "data": "AAAA"}}, reason="STOP")
    _, written = play(exchange(GEMINI, GEMINI, ask()), [json.dumps(whole, indent=2).encode()], stream=True)
    assert chunks_in(written) == [as_the_sdk_reads(json.dumps(whole))]


def test_the_latest_counts_are_kept_even_if_the_last_chunk_has_none():
    counted = chunk("lo") | {"usageMetadata": {"promptTokenCount": 5, "candidatesTokenCount": 2}}
    reply, _ = for_chat(chunk("Hel"), counted, {"candidates": [{"finishReason": "STOP"}]})
    assert (reply.reply.usage.input, reply.reply.usage.output) == (5, 2)


def test_a_providers_stream_array_and_whole_reply_agree():
    parts = [{"text": "Hm.", "thought": True}, "Hel", "lo", call(args={"n": 2**70}, id="call_0123456789abcdef")]
    chunks = [*map(chunk, parts), chunk("", reason="STOP")]
    bodies = [json.dumps(chunks).encode(), json.dumps(chunk(*parts, reason="STOP")).encode()]
    completion = json.loads(for_chat(*chunks)[1])
    for body in bodies:
        made = exchange(CHAT, GEMINI, HELLO)
        assert json.loads(play(made, [body], stream=False)[1]) == completion
    [choice] = completion["choices"]
    assert (choice["message"]["content"], choice["message"]["reasoning_content"]) == ("Hello", "Hm.")
    assert choice["message"]["tool_calls"][0]["function"]["arguments"] == f'{{"n":{2**70}}}'
    assert choice["finish_reason"] == "tool_calls"
    assert (completion["usage"]["prompt_tokens"], completion["usage"]["completion_tokens"]) == (100, 12)


@pytest.mark.parametrize(
    ("last", "finish_reason"),
    [
        (chunk(reason="MAX_TOKENS"), "length"),
        (chunk(reason="RECITATION"), "content_filter"),
        ({"promptFeedback": {"blockReason": "OTHER"}}, "content_filter"),
    ],
)
def test_a_providers_ending_is_kept(last, finish_reason):
    assert json.loads(for_chat(last)[1])["choices"][0]["finish_reason"] == finish_reason


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (chunk("more"), "ended early"),
        (chunk(reason="MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        (chunk(reason="OTHER", finishMessage="Sorry"), "OTHER. Sorry"),
        ({"error": {"code": 503, "message": "Busy"}}, "Busy"),
    ],
)
def test_a_providers_fault_is_no_success(last, words):
    assert words in for_chat(chunk("Well"), last)[0].failure.message


@pytest.mark.parametrize("stream", [False, True])
def test_citations_count_bytes_for_gemini_and_characters_for_others(stream):
    last = chunk("晴天。", reason="STOP", groundingMetadata=GROUNDING)
    if stream:
        completion = json.loads(for_chat(chunk("北京 "), last)[1])
    else:
        completion = translate_response(CHAT, GEMINI, chunk("北京 晴天。", reason="STOP", groundingMetadata=GROUNDING))
    [note] = completion["choices"][0]["message"]["annotations"]
    assert note["url_citation"] == {"url": "https://a.org", "title": "A", "start_index": 3, "end_index": 5}


def test_where_the_offsets_miss_the_quoted_words_the_words_decide():
    completion = translate_response(
        CHAT, GEMINI, chunk("In Beijing: 晴天。", reason="STOP", groundingMetadata=GROUNDING)
    )
    [note] = completion["choices"][0]["message"]["annotations"]
    assert (note["url_citation"]["start_index"], note["url_citation"]["end_index"]) == (12, 14)


def test_an_offset_inside_a_character_does_not_shift_later_citations():
    segments = [{"startIndex": 0, "endIndex": 4}, {"startIndex": 7, "endIndex": 13}]
    supports = [{"segment": segment, "groundingChunkIndices": [0]} for segment in segments]
    reply = chunk("北京 晴天。", reason="STOP", groundingMetadata=GROUNDING | {"groundingSupports": supports})
    notes = translate_response(CHAT, GEMINI, reply)["choices"][0]["message"]["annotations"]
    spans = [(note["url_citation"]["start_index"], note["url_citation"]["end_index"]) for note in notes]
    assert spans == [(0, 2), (3, 5)]


def test_a_search_crosses_to_responses_and_back():
    there = translate_response(RESPONSES, GEMINI, chunk("北京 晴天。", reason="STOP", groundingMetadata=GROUNDING))
    assert translate_response(GEMINI, RESPONSES, there)["candidates"][0]["groundingMetadata"] == GROUNDING


def read_error(client, status, error):
    payload = ask() if client == GEMINI else HELLO
    body = json.dumps({"error": {"code": status} | error}).encode()
    return exchange(client, GEMINI, payload).reply(stream=False).read_error(body, status)


def test_the_wait_is_read_from_retry_info_and_written_to_it():
    error = {"message": "Slow down", "status": "RESOURCE_EXHAUSTED", "details": [RETRY_INFO]}
    assert read_error(MESSAGES, 429, error).retry_after == 48
    assert error_body(GEMINI, read_error(GEMINI, 429, error)) == {"error": {"code": 429} | error}
    assert error_body(GEMINI, Failure(429, "Slow down", retry_after=47.2)) == {"error": {"code": 429} | error}


def test_a_bad_key_and_an_overflow_are_recognised():
    assert read_error(CHAT, 400, {"message": "Bad", "details": [{"reason": "API_KEY_INVALID"}]}).code == BAD_KEY
    words = "The input token count (9) exceeds the maximum number of tokens allowed (8)."
    assert read_error(CHAT, 400, {"message": words}).code == OVERFLOW
    message = error_body(GEMINI, Failure(400, "prompt is too long", OVERFLOW))["error"]["message"]
    assert message.startswith("The input token count exceeds the maximum number of tokens allowed")


def test_the_command_translates_a_saved_array(tmp_path, capsys):
    saved = tmp_path / "stream.json"
    saved.write_text(json.dumps([chunk("Hello"), chunk(reason="STOP")]))
    with saved.open("rb") as file:
        translating.translate(GEMINI, CHAT, file, None, {})
    printed = capsys.readouterr().out
    assert '"content":"Hello"' in printed and printed.endswith("data: [DONE]\n\n")


def test_mitmwebs_views_show_a_request_in_either_spelling_and_its_reply():
    body = {"system_instruction": {"parts": {"text": "Be brief."}}, "contents": {"parts": {"text": "Hi"}}}
    assert "▶ system\n    Be brief.\n\n▶ user\n    Hi" in reading.request(GEMINI, json.dumps(body).encode())
    assert "▶ assistant\n    Hello" in reading.reply(GEMINI, b"".join(frames(chunk("Hello", reason="STOP"))))
