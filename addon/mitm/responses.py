"""Makes mitmproxy's responses, and decides which are streamed to the client and which are held for other addons."""

import copy
import time

from mitmproxy import ctx, http
from mitmproxy.net.http import status_codes

from crosswire.addon.ingress.request import Answer
from crosswire.addon.mitm import settings
from crosswire.protocol import Header

EVENT_STREAM = b"text/event-stream; charset=utf-8"

_LIVE_CONTENT_TYPES = ("text/event-stream", "application/x-ndjson")
_BLANK = http.Response(b"HTTP/1.1", 200, b"OK", http.Headers(), None, None, 0.0, None)


def make_response(status: int, fields: list[Header], body: bytes | None) -> http.Response:
    """Copies a blank one. The constructor's type checks take longer than translating a small reply."""
    response = copy.copy(_BLANK)
    data = copy.copy(_BLANK.data)
    data.status_code = status
    data.reason = status_codes.RESPONSES.get(status, "").encode()
    data.headers = http.Headers(fields)
    data.content = body
    data.timestamp_start = time.time()
    response.data = data
    return response


def response_for(answer: Answer) -> http.Response:
    fields = [(b"content-type", answer.content_type), (b"content-length", b"%d" % len(answer.body)), *answer.headers]
    return make_response(answer.status, fields, answer.body)


def is_live(response: http.Response) -> bool:
    """Whether the client reads it as it comes, and would hang if it were held to its end."""
    content_type: str = response.headers.get("content-type", "")
    return content_type.lower().startswith(_LIVE_CONTENT_TYPES)


def may_be_modified(flow: http.HTTPFlow) -> bool:
    """Whether `--modify-body` may apply to the flow's latest message. It only works on one that is held whole."""
    rules = settings.option("modify_body")
    if not rules:
        return False
    if any("~b" in rule for rule in rules):
        return True  # A filter on the body cannot be tried before the body has come.
    return any(rule.matches(flow) for rule in ctx.master.addons.get("modifybody").replacements)
