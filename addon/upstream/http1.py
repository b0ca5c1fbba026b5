"""HTTP/1.1 without I/O: a request's head is written, and a reply is read by httptools."""

import string
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import quote

import httptools

from crosswire.addon.upstream.interface import Endpoint
from crosswire.addon.upstream.settings import Address
from crosswire.protocol import Header

_MAX_FRAMING_BYTES = 1 << 20  # Of headers, a chunk's size line or trailers, with no content in between.


def request_head(endpoint: Endpoint, headers: list[Header], length: int, *, to_proxy: bool) -> bytes:
    """Raises ValueError for what cannot be written in HTTP."""
    lines = [*_opening_lines(endpoint, to_proxy), *map(b": ".join, headers)]
    if length or endpoint.method != "GET":
        lines.append(b"content-length: %d" % length)
    lines.append(b"accept-encoding: identity")  # A compressed stream may be held back by the compressor.
    return _join(lines)


def tunnel_request(address: Address, headers: list[Header]) -> bytes:
    target = b"%b:%d" % (_host_name(address.host), address.port)
    return _join([b"CONNECT %b HTTP/1.1" % target, b"host: " + target, *map(b": ".join, headers)])


@lru_cache(maxsize=256)
def _opening_lines(endpoint: Endpoint, to_proxy: bool) -> tuple[bytes, bytes]:
    authority = _host_name(endpoint.host)
    if (endpoint.tls, endpoint.port) not in ((True, 443), (False, 80)):
        authority += b":%d" % endpoint.port
    target = quote(endpoint.path, safe=string.punctuation, errors="surrogateescape").encode()
    if to_proxy:
        target = b"http://" + authority + target
    return b"%b %b HTTP/1.1" % (endpoint.method.encode(), target), b"host: " + authority


def _host_name(host: str) -> bytes:
    if ":" in host:
        return f"[{host}]".encode()
    return host.encode("idna")


def _join(lines: list[bytes]) -> bytes:
    text = b"".join(lines)
    if b"\r" in text or b"\n" in text or b"\0" in text:
        raise ValueError("the key or another header has a line break or a null byte in it")
    return b"\r\n".join(lines) + b"\r\n\r\n"


class Stage(Enum):
    HEAD = auto()
    BODY = auto()
    DONE = auto()
    BROKEN = auto()


class ReplyParser:
    """Reads one connection's replies, in turn."""

    def __init__(self) -> None:
        self._content: list[bytes] = []
        self.on_body = self._content.append  # Called for every token, so it runs no Python.
        self._parser = httptools.HttpResponseParser(self)
        # Small servers write such replies, and other clients take them.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self.expect_reply()

    def expect_reply(self) -> None:
        self.stage = Stage.HEAD
        self.status = 0  # Until the head is whole.
        self.headers: list[Header] = []
        self.error = ""
        self.keeps_alive = False
        self._framing_bytes = 0

    def feed(self, data: bytes) -> bytes:
        """Return the content that `data` holds."""
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._break_off("its reply is not valid HTTP")
        if self._content:
            content = b"".join(self._content)
            self._content.clear()
            self._framing_bytes = 0
            return content
        self._framing_bytes += len(data)
        if self._framing_bytes > _MAX_FRAMING_BYTES:
            self._break_off(f"its HTTP headers or framing are larger than {_MAX_FRAMING_BYTES >> 20} MiB")
        return b""

    def ends_by_closing(self) -> bool:
        """Return whether a body is under way that has neither a length nor chunks."""
        by_name = {name.lower(): value for name, value in self.headers}
        is_chunked = by_name.get(b"transfer-encoding", b"").lower().endswith(b"chunked")
        return self.stage is Stage.BODY and not is_chunked and b"content-length" not in by_name

    def _break_off(self, reason: str) -> None:
        self.keeps_alive = False
        if self.stage is not Stage.DONE:  # What follows a whole reply spoils only the connection.
            self.stage = Stage.BROKEN
            self.error = reason

    # httptools calls the rest.

    def on_message_begin(self) -> None:
        if self.stage is Stage.DONE:
            raise ValueError("A second reply to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        if self.stage is Stage.HEAD:  # Otherwise it is a trailer.
            self.headers.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            self.headers.clear()  # An interim reply, such as 103 Early Hints. The real one follows.
        else:
            self.status = status
            self.stage = Stage.BODY

    def on_message_complete(self) -> None:
        if self.stage is Stage.BODY:
            self.stage = Stage.DONE
            self.keeps_alive = self._parser.should_keep_alive()
