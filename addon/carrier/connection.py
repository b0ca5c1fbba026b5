"""One connection to a provider: mitmproxy's own layers for TLS, upstream proxies and HTTP, on a socket of ours.

mitmproxy ties a server connection to the client connection that caused it, allows five at a time, and remembers a
failure for good. These belong to a pool instead. Each carries one request at a time, so that pausing or cancelling
that request is pausing or closing the socket.
"""

import asyncio
import os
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

from crosswire.addon.carrier.chunks import BatchingHttp1Client, whole_chunks
from crosswire.addon.ports import Listener

# Stands for the proxy itself in the hooks of connections that no one client owns.
OWNER = Client(peername=("crosswire", 0), sockname=("crosswire", 0), state=ConnectionState.OPEN)

_READ_BUFFER = memoryview(bytearray(1 << 16))  # Shared: each read is copied out at once.


class _Http(layer.Layer):
    """Opens the connection, then speaks the HTTP version that was agreed."""

    speaker: BatchingHttp1Client | layers.Http2Client | None = None

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        server = self.context.server
        if not isinstance(event, events.Start):
            return
        error = yield commands.OpenConnection(server)
        if not error:
            self.speaker = (layers.Http2Client if server.alpn == b"h2" else BatchingHttp1Client)(self.context)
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
        self._on_idle = on_idle
        self._socket: Server = self.server  # Or the upstream proxy.
        self._transport: asyncio.Transport | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._queue: list[events.Event] = []
        self._waiting: tuple[http.Request, bytes] | None = None
        self._plain: BatchingHttp1Client | None = None
        self.listener: Listener | None = None
        self.requests = 0
        self.has_answered = self.is_closed = False

    def send(self, request: http.Request, body: bytes, listener: Listener) -> None:
        self.listener, self.has_answered, self._waiting = listener, False, (request, body)
        self.requests += 1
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
        if self._plain and self.listener and self._plain.is_between_chunks():
            content, length = whole_chunks(data)
            if length:
                self.listener.on_data(content)
                if length == nbytes:
                    return
                data = data[length:]
        self._run(events.DataReceived(self._socket, data))

    def connection_lost(self, exc: Exception | None) -> None:
        self._socket.state, self._socket.timestamp_end = ConnectionState.CLOSED, time.time()
        if not exc:  # A clean close may be how the body ends.
            self._run(events.ConnectionClosed(self._socket))
        self.close(_reason(exc) if exc else "the provider closed the connection")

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
        if outgoing:
            self._transport.writelines(filter(None, outgoing))
        if ended and self._socket.state is ConnectionState.OPEN:
            self.resume()
            self._on_idle(self)

    def _receive(self, event: layers.HttpEvent) -> bool:
        listener = self.listener
        if isinstance(event, layers.ResponseProtocolError):
            self.close(event.message.partition(": b'")[0][:200])  # The rest would be the provider's raw bytes.
        elif not listener:
            pass
        elif isinstance(event, layers.ResponseData):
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
            if self._top is self._http and isinstance(self._http.speaker, BatchingHttp1Client):
                self._plain = self._http.speaker
            self._send_waiting()
        return None

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _open(self, command: commands.OpenConnection) -> None:
        socket = self._socket = command.connection
        assert socket.address
        socket.timestamp_start = time.time()
        await ctx.master.addons.handle_lifecycle(
            server_hooks.ServerConnectHook(server_hooks.ServerConnectionHookData(client=OWNER, server=socket))
        )
        if socket.error:
            is_loop = socket.error.startswith("Request destination unknown")
            return self.close(
                "its address is Crosswire's own; give one of them another port" if is_loop else socket.error
            )
        try:
            loop = asyncio.get_running_loop()
            transport, _ = await loop.create_connection(lambda: self, *socket.address, local_addr=socket.sockname)
        except (OSError, ValueError) as error:
            return self.close(f"{_reason(error)} ({socket.address[0]}:{socket.address[1]})")
        socket.state, socket.timestamp_tcp_setup = ConnectionState.OPEN, time.time()
        socket.peername, socket.sockname = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        return self._run(events.OpenConnectionCompleted(command, None))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    async def _hook(self, hook: commands.StartHook) -> None:
        await ctx.master.addons.trigger_event(hook)
        self._run(events.HookCompleted(hook))

    async def _wake(self, command: commands.RequestWakeup) -> None:
        await asyncio.sleep(command.delay)
        self._run(events.Wakeup(command))


def _reason(error: Exception) -> str:
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number) if number and number > 0 else str(error)
