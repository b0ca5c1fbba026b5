"""Bytes to and from a server: a TCP connection, and the TLS on it. Through an HTTPS proxy there is TLS within TLS."""

import asyncio
import os
import socket
import ssl
import time
from collections.abc import Callable
from typing import cast

from crosswire.addon.upstream import delivery
from crosswire.addon.upstream.delivery import Closure
from crosswire.addon.upstream.tls import Tls

_PROBE_AFTER_SECONDS = 60  # NAT gateways forget a connection that is silent for as long as a model may think.
_READ_BUFFER = memoryview(bytearray(1 << 16))  # Shared: each read is copied out at once.
_CLOSED = "the provider closed the connection"


class Channel(asyncio.BufferedProtocol):
    """While it is being opened, bytes are awaited with `read`. After `hand_over` they go straight to a callback."""

    transport: asyncio.Transport
    tcp: socket.socket

    def __init__(self) -> None:
        self.round_trip = 0.0
        self.is_sending = False  # Some of what was written has not reached the system.
        self.sent_at = 0.0  # When the last of it did.
        self.has_said_goodbye = False  # The server has ended TLS, or its half of TCP.
        self.goodbye_at = 0.0
        self._is_unanswered = False  # Nothing has come since the last write.
        self._layers: list[Tls] = []  # The outermost first.
        self._unread = b""
        self._end_reason: str | None = None
        self._has_news = asyncio.Event()
        self._on_data: Callable[[bytes], None] = self._keep_data
        self._on_end: Callable[[Closure, str], None] = self._keep_end

    async def read(self) -> bytes:
        while not self._unread:
            if self._end_reason:
                raise ConnectionError(self._end_reason)
            self._has_news.clear()
            await self._has_news.wait()
        data = self._unread
        self._unread = b""
        return data

    async def start_tls(self, context: ssl.SSLContext, host: str, earlier: ssl.SSLObject | None) -> ssl.SSLObject:
        tls = Tls(context, host, self._writer(), earlier)
        received = b""
        while not tls.shake_hands(received):
            received = await self.read()
        self._unread = tls.decrypt(self._unread)
        self._layers.append(tls)
        return tls.ssl_object

    def hand_over(self, on_data: Callable[[bytes], None], on_end: Callable[[Closure, str], None]) -> None:
        self._on_data = on_data
        self._on_end = on_end
        if self._end_reason:
            on_end(Closure.CLOSED, self._end_reason)
        elif self._unread:
            on_data(self._unread)

    def write(self, data: bytes) -> None:
        self._is_unanswered = True
        self._writer()(data)

    def close(self) -> None:
        self._on_data = self._keep_data
        self._on_end = self._keep_end
        self.transport.abort()

    def _writer(self) -> Callable[[bytes], None]:
        if self._layers:
            return self._layers[-1].write
        return self._write_to_socket

    def _write_to_socket(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)
            self.sent_at = time.monotonic()
        if self.transport.is_closing():
            self.is_sending = True  # The write failed, and asyncio is about to say why.

    def _keep_data(self, data: bytes) -> None:
        self._unread += data
        self._has_news.set()

    def _keep_end(self, closure: Closure, reason: str) -> None:
        self._end_reason = self._end_reason or reason
        self._has_news.set()

    def _on_goodbye(self) -> None:
        """If the server left a request unread, a reset follows its goodbye, so that gets a moment to arrive."""
        self.has_said_goodbye = True
        self.goodbye_at = self.goodbye_at or time.monotonic()
        if self._is_unanswered and delivery.is_all_acknowledged(self.tcp):
            asyncio.get_running_loop().call_later(delivery.CLOSING_SECONDS, self._end_after_goodbye)
        else:
            self._end_after_goodbye()

    def _end_after_goodbye(self) -> None:
        if self.transport.is_closing():
            return
        if self._is_unanswered and self.tcp.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self._on_end(Closure.CLOSED_THEN_RESET, _CLOSED)
        else:
            self._on_end(Closure.CLOSED, _CLOSED)

    # asyncio calls the rest.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(high=0)  # So that `pause_writing` tells of any byte that has to wait.
        self.tcp = transport.get_extra_info("socket")
        self.tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        idle_option = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None)  # For macOS.
        if idle_option:
            self.tcp.setsockopt(socket.IPPROTO_TCP, idle_option, _PROBE_AFTER_SECONDS)

    def pause_writing(self) -> None:
        self.is_sending = True

    def resume_writing(self) -> None:
        self.is_sending = False
        self.sent_at = time.monotonic()

    def get_buffer(self, sizehint: int) -> memoryview:
        return _READ_BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(_READ_BUFFER[:nbytes])
        try:
            for tls in self._layers:
                data = tls.decrypt(data)
                self.has_said_goodbye |= tls.is_closed
        except ssl.SSLError as error:
            self._on_end(Closure.FAILED, describe(error))
            return
        if data:
            self._is_unanswered = False
            self._on_data(data)
        if self.has_said_goodbye and not self.transport.is_closing():
            self._on_goodbye()

    def eof_received(self) -> bool:
        self._on_goodbye()
        return True  # The socket stays open until `close`.

    def connection_lost(self, exc: Exception | None) -> None:
        is_reset = isinstance(exc, ConnectionResetError | BrokenPipeError)
        if is_reset and self.has_said_goodbye:
            self._on_end(Closure.CLOSED_THEN_RESET, _CLOSED)
        elif exc:
            self._on_end(Closure.FAILED, describe(exc))
        self._layers.clear()  # They point back here, and the cycle would hold OpenSSL's buffers.


def describe(error: Exception) -> str:
    """Return the cause in words for the user, with no bytes from the wire."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"Certificate verify failed: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        reason = getattr(error, "reason", None) or error.args[-1]
        if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return "The server does not speak TLS"
        return f"TLS failed: {reason.replace('_', ' ').lower()}"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return str(error)
