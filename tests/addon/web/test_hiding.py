import json

import pytest
from mitmproxy import http

from crosswire.addon.web import reading
from crosswire.addon.web.hiding import hidden_copy, redact_reply
from tests.support import replies
from tests.support.protocols import PROTOCOLS
from tests.support.replies import Answer

KEY = "sk-abc def ghi"  # The harness streams one word at a time.


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_key_that_is_streamed_in_pieces_is_hidden(protocol):
    stream = b"".join(replies.frames(protocol, Answer(f'Say "{KEY}" twice: {KEY}', f"Is {KEY} it?")))
    hidden = redact_reply(stream, [KEY])
    assert b"sk-abc" not in hidden
    shown = reading.reply(protocol, hidden)
    assert "Is ************** it?" in shown
    assert 'Say "**************" twice: **************' in shown


def test_so_is_one_in_a_stream_that_is_a_json_array():
    stream = json.dumps([{"text": piece} for piece in ("Say sk-abc", " def", " ghi.")]).encode()
    assert [each["text"] for each in json.loads(redact_reply(stream, [KEY]))] == ["Say ******", "****", "****."]


def test_a_short_word_that_serves_as_a_key_is_left_alone():
    stream = b"".join(b"data: %b\n\n" % json.dumps({"delta": piece}).encode() for piece in ("no", "ne", "none"))
    assert redact_reply(stream, ["none"]) == stream


def test_a_replys_cookie_and_a_key_in_a_url_are_hidden_in_the_copy_only():
    reply = http.Response.make(200, b"https://example.com/?q=sk-abc%20def%20ghi", {"Set-Cookie": "session=1"})
    shown = hidden_copy(reply, [KEY])
    assert (shown.headers["set-cookie"], shown.content) == ("[hidden]", b"https://example.com/?q=[hidden]")
    assert reply.headers["set-cookie"] == "session=1"
