"""mitmproxy's HTTP/1 server, with limits on what it buffers. On its own it has none, and it fails on trailers."""

import re
from contextlib import suppress
from typing import Any

import h11
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import http
from mitmproxy.net.http import http1
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.layers.http._http1 import make_body_reader

from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.ingress.request import Incoming
from crosswire.addon.mitm.messages import read_request, response_for
from crosswire.translation import Failure

MAX_HEAD_BYTES = 64 << 10  # The same as h2 allows an HTTP/2 client. It also bounds a chunk's size line and trailers.
MAX_PIPELINED_BYTES = 1 << 20

# Closing a socket that has unread bytes resets it, and the client may lose our answer. So we read on for a moment.
_LINGER_SECONDS = 1.0
_LINGER_BYTES = 4 << 20

_BLANK_LINES = re.compile(rb"[\r\n]+")
_END_OF_HEAD = re.compile(rb"\n\r?\n")


class Http1Server(layers.Http1Server):
    def __init__(self, context: Context, gateway: Gateway) -> None:
        super().__init__(context)
        self._gateway = gateway
        self._discarded_bytes = 0

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        if isinstance(event, events.ConnectionClosed):
            self.buf = ReceiveBuffer()  # mitmproxy would log the unfinished head, keys included.
        received = self.buf._data
        blank_lines = _BLANK_LINES.match(received)
        if blank_lines:  # Some clients send one after a body, and mitmproxy would wait for more.
            self.buf.maybe_extract_at_most(blank_lines.end())
        end_of_head = _END_OF_HEAD.search(received, self.buf._multiple_lines_search, MAX_HEAD_BYTES)
        if end_of_head:
            with suppress(ValueError):  # mitmproxy answers a bad head itself.
                return self._begin_request(end_of_head, event)
        elif len(received) > MAX_HEAD_BYTES:
            return self._refuse_head(bytes(received[:MAX_HEAD_BYTES]))
        return super().read_headers(event)

    def _begin_request(self, end_of_head: re.Match[bytes], event: events.Event) -> CommandGenerator[None]:
        """Does what mitmproxy would, but with a request from `messages.py`."""
        head = bytes(self.buf._data[: end_of_head.start()])
        request = read_request([line.removesuffix(b"\r") for line in head.split(b"\n")])
        body_size = http1.expected_http_body_size(request)
        self.buf.maybe_extract_at_most(end_of_head.end())
        self.request = request
        return self._read_request(request, body_size, event)

    def _read_request(self, request: http.Request, size: int | None, event: events.Event) -> CommandGenerator[None]:
        yield layers.ReceiveHttp(layers.RequestHeaders(self.stream_id, request, end_stream=size == 0))
        self.body_reader = make_body_reader(size)
        self.state = self.read_body
        yield from self.state(event)

    def read_body(self, event: events.Event) -> CommandGenerator[None]:
        if type(self.body_reader) is ChunkedReader:
            self.body_reader = _ChunkedReader()
        return super().read_body(event)

    def wait(self, event: events.Event) -> CommandGenerator[None]:
        """The request is whole and not yet answered. Whatever comes now is buffered as the next one."""
        if len(self.buf) <= MAX_PIPELINED_BYTES:
            return super().wait(event)
        self.buf = ReceiveBuffer()
        self.state = self.done
        return super().wait(events.ConnectionClosed(self.conn))

    def _refuse_head(self, start_of_head: bytes) -> CommandGenerator[None]:
        failure = Failure(431, f"The request's headers are larger than {MAX_HEAD_BYTES >> 10} KiB.")
        response = response_for(self._gateway.refuse(_guess_request(start_of_head), failure))
        response.headers["connection"] = "close"
        self.buf = ReceiveBuffer()
        self.state = self._linger
        yield commands.SendData(self.conn, http1.assemble_response(response))
        yield commands.RequestWakeup(_LINGER_SECONDS)

    def _linger(self, event: events.Event) -> CommandGenerator[None]:
        self._discarded_bytes += len(self.buf)
        self.buf = ReceiveBuffer()
        if not isinstance(event, events.DataReceived) or self._discarded_bytes > _LINGER_BYTES:
            self.state = self.done
            yield commands.CloseConnection(self.conn)


class _ChunkedReader(ChunkedReader):
    def __call__(self, buf: ReceiveBuffer) -> Any:
        event = super().__call__(buf)
        if event is None and len(buf) > MAX_HEAD_BYTES:
            buf.maybe_extract_at_most(len(buf))
            raise h11.RemoteProtocolError("a chunk's size line or the trailers are too long")
        if isinstance(event, h11.EndOfMessage):
            return h11.EndOfMessage()  # Without its trailers, which HTTP lets a recipient discard.
        return event


def _guess_request(start_of_head: bytes) -> Incoming:
    """Enough of a request that was never parsed to choose the protocol of its error."""
    request_line = start_of_head.partition(b"\n")[0].decode(errors="replace")
    method, _, rest = request_line.partition(" ")
    return Incoming(
        method=method,
        scheme="http",
        host="",
        port=0,
        target=rest.partition(" ")[0],
        headers=[],
        is_own_address=True,
        is_local=False,
        local_address="",
    )
