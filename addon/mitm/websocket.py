"""A WebSocket at a path that generates replies: its handshake, its messages, and the order in which its turns run.

`websocket_turn.py` serves each turn.
"""

import asyncio
from base64 import b64encode
from dataclasses import replace
from hashlib import sha1

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http as layers
from wsproto.connection import Connection as Frames
from wsproto.connection import ConnectionState, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Ping, TextMessage
from wsproto.frame_protocol import CloseReason

from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.gateway.socket_memory import SocketMemory
from crosswire.addon.ingress import body
from crosswire.addon.ingress.budget import Budget, Share
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.mitm.websocket_turn import Connection, Turns
from crosswire.protocol import Json
from crosswire.translation import Failure
from crosswire.translation.socket_turns import SocketHistory, SocketTurn

__all__ = ["Connection", "WebSocket", "handshake"]

# These three are OpenAI's own limits, which its clients are made for.
LIFETIME_SECONDS = 3600.0
MAX_LANES = 32
MAX_TURNS_AT_ONCE = 16

_BYTES_PER_MESSAGE = 4096  # What a turn that is waiting holds beside its text.
_HANDSHAKE_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # From RFC 6455.


def handshake(request: Incoming) -> Answer:
    """Compression is declined: the client is usually on this machine."""
    key = request.named.get(b"sec-websocket-key")
    if request.method != "GET" or not key or request.named.get(b"sec-websocket-version") != b"13":
        raise Failure(400, "A WebSocket begins with a GET that has Sec-WebSocket-Key and Sec-WebSocket-Version: 13.")
    accept = b64encode(sha1(key + _HANDSHAKE_GUID, usedforsecurity=False).digest())
    headers = [(b"upgrade", b"websocket"), (b"connection", b"Upgrade"), (b"sec-websocket-accept", accept)]
    return Answer(101, headers=headers)


class WebSocket:
    def __init__(self, connection: Connection, gateway: Gateway, budget: Budget, memory: SocketMemory) -> None:
        self._connection = connection
        self._gateway = gateway
        self._budget = budget
        self._memory = memory
        self._turns = Turns(connection, gateway)
        self._id = connection.flow.client_conn.id
        self._frames = Frames(ConnectionType.SERVER)
        self._message = bytearray()  # The one that is arriving.
        self._share = Share(budget)
        self._lanes: dict[str | None, asyncio.Lock] = {}
        self._turns_at_once = asyncio.Semaphore(MAX_TURNS_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_expired = False
        gateway.track(self._id, asyncio.create_task(self._close_when_expired()))

    def handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if not isinstance(event, layers.RequestData):
            yield commands.CloseConnection(self._connection.flow.client_conn)
        elif self._is_open:
            self._frames.receive_data(event.data)
            self._read_frames()

    @property
    def _is_open(self) -> bool:
        return self._frames.state is ConnectionState.OPEN

    async def _close_when_expired(self) -> None:
        """Also frees the connection's memory, since it is cancelled when the client goes away."""
        try:
            with self._connection.handler.timeout_watchdog.disarm():
                await asyncio.sleep(LIFETIME_SECONDS)
                self._has_expired = True
                if self._tasks:
                    await asyncio.wait(self._tasks)
            self._turns.send_error(_expired(), None)
            self._close(CloseReason.NORMAL_CLOSURE)
        finally:
            self._share.release()
            for lane in self._lanes:
                self._memory.forget((self._id, lane))

    def _read_frames(self) -> None:
        for event in self._frames.events():
            if isinstance(event, TextMessage | BytesMessage):
                self._add_to_message(event)
            elif isinstance(event, Ping):
                self._connection.socket.send(self._frames.send(event.response()))
            elif isinstance(event, CloseConnection):  # Also wsproto's word for a frame that breaks the protocol.
                self._close(event.code)
            if not self._is_open:
                return

    def _close(self, code: int) -> None:
        if self._frames.state in (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING):
            self._connection.socket.send(self._frames.send(CloseConnection(code)))
        self._message.clear()
        self._connection.socket.close()

    def _add_to_message(self, piece: TextMessage | BytesMessage) -> None:
        data = piece.data
        if isinstance(data, str):
            data = data.encode()
        if len(self._message) + len(data) > body.MAX_REQUEST_BYTES:
            self._turns.send_error(body.too_large(), None)
            self._close(CloseReason.MESSAGE_TOO_BIG)
            return
        size = len(data)
        if piece.message_finished:
            size += _BYTES_PER_MESSAGE
        try:
            self._share.take(size)
        except Failure as overloaded:
            self._turns.send_error(overloaded, None)
            self._close(CloseReason.TRY_AGAIN_LATER)
            return
        self._message += data
        if piece.message_finished:
            self._take_message()

    def _take_message(self) -> None:
        text = bytes(self._message)
        share = self._share
        self._message = bytearray()
        self._share = Share(self._budget)
        message: Json = {}
        try:
            message = body.parse(replace(self._turns.handshake, headers=[], body=text, share=share))
            turn = self._turns.mode.read_turn(message)
            self._open_lane(turn.lane)
        except Failure as failure:
            share.release()
            self._turns.send_error(failure, self._turns.mode.lane_of(message))
            return
        task = asyncio.create_task(self._run(turn, share))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: share.release())
        self._gateway.track(self._id, task)

    def _open_lane(self, lane: str | None) -> None:
        if self._has_expired:
            raise _expired()
        if lane in self._lanes:
            return
        if lane and len(self._lanes.keys() - {None}) >= MAX_LANES:
            message = f"A connection may use {MAX_LANES} values of stream_id."
            raise Failure(400, message, "websocket_stream_limit_reached", "stream_id")
        self._lanes[lane] = asyncio.Lock()

    async def _run(self, turn: SocketTurn, share: Share) -> None:
        lane = (self._id, turn.lane)

        def remember() -> None:
            self._memory.forget(lane)
            if turn.history:
                self._memory.put(lane, turn.history)

        async with self._lanes[turn.lane], self._turns_at_once:
            earlier = self._find_history(turn.previous_id)
            await self._turns.serve(turn, earlier, share, on_success=remember)
            # The client can no longer be sure of what we hold, so it must send its whole history again.
            if not turn.has_succeeded and earlier and earlier is self._memory.get(lane):
                self._memory.forget(lane)

    def _find_history(self, reply_id: str | None) -> SocketHistory | None:
        """An id that is not found here may yet be in the store."""
        for lane in self._lanes:
            history = self._memory.get((self._id, lane))
            if history and history.reply_id == reply_id:
                return history
        return None


def _expired() -> Failure:
    message = f"A WebSocket lasts {LIFETIME_SECONDS / 60:g} minutes. Open a new one."
    return Failure(400, message, "websocket_connection_limit_reached")
