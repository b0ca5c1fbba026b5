"""A loopback HTTP/1.1 or HTTP/2 server, in a thread, whose replies can misbehave at any byte."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
import h2.exceptions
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
    """Answers each request with `respond(request) -> Raw`. `tls` is an `Authority`; `http2` offers h2 too."""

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
        peer_class = _Http2Peer if secure and secure.selected_alpn_protocol() == "h2" else _Http1Peer
        peer = peer_class(writer, self._respond)
        peer.connection.is_resumed = bool(secure and secure.session_reused)
        self.connections.append(peer.connection)
        try:
            with contextlib.suppress(
                OSError, h11.RemoteProtocolError, h2.exceptions.ProtocolError, asyncio.CancelledError
            ):
                while data := await reader.read(1 << 18):
                    peer.receive(data)
        finally:
            for task in peer.replies.values():
                task.cancel()
            writer.transport.abort()
            peer.connection.closed.set()


class _Peer:
    """One connection. Replies run as tasks, so that reading goes on and a peer that leaves is noticed."""

    def __init__(self, writer, respond, http_version):
        self.writer = writer
        self.respond = respond
        self.connection = Connection(http_version)
        self.requests = {}
        self.replies = {}

    def begin(self, stream, method, path, headers):
        self.requests[stream] = HttpRequest(method, path, headers, self.connection)

    def reply(self, stream):
        self.replies[stream] = asyncio.create_task(self._play(stream, self.requests.pop(stream)))

    async def _play(self, stream, request):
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
                    self.send_headers(stream, raw.status, headers)
                    headers = None
                await self.send_data(stream, step)
            if headers is not None:
                self.send_headers(stream, raw.status, headers)
            self.send_end(stream)
        except (asyncio.CancelledError, OSError, h2.exceptions.ProtocolError):
            request.abandoned.set()
        finally:
            del self.replies[stream]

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


class _Http1Peer(_Peer):
    def __init__(self, writer, respond):
        super().__init__(writer, respond, "HTTP/1.1")
        self.http = h11.Connection(h11.SERVER)

    def receive(self, data):
        self.http.receive_data(data)
        while (event := self.http.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            if isinstance(event, h11.Request):
                headers = {name.decode(): value.decode() for name, value in event.headers}
                self.begin(0, event.method.decode(), event.target.decode(), headers)
            elif isinstance(event, h11.Data):
                self.requests[0].content += event.data
            else:
                self.reply(0)

    def send_headers(self, _, status, headers):
        self.writer.write(self.http.send(h11.Response(status_code=status, headers=headers)))

    async def send_data(self, _, data):
        if data:  # An empty chunk would end the body.
            self.writer.write(self.http.send(h11.Data(data)))
        await self.writer.drain()

    def send_end(self, _):
        self.writer.write(self.http.send(h11.EndOfMessage()))
        if self.http.our_state is h11.MUST_CLOSE:
            self.writer.close()
        else:
            self.http.start_next_cycle()


class _Http2Peer(_Peer):
    def __init__(self, writer, respond):
        super().__init__(writer, respond, "HTTP/2")
        self.http = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False, header_encoding="utf-8"))
        self.heard = asyncio.Event()
        self.http.initiate_connection()
        self._flush()

    def receive(self, data):
        for event in self.http.receive_data(data):
            if isinstance(event, h2.events.RequestReceived):
                headers = dict(event.headers)
                self.begin(event.stream_id, headers[":method"], headers[":path"], headers)
            elif isinstance(event, h2.events.DataReceived):
                self.requests[event.stream_id].content += event.data
                self.http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded):
                self.reply(event.stream_id)
            elif isinstance(event, h2.events.StreamReset) and event.stream_id in self.replies:
                self.replies[event.stream_id].cancel()
        self.heard.set()
        self._flush()

    def send_headers(self, stream, status, headers):
        self.http.send_headers(stream, [(":status", str(status)), *headers])
        self._flush()

    async def send_data(self, stream, data):
        rest = memoryview(data)
        while rest:
            if (room := min(self.http.local_flow_control_window(stream), self.http.max_outbound_frame_size)) > 0:
                self.http.send_data(stream, bytes(rest[:room]))
                rest = rest[room:]
                self._flush()
                await self.writer.drain()
            else:
                self.heard.clear()
                await self.heard.wait()

    def send_end(self, stream):
        self.http.end_stream(stream)
        self._flush()

    def _flush(self):
        self.writer.write(self.http.data_to_send())
