"""Writes to a client's socket directly. mitmproxy would take each token through all its layers, in a task."""

import asyncio
from typing import Protocol, cast

from mitmproxy import ctx, http
from mitmproxy.connection import Client
from mitmproxy.proxy import commands
from mitmproxy.proxy.layer import Layer
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.layers.tls import ClientTLSLayer
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from OpenSSL import SSL

from crosswire.addon.mitm.http2 import Http2Server

_MAX_BACKLOG_BYTES = 256 << 10
_TLS_RECORD_BYTES = 1 << 14
_TLS_READ_BYTES = 1 << 16


class ReplySocket(Protocol):
    """One reply's way to the client: `frame_*` give its bytes, and `send` sends them."""

    def frame_head(self, response: http.Response, *, has_body: bool) -> bytes: ...

    def frame_data(self, data: bytes) -> bytes: ...

    def send(self, data: bytes) -> None: ...

    def is_keeping_up(self) -> bool: ...


class ClientSocket:
    """The `ReplySocket` of one HTTP stream. `send` takes any bytes through TLS."""

    def __init__(self, stream: layers.HttpStream, server: Layer, handler: ProxyConnectionHandler) -> None:
        self._stream_id = stream.stream_id
        self._server = server
        self._http2: Http2Server | None = None
        if isinstance(server, Http2Server):
            self._http2 = server
        self._is_chunked = False
        # The innermost first. There are two where the client reaches the proxy itself over TLS.
        self._tls = [layer.tls for layer in reversed(stream.context.layers) if isinstance(layer, ClientTLSLayer)]
        self._transport = cast(asyncio.StreamWriter, handler.transports[stream.context.client].writer).transport

    def frame_head(self, response: http.Response, *, has_body: bool) -> bytes:
        if self._http2 is None:
            self._is_chunked = _is_chunked(response)
        return self._frame(layers.ResponseHeaders(self._stream_id, response, end_stream=not has_body))

    def frame_data(self, data: bytes) -> bytes:
        if not data:
            return b""  # An empty chunk would end the reply.
        if self._is_chunked:
            return b"%x\r\n%b\r\n" % (len(data), data)
        if self._http2 is None:
            return data
        return self._http2.data_frame(self._stream_id, data) or self._frame(layers.ResponseData(self._stream_id, data))

    def send(self, data: bytes) -> None:
        if not data or self._transport.is_closing():
            return
        for tls in self._tls:
            data = encrypt(tls, data)
        self._transport.write(data)

    def is_keeping_up(self) -> bool:
        backlog = self._transport.get_write_buffer_size()
        if self._http2 is not None:
            backlog += self._http2.waiting_bytes(self._stream_id)
        return backlog < _MAX_BACKLOG_BYTES

    def close(self) -> None:
        self._transport.close()

    def _frame(self, event: layers.HttpEvent) -> bytes:
        sent = self._server.handle_event(event)
        return b"".join([command.data for command in sent if type(command) is commands.SendData])


def ensure_closed(client: Client) -> None:
    """mitmproxy leaves the socket open if it drops a client that is still sending, and that client would hang."""
    handler = ctx.master.addons.get("proxyserver").connections.get(client.id)
    if handler is not None and client in handler.transports:
        handler.transports[client].writer.close()


def encrypt(tls: SSL.Connection, data: bytes) -> bytes:
    records = []
    try:
        for start in range(0, len(data), _TLS_RECORD_BYTES):
            tls.sendall(data[start : start + _TLS_RECORD_BYTES])  # Little enough that one read takes it all.
            records.append(tls.bio_read(_TLS_READ_BYTES))
    except SSL.Error:
        pass  # The client has closed its side. mitmproxy learns of that itself.
    return b"".join(records)


def _is_chunked(response: http.Response) -> bool:
    for name, value in response.headers.fields:
        if name.lower() == b"transfer-encoding" and b"chunked" in value.lower():
            return True
    return False
