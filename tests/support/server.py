"""A loopback HTTP/1.1 server, in a thread, whose replies can misbehave at any byte."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import h11

STALL, CUT, RESET = "stall", "cut", "reset"


@dataclass(frozen=True)
class Raw:
    """A reply, played step by step.

    bytes              one chunk of the body
    a number           a pause, in seconds
    a threading.Event  a pause until the test sets it
    STALL              silence until the peer leaves
    CUT, RESET         the connection ends in mid-reply, by FIN or by RST

    The headers leave with the first chunk: `[STALL]` sends nothing, and `[b"", STALL]` the headers alone.
    `steps` may be a generator, which is read no faster than the peer reads.
    """

    steps: Iterable[bytes | float | threading.Event | str] = ()
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})

    @classmethod
    def json(cls, body, status=200, headers=()):
        content = json.dumps(body).encode()
        return cls(
            [content],
            status,
            {"content-type": "application/json", "content-length": str(len(content)), **dict(headers)},
        )


@dataclass(eq=False)
class Connection:
    http_version: str
    is_resumed: bool = False  # It took up an earlier TLS session.
    closed: threading.Event = field(default_factory=threading.Event)


@dataclass(eq=False)
class HttpRequest:
    method: str
    path: str  # With its query.
    headers: dict[str, str]  # Names in lower case.
    connection: Connection
    content: bytearray = field(default_factory=bytearray, repr=False)
    abandoned: threading.Event = field(default_factory=threading.Event)  # The peer left before the reply's end.


class Server:
    """Answers each request with `respond(request) -> Raw`. `tls` is an `Authority`.

    With `http2` it prefers h2 in the handshake, as vendors do, and fails a client that takes it up.
    """

    def __init__(self, respond, *, tls=None, http2=False, port=0):
        self.connections = []
        self._respond = respond
        self._context = tls and tls.server_context("http/1.1")
        if http2:
            self._context.set_alpn_protocols(["h2", "http/1.1"])
        self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port = self._socket.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _run(self):
        asyncio.run(self._listen(), loop_factory=lambda: self._loop)

    async def _listen(self):
        listener = await asyncio.start_server(self._serve, sock=self._socket, ssl=self._context, backlog=1024)
        await self._stopping.wait()
        listener.close()

    async def _serve(self, reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        secure = writer.get_extra_info("ssl_object")
        connection = Connection("HTTP/1.1")
        if secure:
            connection.is_resumed = secure.session_reused
            if secure.selected_alpn_protocol() == "h2":
                connection.http_version = "HTTP/2"
        peer = _Peer(writer, self._respond, connection)
        self.connections.append(peer.connection)
        try:
            with contextlib.suppress(OSError, h11.RemoteProtocolError, asyncio.CancelledError):
                while data := await reader.read(1 << 18):
                    peer.receive(data)
        finally:
            if peer.reply:
                peer.reply.cancel()
            writer.transport.abort()
            peer.connection.closed.set()


class _Peer:
    """One connection. Replies run as tasks, so that reading goes on and a peer that leaves is noticed."""

    def __init__(self, writer, respond, connection):
        self.writer = writer
        self.respond = respond
        self.connection = connection
        self.http = h11.Connection(h11.SERVER)
        self.request = None
        self.reply = None

    def receive(self, data):
        self.http.receive_data(data)
        while (event := self.http.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Request):
                headers = {name.decode(): value.decode() for name, value in event.headers}
                self.request = HttpRequest(event.method.decode(), event.target.decode(), headers, self.connection)
            elif isinstance(event, h11.Data):
                self.request.content += event.data
            else:
                self.reply = asyncio.create_task(self._play(self.request))

    def send_headers(self, status, headers):
        self.writer.write(self.http.send(h11.Response(status_code=status, headers=headers)))

    async def send_data(self, data):
        if data:  # An empty chunk would end the body.
            self.writer.write(self.http.send(h11.Data(data)))
        await self.writer.drain()

    def send_end(self):
        self.writer.write(self.http.send(h11.EndOfMessage()))
        if self.http.our_state is h11.MUST_CLOSE:
            self.writer.close()
        else:
            self.http.start_next_cycle()

    async def _play(self, request):
        try:
            raw = self.respond(request)
            headers = list(raw.headers.items())
            for step in raw.steps:
                if step in (CUT, RESET):
                    return self._hang_up(step)
                if not isinstance(step, bytes):
                    await _pause(step)
                    continue
                if headers is not None:
                    self.send_headers(raw.status, headers)
                    headers = None
                await self.send_data(step)
            if headers is not None:
                self.send_headers(raw.status, headers)
            self.send_end()
        except (asyncio.CancelledError, OSError):
            request.abandoned.set()

    def _hang_up(self, how):
        if how == CUT:
            self.writer.close()
        else:
            self.writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            self.writer.transport.abort()


async def _pause(step):
    if isinstance(step, threading.Event):
        while not step.is_set():
            await asyncio.sleep(0.005)
    else:
        await asyncio.sleep(float("inf") if step == STALL else step)
