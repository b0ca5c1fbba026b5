"""One turn on a WebSocket, served as the POST that asks for the same.

It gets a flow of its own, so admission, failover, budgets, the log, other addons and mitmweb treat it as any request.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from mitmproxy import flow, http
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.gateway.faults import CLIENT_LEFT, as_failure
from crosswire.addon.ingress import endpoints
from crosswire.addon.ingress.budget import Budget, Share
from crosswire.addon.ingress.request import Answer
from crosswire.addon.mitm.client_socket import ClientSocket
from crosswire.addon.mitm.client_writer import ClientWriter
from crosswire.addon.mitm.head import RealHead
from crosswire.addon.telemetry.transcript import FLOW_KEY
from crosswire.protocol import Json, WireError, jsonio, sse
from crosswire.translation import Failure, new_context
from crosswire.translation.socket_turns import SocketHistory, SocketTurn

_HANDSHAKE_HEADERS = (b"connection", b"upgrade", b"sec-websocket-", b"content-")


@dataclass(frozen=True, slots=True)
class Connection:
    flow: http.HTTPFlow  # The handshake's.
    head: RealHead
    socket: ClientSocket
    handler: ProxyConnectionHandler


class Turns:
    def __init__(self, connection: Connection, gateway: Gateway) -> None:
        self._connection = connection
        self._gateway = gateway
        self.handshake = connection.head.incoming(connection.flow.request, Share(Budget()))
        self._wire = endpoints.wire_of(self.handshake)
        assert self._wire.socket_mode
        self.mode = self._wire.socket_mode

    def send_error(self, failure: Failure, lane: str | None) -> None:
        self._send_answer(self._gateway.refuse(self.handshake, failure), lane)

    def _send_answer(self, answer: Answer, lane: str | None) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in answer.headers}
        self._connection.socket.send(self.error_frame(answer.status, answer.body, headers, lane))

    def error_frame(self, status: int, body: bytes, headers: dict[str, str], lane: str | None) -> bytes:
        try:
            error_body: Json = jsonio.loads(body)
            return _text_frame(self.mode.error_message(status, error_body, headers, lane))
        except (WireError, LookupError, TypeError, ValueError):  # Another addon answered, in a form of its own.
            error_body = self._wire.write_error(Failure(status, body.decode(errors="replace")))
            return _text_frame(self.mode.error_message(status, error_body, headers, lane))

    async def serve(
        self, turn: SocketTurn, earlier: SocketHistory | None, share: Share, *, on_success: Callable[[], None]
    ) -> None:
        socket = _TurnSocket(turn, self, self._connection.socket, on_success)
        try:
            body = turn.request_body(earlier)
            if earlier:
                share.take(len(body))
            if turn.is_warm_up:
                self._warm_up(turn, socket)
            else:
                await self._serve_flow(self._new_flow(turn, body), socket, share, turn.lane)
        except Exception as error:
            self.send_error(as_failure(error), turn.lane)

    def _warm_up(self, turn: SocketTurn, socket: "_TurnSocket") -> None:
        verdict = self._gateway.admit(self.handshake)  # Its key may have been removed since.
        if isinstance(verdict, Answer):
            self._send_answer(verdict, turn.lane)
        else:
            socket.send(socket.frame_data(sse.frame(turn.warm_up_events(new_context()))))

    def _new_flow(self, turn: SocketTurn, body: bytes) -> http.HTTPFlow:
        handshake = self._connection.flow
        new = http.HTTPFlow(handshake.client_conn, handshake.server_conn, live=True)
        request = handshake.request.copy()
        self._connection.head.hide_credentials(new, request)
        headers = [field for field in request.headers.fields if not field[0].lower().startswith(_HANDSHAKE_HEADERS)]
        headers += [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        request.headers.fields = tuple(turn.request_headers(headers))
        request.method = "POST"
        request.data.content = body
        request.timestamp_start = new.timestamp_created
        request.timestamp_end = new.timestamp_created
        new.request = request
        new.metadata[FLOW_KEY] = {}
        return new

    async def _serve_flow(self, new: http.HTTPFlow, socket: "_TurnSocket", share: Share, lane: str | None) -> None:
        handler = self._connection.handler
        writer = ClientWriter(new, socket, handler, self._gateway.services.config)
        try:
            await handler.handle_hook(layers.HttpRequestHeadersHook(new))
            await handler.handle_hook(layers.HttpRequestHook(new))
            if not new.error:
                await self._answer(new, writer, share)
        except asyncio.CancelledError:
            new.error = new.error or flow.Error(CLIENT_LEFT)
        finally:
            new.live = False
        if new.error:
            self.send_error(Failure(400, f"The proxy ended this request: {new.error.msg}"), lane)
            if not writer.has_fired_response_hook:
                await handler.handle_hook(layers.HttpErrorHook(new))

    async def _answer(self, new: http.HTTPFlow, writer: ClientWriter, share: Share) -> None:
        if new.response:  # Another addon has answered.
            await writer.answer(Answer(new.response.status_code, new.response.content or b""))
            return
        request = self._connection.head.incoming(new.request, share)
        verdict = self._gateway.admit(request)
        if isinstance(verdict, Answer):
            await writer.answer(verdict)
        elif verdict == "pass" or not await self._gateway.serve(request, writer):
            await writer.answer(self._gateway.refuse(request, Failure(404, "Crosswire no longer serves this address.")))


class _TurnSocket:
    """The `ReplySocket` of one turn: a stream's events become messages, and so does an HTTP error."""

    def __init__(self, turn: SocketTurn, turns: Turns, socket: ClientSocket, on_success: Callable[[], None]) -> None:
        self._turn = turn
        self._turns = turns
        self._on_success = on_success
        self._parser = sse.Parser()
        self._error: http.Response | None = None
        self.send = socket.send
        self.is_keeping_up = socket.is_keeping_up

    def frame_head(self, response: http.Response, *, has_body: bool) -> bytes:
        if response.status_code != 200:
            self._error = response
        return b""

    def frame_data(self, data: bytes) -> bytes:
        if self._error:
            return self._error_frame(self._error, data)
        had_succeeded = self._turn.has_succeeded
        frames = []
        for frame in self._parser.feed(data):
            name, event_data = sse.event_of(frame)
            if event_data:
                frames.append(_text_frame(self._turn.message_for(name, event_data)))
        if self._turn.has_succeeded and not had_succeeded:
            self._on_success()  # Before the client hears of it, since it may go on at once in another lane.
        return b"".join(frames)

    def _error_frame(self, response: http.Response, body: bytes) -> bytes:
        if not body:
            return b""
        headers = {name: value for name, value in response.headers.items() if not name.startswith("content-")}
        return self._turns.error_frame(response.status_code, body, headers, self._turn.lane)


def _text_frame(text: bytes) -> bytes:
    """By RFC 6455. wsproto would decode and encode each token again."""
    if len(text) < 126:
        return b"\x81%c%b" % (len(text), text)
    if len(text) < 1 << 16:
        return b"\x81\x7e%b%b" % (len(text).to_bytes(2), text)
    return b"\x81\x7f%b%b" % (len(text).to_bytes(8), text)
