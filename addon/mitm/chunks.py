"""A provider sends one HTTP chunk a token. mitmproxy walks its layers for each; here one read is one step."""

import re
from typing import Any

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers.http._http1 import Http1Client

_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})\r\n").match
_INTERIM_HEAD = re.compile(rb"HTTP/1\.1 1\d\d\b.*?\r\n\r\n", re.DOTALL).match


def whole_chunks(data: bytes | bytearray) -> tuple[bytes, int]:
    """The content of the plain, whole chunks that `data` begins with, and where they end."""
    pieces, position = [], 0
    while size := _SIZE(data, position):
        start = size.end()
        end = start + int(size[1], 16)
        if end == start or not data.startswith(b"\r\n", end):
            break
        pieces.append(data[start:end])
        position = end + 2
    return b"".join(pieces), position


class BatchReader(ChunkedReader):
    """All else is left to h11: a chunk that is split across reads, the last chunk, and whatever is malformed."""

    @property
    def is_between_chunks(self) -> bool:
        return not (self._bytes_in_chunk or self._bytes_to_discard or self._reading_trailer)

    def __call__(self, buf: ReceiveBuffer) -> Any:
        if self._bytes_to_discard == b"\r\n" and buf._data.startswith(b"\r\n"):
            self._bytes_to_discard = b""
            buf.maybe_extract_at_most(2)
        if self.is_between_chunks:
            content, length = whole_chunks(buf._data)
            if length:
                buf.maybe_extract_at_most(length)
                return h11.Data(data=content)
        event = super().__call__(buf)
        return h11.EndOfMessage() if type(event) is h11.EndOfMessage else event  # mitmproxy raises on trailers.


class BatchingHttp1Client(Http1Client):
    def read_headers(self, event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        while interim := _INTERIM_HEAD(self.buf._data):  # mitmproxy would take it for the reply.
            self.buf.maybe_extract_at_most(interim.end())
        return super().read_headers(event)

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = BatchReader()
        return super().read_body(event)

    def take_content(self, data: bytes) -> tuple[bytes, int]:
        """Between chunks, whole ones can be taken without telling this layer."""
        reader = getattr(self, "body_reader", None)
        is_between = type(reader) is BatchReader and reader.is_between_chunks and not self.buf
        return whole_chunks(data) if is_between else (b"", 0)
