"""One request's way through mitmproxy: it is admitted by its head, and then served, passed on or refused.

A hook cannot send a keep-alive, try a second provider or end a broken stream cleanly. So a served request leaves the
layers after its `request` hook, lives as a task, and comes back only to end its stream.

The public methods override those of mitmproxy's `HttpStream`, and stand in the order in which it calls them.
"""

import asyncio
import gc
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import cast

from mitmproxy import ctx, flow, http
from mitmproxy.proxy import commands, events, tunnel
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import TCPLayer
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.gateway.faults import CLIENT_LEFT, as_failure
from crosswire.addon.gateway.socket_memory import SocketMemory
from crosswire.addon.ingress import admission, destinations
from crosswire.addon.ingress.admission import Verdict
from crosswire.addon.ingress.budget import Budget, Share
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.mitm import body_limits, messages, streaming, websocket
from crosswire.addon.mitm.client_socket import ClientSocket
from crosswire.addon.mitm.client_writer import RESPONSE_TOO_LARGE, ClientWriter, exceeds_body_size_limit
from crosswire.addon.mitm.dialling import CrosswireDestinationHook, RequestedHost
from crosswire.addon.mitm.head import RealHead, is_local
from crosswire.addon.mitm.http2 import Http2Server
from crosswire.addon.telemetry.transcript import FLOW_KEY
from crosswire.translation import Failure

_LARGE_BODY_BYTES = 1 << 20
_CLOSING_STATUSES = (401, 403, 407, 413)

type Steps = CommandGenerator[None]
# What a task does outside the layers. It returns the steps that the stream takes when it is back.
type Work = Callable[[ClientWriter], Awaitable[Callable[[], Steps]]]


@dataclass
class Traffic:
    """What the streams of all clients share."""

    gateway: Gateway
    budget: Budget = field(default_factory=Budget)
    socket_memory: SocketMemory = field(default_factory=SocketMemory)
    streams: defaultdict[str, set["GatewayStream"]] = field(default_factory=lambda: defaultdict(set))
    is_draining: bool = False  # The process has been told to stop.

    def is_busy(self) -> bool:
        return any(self.streams.values()) or self.gateway.services.metrics.in_flight > 0

    def forget(self, client_id: str) -> None:
        """The client's connection is gone."""
        self.gateway.forget(client_id)
        for stream in self.streams.pop(client_id, ()):
            stream.release_later()


@dataclass
class Resume(events.Event):
    """Brings a stream's task back into the layers."""

    stream: "GatewayStream"
    steps: Callable[[], Steps]


class GatewayStream(layers.HttpStream):
    head: RealHead

    def __init__(self, context: Context, stream_id: int, parent: layers.HttpLayer, traffic: Traffic) -> None:
        self.tunnel: GatewayStream | None = None  # The CONNECT that this request came through.
        for layer in context.layers:
            if isinstance(layer, GatewayStream):
                self.tunnel = layer
        super().__init__(context, stream_id)
        self.parent = parent
        self._server = parent.connections[context.client]
        self._traffic = traffic
        self._gateway = traffic.gateway
        self._share = Share(traffic.budget)
        self._verdict: Verdict | None = None  # Until there is one, nothing goes anywhere.
        self._task: asyncio.Task[None] | None = None
        self._websocket: websocket.WebSocket | None = None

    def _handle_event(self, event: events.Event) -> Steps:
        if type(event) is Resume:
            return event.steps()
        if self._websocket:
            return self._websocket.handle_event(event)
        if self._task and isinstance(event, layers.RequestProtocolError):
            if self.flow.live and not self._task.cancelling():
                self._task.cancel()
            return self.state_errored(event)
        if type(event) is events.ConnectionClosed:
            return self.state_errored(event)  # The server of a tunnel that was refused once it had been dialled.
        return cast(Steps, super()._handle_event(event))

    def state_wait_for_request_headers(self, event: layers.RequestHeaders) -> Steps:
        tunnel_head = None
        if self.tunnel:
            tunnel_head = self.tunnel.head
        self.head = RealHead(event.request, self.context, self.mode, tunnel_head)
        # mitmproxy uses this flow in place of a new one, so the credentials are gone before any hook sees it.
        event.replay_flow = http.HTTPFlow(self.context.client, self.context.server)
        self.head.hide_credentials(event.replay_flow, event.request)
        if event.request.method != "CONNECT":
            self._traffic.streams[self.context.client.id].add(self)

        yield from super().state_wait_for_request_headers(event)
        if self.client_state == self.state_consume_request_body and isinstance(self._verdict, Answer):
            self._refuse(self._verdict)

    def check_killed(self, emit_error_hook: bool) -> CommandGenerator[bool]:
        """First called right after the request's first hook, which is the moment to admit it."""
        if self._verdict is None:
            self._admit()
        is_killed = yield from super().check_killed(emit_error_hook)
        if is_killed:
            self.release_later()
        return is_killed

    def check_body_size(self, request: bool) -> CommandGenerator[bool]:
        """Called before a body and after each piece of it. True if the flow has been ended for its size."""
        is_served_upload = request and self._verdict == "serve"
        try:
            if is_served_upload and not exceeds_body_size_limit(len(self.request_body_buf)):
                body_limits.limit_served_upload(self, self._share)  # Never streamed, even by `stream_large_bodies`.
                return False
            if (yield from super().check_body_size(request)):
                self.release_later()
                return True
            if self._verdict == "pass" and request:
                yield from body_limits.limit_passed_upload(self, self._share)
            elif self._verdict == "pass":
                yield from body_limits.limit_passed_download(self)
        except Failure as failure:
            self._refuse(self._error_answer(failure))
        return False

    def handle_connect_finish(self) -> Steps:
        if self._verdict == "pass" and not self.flow.response:
            yield from self._open_untouched_tunnel()
        yield from super().handle_connect_finish()  # type: ignore[no-untyped-call]

    def make_server_connection(self) -> CommandGenerator[bool]:
        """False tells mitmproxy not to send the request on."""
        if not (yield from self._may_reach_destination()):
            self._refuse(self._error_answer(destinations.forbidden()))
        elif self._verdict == "pass":
            return (yield from super().make_server_connection())
        elif isinstance(self._server, Http2Server) and self._server.is_closed(self.stream_id):
            # mitmproxy does not report a reset that came in the same read as the request's end.
            self.flow.error = flow.Error(CLIENT_LEFT)
            self.flow.live = False
            yield layers.HttpErrorHook(self.flow)
            yield from self._abort()
        else:
            self._start(self._serve)
        return False

    def state_wait_for_response_headers(self, event: layers.ResponseHeaders) -> Steps:
        """Only a request that was passed on gets here."""
        response = event.response
        self.flow.response = response
        # A decrypted host's reply may hold a login's tokens, and what is streamed is not kept in the flow.
        is_decrypted = self._gateway.services.config.decrypts(self.flow.request.host, self.flow.request.port)
        if response.status_code != 101 and (is_decrypted or streaming.is_live(response)):
            response.stream = not streaming.may_be_modified(self.flow)
        return cast(Steps, super().state_wait_for_response_headers(event))

    def handle_protocol_error(self, event: layers.RequestProtocolError | layers.ResponseProtocolError) -> Steps:
        yield from super().handle_protocol_error(event)
        self.release_later()

    def flow_done(self) -> Steps:
        yield from super().flow_done()
        self.release_later()

    def release_later(self) -> None:
        """The request is over. Its memory is let go once the steps under way are done with the stream."""
        asyncio.get_running_loop().call_soon(self._release)

    def _incoming(self) -> Incoming:
        return self.head.incoming(self.flow.request, self._share)

    def _error_answer(self, failure: Failure) -> Answer:
        return self._gateway.refuse(self._incoming(), failure)

    def _admit(self) -> None:
        self.flow.metadata[FLOW_KEY] = {}
        request = self._incoming()
        self._verdict = self._gateway.admit(request)
        if self._traffic.is_draining and self._verdict == "serve" and request.path == "/healthz":
            self._verdict = Answer(503, b'{"status":"draining"}')
        if self._verdict != "pass":
            self.flow.request.stream = False
        if isinstance(self._verdict, Answer) and self.flow.request.method == "CONNECT":
            self._refuse_tunnel(self._verdict)

    def _may_reach_destination(self) -> CommandGenerator[bool]:
        if is_local(self.context.client):
            return True
        # Of the providers, only `original` leads to the address that the client named.
        may_go_to_original = self._gateway.services.config.uses_original and not self._incoming().is_own_address
        if self._verdict == "serve" and not may_go_to_original:
            return True
        destination = RequestedHost.of(self.flow)
        yield CrosswireDestinationHook(destination)
        return destination.is_allowed

    def _open_untouched_tunnel(self) -> Steps:
        if not (yield from self._may_reach_destination()):
            self._refuse_tunnel(self._error_answer(destinations.forbidden()))
            return
        untouched = TCPLayer(self.context, ignore=True)
        if self.mode is layers.HTTPMode.upstream:
            tunnels = [layer for layer in self.context.layers if isinstance(layer, tunnel.TunnelLayer)]
            tunnels[-1].child_layer = untouched  # Inside the CONNECT to the upstream proxy.
            return
        server = self.context.server
        if not server.connected:
            yield commands.OpenConnection(server)
        if server.error:
            self.flow.response = http.Response.make(502, f"Cannot connect: {server.error}", {"connection": "close"})
        else:
            self.child_layer = untouched

    def _refuse_tunnel(self, answer: Answer) -> None:
        self.flow.response = messages.response_for(answer)
        self.flow.response.headers["connection"] = "close"

    def _refuse(self, answer: Answer) -> None:
        """Answers without waiting for the body. What still comes of it is thrown away."""
        self.client_state = self.state_errored
        self.request_body_buf.clear()
        self._share.release()
        if answer.status in _CLOSING_STATUSES and not self.flow.request.is_http2:
            answer.headers.append((b"connection", b"close"))

        async def send_answer(writer: ClientWriter) -> Callable[[], Steps]:
            await writer.answer(answer)
            return self._end

        self._start(send_answer)

    async def _serve(self, writer: ClientWriter) -> Callable[[], Steps]:
        request = self._incoming()
        if admission.is_model_websocket(request):
            return await self._accept_websocket(request, writer)
        was_answered = await self._gateway.serve(request, writer)
        if was_answered:
            return self._end
        return self._pass_on

    async def _accept_websocket(self, request: Incoming, writer: ClientWriter) -> Callable[[], Steps]:
        try:
            answer = websocket.handshake(request)
        except Failure as failure:
            answer = self._error_answer(failure)
        await writer.answer(answer)
        if self.flow.response and self.flow.response.status_code == 101:
            return self._become_websocket
        return self._end

    def _become_websocket(self) -> Steps:
        handler = ctx.master.addons.get("proxyserver").connections[self.context.client.id]
        socket = ClientSocket(self, self._server, handler)
        connection = websocket.Connection(self.flow, self.head, socket, handler)
        traffic = self._traffic
        self._websocket = websocket.WebSocket(connection, traffic.gateway, traffic.budget, traffic.socket_memory)
        self.flow.live = False
        self.release_later()
        # From this on, mitmproxy hands over whatever the client sends.
        yield layers.SendHttp(layers.ResponseEndOfMessage(self.stream_id), self.context.client)

    def _start(self, work: Work) -> None:
        client_id = self.context.client.id
        handler = ctx.master.addons.get("proxyserver").connections[client_id]
        self._task = asyncio.create_task(self._run(work, handler))
        self._task.add_done_callback(self._on_task_done)
        self._gateway.track(client_id, self._task)

    async def _run(self, work: Work, handler: ProxyConnectionHandler) -> None:
        if self.context.client not in handler.transports:
            return
        socket = ClientSocket(self, self._server, handler)
        writer = ClientWriter(self.flow, socket, handler, self._gateway.services.config)
        if self._traffic.is_draining and not self.flow.request.is_http2:
            writer.closes_connection = True  # So that the client's next request goes to another replica.
        steps: Callable[[], Steps] = self._abort
        try:
            with handler.timeout_watchdog.disarm():  # The gateway has clocks of its own.
                steps = await work(writer)
        except asyncio.CancelledError:
            self.flow.error = self.flow.error or flow.Error(CLIENT_LEFT)
        except Exception as error:
            self.flow.error = flow.Error(as_failure(error).message)
        if self.flow.error:
            steps = self._abort
            self.flow.live = False
            if not writer.has_fired_response_hook:
                await handler.handle_hook(layers.HttpErrorHook(self.flow))
        self._task = None
        await handler.server_event(Resume(self, steps))
        if not self.context.client.connected:
            self.release_later()  # The layers of a closed connection may not have passed that on.

    def _end(self) -> Steps:
        self.server_state = self.state_done
        return self.flow_done()

    def _abort(self) -> Steps:
        assert self.flow.error
        self.client_state = self.state_errored
        self.server_state = self.state_errored
        code = layers.ErrorCode.KILL
        if self.flow.error.msg == RESPONSE_TOO_LARGE:
            code = layers.ErrorCode.RESPONSE_TOO_LARGE
        error = layers.ResponseProtocolError(self.stream_id, self.flow.error.msg, code)
        yield layers.SendHttp(error, self.context.client)
        yield layers.DropStream(self.stream_id)
        self.release_later()

    def _pass_on(self) -> Steps:
        self._verdict = "pass"
        self.request_body_buf += self.flow.request.raw_content or b""
        return cast(Steps, self.state_consume_request_body(layers.RequestEndOfMessage(self.stream_id)))

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        """For a task that never came back into the layers, such as one that was cancelled before it began."""
        if vars(self) and self._task is task:
            self._task = None
            self._release()

    def _release(self) -> None:
        if not vars(self):
            return  # It has been released before.
        if self._task:
            return  # The task still has the body. It ends in a release of its own.
        self._share.release()
        self._traffic.streams.get(self.context.client.id, set()).discard(self)
        if self._paused or self.child_layer or self._websocket:
            return  # It is waiting for a hook, or it carries a tunnel or a WebSocket.
        self.parent.streams.pop(self.stream_id, None)
        server = self._server
        if isinstance(server, Http2Server):
            server.forget_stream(self.stream_id)
        elif isinstance(server, layers.Http1Server) and self.flow.error and self.flow.request.raw_content:
            server.request = None
        had_large_body = _body_bytes(self.flow) > _LARGE_BODY_BYTES
        # A stream is in reference cycles, so it would hold its bodies until the garbage collector came by.
        vars(self).clear()
        if had_large_body:
            # mitmproxy's type checks leave an exception in a cycle, and its frames lead to the flow.
            gc.collect(generation=0)


def _body_bytes(finished: http.HTTPFlow) -> int:
    size = len(finished.request.data.content or b"")
    if finished.response:
        size += len(finished.response.data.content or b"")
    return size
