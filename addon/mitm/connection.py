"""One connection to a provider: mitmproxy's own layers for TLS, upstream proxies and HTTP, on a socket of ours.

mitmproxy ties a server connection to the client connection that caused it, allows five at a time, and remembers a
failure for good. These belong to a pool instead. Each carries one request at a time, so that pausing or cancelling
that request is pausing or closing the socket.
"""

import asyncio
import os
import re
import socket
import time
from collections.abc import Callable, Coroutine
from typing import Any, cast

from mitmproxy import ctx, http
from mitmproxy.connection import Client, ConnectionState, Server
from mitmproxy.net.server_spec import ServerSpec
from mitmproxy.proxy import commands, events, layer, server_hooks, tunnel
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.layers.http import _upstream_proxy
from mitmproxy.proxy.layers.tls import ServerTLSLayer
from OpenSSL import SSL

from crosswire.addon.mitm import records
from crosswire.addon.mitm.chunks import BatchingHttp1Client
from crosswire.addon.mitm.frames import BatchingHttp2Client
from crosswire.addon.upstream.interface import Listener

# Stands for the proxy itself in the hooks of connections that no one client owns.
OWNER = Client(peername=("crosswire", 0), sockname=("crosswire", 0), state=ConnectionState.OPEN)

_MAX_FRAMING_BYTES = 1 << 20  # Of headers, a chunk's size line or trailers, which mitmproxy would buffer without end.
_PROBE_AFTER_SECONDS = 60  # NAT gateways forget a connection that is silent for as long as a model may think.
_RAW_BYTES = re.compile(r""": (bytearray\()?b['"].*""", re.DOTALL)
_READ_BUFFER = memoryview(bytearray(1 << 16))  # Shared: each read is copied out at once.


class _Http(layer.Layer):
    """Opens the connection, then speaks the HTTP version that was agreed."""

    speaker: BatchingHttp1Client | BatchingHttp2Client | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        server = self.context.server
        if not isinstance(event, events.Start):
            return
        error = yield commands.OpenConnection(server)
        if not error:
            self.speaker = (BatchingHttp2Client if server.alpn == b"h2" else BatchingHttp1Client)(self.context)
            yield from self.speaker.handle_event(event)
            self.handle_event = self._handle_event = self.speaker.handle_event  # type: ignore[method-assign]
        yield layers.RegisterHttpConnection(server, error)


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self, tls: bool, address: tuple[str, int], via: ServerSpec | None, on_idle: Callable[["Connection"], None]
    ) -> None:
        context = Context(OWNER, ctx.options)
        self.server = context.server = Server(address=address, via=via)
        stack = _upstream_proxy.HttpUpstreamProxy.make(context, tls) if via else tunnel.LayerStack()
        if tls:
            self.server.sni = address[0]
            self.server.alpn_offers = (b"http/1.1", b"h2") if ctx.options.http2 else (b"http/1.1",)
            stack /= ServerTLSLayer(context)
        self._http = _Http(context)
        self._top = (stack / self._http)[0]
        self._layers, self._on_idle = context.layers, on_idle
        self._socket: Server = self.server  # Or the upstream proxy.
        self._transport: asyncio.Transport | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._queue: list[events.Event] = []
        self._waiting: tuple[http.Request, bytes] | None = None
        # Set once the connection is established, unless it goes through an upstream proxy.
        self._direct: BatchingHttp1Client | BatchingHttp2Client | None = None
        self._tls: SSL.Connection | None = None
        self.listener: Listener | None = None
        self.requests = self._framing_bytes = 0
        self.has_answered = self.is_closed = False

    def send(self, request: http.Request, body: bytes, listener: Listener) -> None:
        self.listener, self.has_answered, self._waiting = listener, False, (request, body)
        self.requests, self._framing_bytes = self.requests + 1, 0
        if self._http.speaker:
            self._send_waiting()
        else:
            self._run(events.Start())

    def pause(self) -> None:
        if self._transport:
            self._transport.pause_reading()

    def resume(self) -> None:
        if self._transport:
            self._transport.resume_reading()

    def close(self, reason: str = "the connection was closed") -> None:
        listener, self.listener, self.is_closed = self.listener, None, True
        for task in self._tasks:
            task.cancel()
        if self._transport:
            self._transport.abort()
        if listener:
            listener.on_error(reason)

    def get_buffer(self, sizehint: int) -> memoryview:
        return _READ_BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(_READ_BUFFER[:nbytes])
        self._framing_bytes += nbytes
        if self._direct:
            self._read_directly(self._direct, data)
        else:
            self._run(events.DataReceived(self._socket, data))
        if self._framing_bytes > _MAX_FRAMING_BYTES:
            self.close(f"its HTTP headers or framing are larger than {_MAX_FRAMING_BYTES >> 20} MiB")

    def _read_directly(self, speaker: BatchingHttp1Client | BatchingHttp2Client, data: bytes) -> None:
        """A body's plain content skips the layers. They get all else, in order."""
        data, is_all = records.decrypt(self._tls, data) if self._tls else (data, True)
        if self.listener:
            content, length = speaker.take_content(data)
            data = data[length:]
            if content:
                self._framing_bytes = 0
                self.listener.on_data(content)
        if data:
            self._run(events.DataReceived(OWNER, data))  # Not the TLS layer's connection, so it hands this down.
        if not is_all:
            self._run(events.DataReceived(self._socket, b""))

    def connection_lost(self, exc: Exception | None) -> None:
        self._socket.state, self._socket.timestamp_end = ConnectionState.CLOSED, time.time()
        if not exc:  # A clean close may be how the body ends.
            self._run(events.ConnectionClosed(self._socket))
        self.close(_reason(exc) if exc else "the provider closed the connection")
        self._direct = self._tls = None
        for each in self._layers:  # Their cycles would hold OpenSSL's buffers until a full collection.
            vars(each).clear()

    def _send_waiting(self) -> None:
        if self._waiting and self.listener:
            (request, body), self._waiting = self._waiting, None
            self.listener.on_connected()
            number = self.requests
            self._run(
                layers.RequestHeaders(number, request, end_stream=False),
                layers.RequestData(number, body),
                layers.RequestEndOfMessage(number),
            )

    def _run(self, *news: events.Event) -> None:
        """The layers are not re-entrant, so an event that comes up while they run waits its turn."""
        queue, is_running = self._queue, bool(self._queue)
        queue += news
        if is_running:
            return
        outgoing: list[bytes] = []
        ended = False
        try:
            for event in queue:
                for command in () if self.is_closed else self._top.handle_event(event):
                    if type(command) is commands.SendData:
                        outgoing.append(command.data)
                    elif type(command) is layers.ReceiveHttp:
                        ended |= self._receive(command.event)
                    else:
                        self._obey(command)
        except Exception as error:
            self.close(f"its HTTP could not be read ({type(error).__name__})")
        queue.clear()
        if self.is_closed or not self._transport:
            return
        if any(outgoing):
            self._transport.writelines(filter(None, outgoing))
        if ended and isinstance(self._http.speaker, BatchingHttp2Client) and self._http.speaker.is_spent:
            self.close()
        elif ended and self._socket.state is ConnectionState.OPEN:
            self.resume()
            self._on_idle(self)

    def _receive(self, event: layers.HttpEvent) -> bool:
        listener = self.listener
        if isinstance(event, layers.ResponseProtocolError):
            self.close(_RAW_BYTES.sub("", event.message)[:200])
        elif not listener:
            pass
        elif isinstance(event, layers.ResponseData):
            self._framing_bytes = 0
            listener.on_data(event.data)
        elif isinstance(event, layers.ResponseHeaders):
            self.has_answered = True
            listener.on_head(event.response.status_code, list(event.response.headers.fields))
        elif isinstance(event, layers.ResponseEndOfMessage):
            self.listener = None
            listener.on_end()
            return True
        return False

    def _obey(self, command: commands.Command) -> None:
        if isinstance(command, commands.OpenConnection):
            self._start(self._open(command))
        elif isinstance(command, commands.StartHook):
            self._start(self._hook(command))
        elif isinstance(command, commands.RequestWakeup):
            self._start(self._wake(command))
        elif isinstance(command, commands.CloseConnection):
            self._socket.state = ConnectionState.CLOSED
            asyncio.get_running_loop().call_soon(self.close)  # The layers' own reason comes first.
        elif isinstance(command, layers.RegisterHttpConnection):
            if command.err:
                return self.close(command.err)
            if not self.server.via:
                self._direct = self._http.speaker
                self._tls = self._top.tls if isinstance(self._top, ServerTLSLayer) else None
            self._send_waiting()
        return None

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _open(self, command: commands.OpenConnection) -> None:
        peer = self._socket = command.connection
        assert peer.address
        peer.timestamp_start = time.time()
        await ctx.master.addons.handle_lifecycle(
            server_hooks.ServerConnectHook(server_hooks.ServerConnectionHookData(client=OWNER, server=peer))
        )
        if peer.error:
            is_loop = peer.error.startswith("Request destination unknown")
            return self.close(
                "its address is Crosswire's own; give one of them another port" if is_loop else peer.error
            )
        try:
            loop = asyncio.get_running_loop()
            transport, _ = await loop.create_connection(lambda: self, *peer.address, local_addr=peer.sockname)
        except (OSError, ValueError) as error:
            return self.close(f"{_reason(error)} ({peer.address[0]}:{peer.address[1]})")
        peer.state, peer.timestamp_tcp_setup = ConnectionState.OPEN, time.time()
        peer.peername, peer.sockname = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        return self._run(events.OpenConnectionCompleted(command, None))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        raw = transport.get_extra_info("socket")
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if idle_option := getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None):  # macOS.
            raw.setsockopt(socket.IPPROTO_TCP, idle_option, _PROBE_AFTER_SECONDS)

    async def _hook(self, hook: commands.StartHook) -> None:
        await ctx.master.addons.trigger_event(hook)
        self._run(events.HookCompleted(hook))

    async def _wake(self, command: commands.RequestWakeup) -> None:
        await asyncio.sleep(command.delay)
        self._run(events.Wakeup(command))


def _reason(error: Exception) -> str:
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number) if number and number > 0 else str(error)
