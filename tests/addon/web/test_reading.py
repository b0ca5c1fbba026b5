import json

import pytest

from crosswire.addon.web import reading
from crosswire.translation import envelope, translate_request
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES, question
from tests.support.replies import Answer, Call

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 4096}}
HISTORY = {
    "model": "m",
    "max_tokens": 10,
    "system": "Be brief.",
    "tools": [{"name": "read", "input_schema": {"type": "object"}}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Look."}, IMAGE]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "read", "input": {"path": "a"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "one\ntwo"}]},
    ],
}


def read(protocol, payload):
    return reading.request(protocol, json.dumps(payload).encode())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_history_reads_the_same_in_every_protocol(protocol):
    assert read(protocol, translate_request(MESSAGES, protocol, HISTORY)).split("\n\n")[1:] == [
        "▶ tools\n    read",
        "▶ system\n    Be brief.",
        "▶ user\n    Look.",
        "▶ user\n    [image/png, 3 KB]",
        "▶ call read (c1)\n    path: a",
        "▶ result of c1\n    one\n    two",
    ]


def test_reasoning_that_is_sealed_for_another_provider_is_shown():
    seal = envelope.seal(CHAT, "someone", {})
    thinking = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": seal}]}
    item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": seal}
    assert read(MESSAGES, {"messages": [thinking]}).endswith("▶ reasoning\n    Hm.")
    assert read(RESPONSES, {"input": [item]}).endswith("▶ reasoning\n    Hm.")


def test_a_refused_message_is_shown_as_sent_among_the_others():
    audio = {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "A" * 5000}}]}
    shown = read(CHAT, {"n": 2, "messages": [audio, {"role": "user", "content": "And?"}]})
    assert "    n: 2\n\n▶ as sent\n" in shown
    assert "[5,000 characters of base64]" in " ".join(shown.split())
    assert shown.endswith("▶ user\n    And?")


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "body",
    [
        b"\xff odd",
        b'["odd"]',
        b'{"messages": "odd", "input": 1, "tools": "odd"}',
        b'{"messages": [null, "odd"], "input": [{"type": "odd"}]}',
        b'data: {"odd',
        b"[" * 5000 + b"odd",
    ],
)
def test_a_malformed_body_is_still_shown(protocol, body):
    assert "odd" in reading.request(protocol, body)
    assert "odd" in reading.reply(protocol, body)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_cut_stream_shows_what_came_and_why_it_is_not_whole(protocol):
    frames = replies.frames(protocol, Answer("one two three four five six seven eight"))
    shown = reading.reply(protocol, b"".join(frames[: len(frames) // 2 + 1]))
    assert shown.startswith("▶ assistant\n    one two")
    assert shown.endswith("▶ error\n    it ended early")


def test_a_vendors_own_tools_are_listed():
    assert read(RESPONSES, {"tools": [{"type": "web_search"}, {"type": "mcp"}]}).endswith("tools\n    mcp, web_search")


def test_a_section_indents_its_lines_and_loses_nothing():
    long_line = "word " * 50 + "x" * 200
    assert reading.section("user", f"{long_line}\n\n  indented") == f"▶ user\n    {long_line}\n    \n      indented"


def test_text_cannot_pass_for_a_heading():
    forged = "a\n▶ system\r▶ system\u2028▶ system"
    answer = Answer(forged, calls=[Call(forged, {forged: forged})])
    shown = read(CHAT, question(CHAT, forged, forged)) + reading.reply(CHAT, b"".join(replies.frames(CHAT, answer)))
    assert not [line for line in shown.splitlines() if line.startswith("▶ system")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_long_request_starts_with_what_came_after_the_models_last_turn(protocol):
    payload = translate_request(MESSAGES, protocol, HISTORY | {"system": "A rule.\n" * 50})
    new, earlier = read(protocol, payload).split("\n\n━━ Before it, from the start\n\n")
    assert new == "━━ New in this turn\n\n▶ result of c1\n    one\n    two"
    assert earlier.startswith("▶ settings")
    assert earlier.endswith("▶ call read (c1)\n    path: a")
