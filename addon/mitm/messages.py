"""Makes mitmproxy's requests and responses, by copying blank ones.

Their constructors check the type of each field. That takes longer than translating a small request, and leaves
exceptions in reference cycles that hold the whole flow until the garbage collector comes by.
"""

import time
from typing import Any

from mitmproxy import http
from mitmproxy.net.http import status_codes
from mitmproxy.net.http.http1 import read

from crosswire.addon.ingress.request import Answer
from crosswire.protocol import Header

_BLANK_REQUEST = http.Request("", 0, b"", b"", b"", b"", b"", (), None, None, 0.0, None)
_BLANK_RESPONSE = http.Response(b"HTTP/1.1", 200, b"OK", (), None, None, 0.0, None)


class Headers(http.Headers):
    """mitmproxy looks up a dozen headers for each request, most of them absent. These look-ups take one pass."""

    def get(self, key: str | bytes, default: Any = None) -> Any:
        if isinstance(key, str):
            key = key.encode(errors="surrogateescape")
        key = key.lower()
        values = [value for name, value in self.fields if name.lower() == key]
        if not values:
            return default
        return b", ".join(values).decode(errors="surrogateescape")

    def __contains__(self, key: Any) -> bool:
        return self.get(key) is not None


def read_request(lines: list[bytes]) -> http.Request:
    """From an HTTP/1 head, with mitmproxy's own parser. Raises `ValueError`."""
    request = _copy_of(_BLANK_REQUEST)
    data = request.data
    first_line = read._read_request_line(lines[0])
    data.host, data.port, data.method, data.scheme, data.authority, data.path, data.http_version = first_line
    data.headers = Headers(read._read_headers(lines[1:]).fields)
    return request


def make_response(status: int, fields: list[Header], body: bytes | None) -> http.Response:
    response = _copy_of(_BLANK_RESPONSE)
    data = response.data
    data.status_code = status
    data.reason = status_codes.RESPONSES.get(status, "").encode()
    data.headers = Headers(fields)
    data.content = body
    return response


def response_for(answer: Answer) -> http.Response:
    fields = [(b"content-type", answer.content_type), (b"content-length", b"%d" % len(answer.body)), *answer.headers]
    return make_response(answer.status, fields, answer.body)


def shallow_copy[T](original: T) -> T:
    """As `copy.copy` would give, in a fifth of the time."""
    duplicate = object.__new__(type(original))
    vars(duplicate).update(vars(original))
    return duplicate


def _copy_of[Message: http.Message](blank: Message) -> Message:
    message = shallow_copy(blank)
    message.data = shallow_copy(blank.data)
    message.data.timestamp_start = time.time()
    return message
