"""mitmproxy's HTTP layer, with streams that hand model requests to the gateway.

A hook cannot send a keep-alive, try a second provider or end a broken stream cleanly. So a served request leaves the
layers after its `request` hook, lives as a task, and comes back only to end the stream.
"""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, cast

from mitmproxy import ctx, flow, http
from mitmproxy.connection import Client
from mitmproxy.proxy import commands, events, layer, tunnel
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import TCPLayer
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.proxy.mode_specs import ReverseMode

from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.gateway.faults import as_failure
from crosswire.addon.ingress import access, credentials, endpoints
from crosswire.addon.ingress.admission import Verdict
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.mitm import frames
from crosswire.addon.mitm.client_writer import ClientWriter, response_for
from crosswire.addon.telemetry.transcript import FLOW_KEY
from crosswire.translation import Failure

_LEFT = "The client went away."

type _Steps = layer.CommandGenerator[None]


def is_local(client: Client) -> bool:
    return access.is_loopback(client.peername[0]) or client.peername[0] == client.sockname[0]


def adopt(next_layer: layer.NextLayer, gateway: Gateway) -> None:
    """Lets mitmproxy choose the layers as usual, and makes the HTTP one ours."""
    ctx.master.addons.get("nextlayer").next_layer(next_layer)
    chosen = next_layer.layer
    while isinstance(chosen, tunnel.TunnelLayer):
        chosen = chosen.child_layer
    if type(chosen) is layers.HttpLayer:
        chosen.__class__ = GatewayLayer
        assert isinstance(chosen, GatewayLayer)
        chosen.gateway = gateway


@dataclass
class _Resume(events.Event):
    """Brings a stream's task back into the layers."""

    stream: "GatewayStream"
    steps: Callable[[], _Steps]


class GatewayLayer(layers.HttpLayer):
    gateway: Gateway

    def make_stream(self, stream_id: int) -> _Steps:
        stream = self.streams[stream_id] = GatewayStream(self.context.fork(), stream_id, self)
        return self.event_to_child(stream, events.Start())

    def _handle_event(self, event: events.Event) -> _Steps:
        if type(event) is _Resume:
            stream = event.stream
            while stream.parent is not self and stream.tunnel:
                stream = stream.tunnel
            return self.event_to_child(stream, event)
        return cast(_Steps, super()._handle_event(event))

    def event_to_child(self, child: layer.Layer, event: events.Event) -> _Steps:
        if type(event) is layers.RequestHeaders and not isinstance(child, layers.HttpStream):
            stream = self.streams[event.stream_id]
            assert isinstance(stream, GatewayStream)
            event.request = event.request.copy()  # Passed on, it needs the credentials that its flow hides.
            event.request.headers.fields, event.request.data.path = tuple(stream.real_headers()), stream.real_target()
        return super().event_to_child(child, event)


class GatewayStream(layers.HttpStream):
    def __init__(self, context: Context, stream_id: int, parent: GatewayLayer) -> None:
        self.tunnel: GatewayStream | None = next(
            (each for each in reversed(context.layers) if isinstance(each, GatewayStream)), None
        )
        super().__init__(context, stream_id)
        self.parent = parent
        self._verdict: Verdict = Answer(500)  # Until it is admitted, nothing goes anywhere.
        self._task: asyncio.Task[None] | None = None
        self._is_origin_form = False
        self._named_host = ""  # Reverse mode overwrites the Host header.
        self._proxy_credentials: bytes = self.tunnel._proxy_credentials if self.tunnel else b""
        self._fields: tuple[tuple[bytes, bytes], ...] = ()
        self._target = b""

    def real_headers(self) -> list[tuple[bytes, bytes]]:
        return credentials.restore_headers(self.flow.request.headers.fields, self._fields)

    def real_target(self) -> bytes:
        shown: bytes = self.flow.request.data.path
        return self._target if shown == self._target or shown == credentials.hide_query(self._target) else shown

    def _incoming(self) -> Incoming:
        request, client = self.flow.request, self.context.client
        here, port = client.sockname[:2]
        reverse = isinstance(client.proxy_mode, ReverseMode)
        is_own = (
            reverse or self._is_origin_form or (request.port == port and access.names_this_machine(request.host, here))
        )
        host = self._named_host if reverse else request.host
        if self.mode is layers.HTTPMode.transparent and not (self.tunnel or reverse):
            host = client.sni or request.pretty_host  # Only the address is known otherwise.
        target = self.real_target().decode(errors="replace")
        return Incoming(
            request.method,
            request.scheme,
            host,
            request.port,
            target,
            self.real_headers(),
            is_own,
            is_local(client),
            here,
            self._proxy_credentials,
            request.data.content or b"",
        )

    def _handle_event(self, event: events.Event) -> _Steps:
        if type(event) is _Resume:
            return event.steps()
        if self._task and isinstance(event, layers.RequestProtocolError):
            if not self._task.cancelling():
                self._task.cancel()
            return self.state_errored(event)
        return cast(_Steps, super()._handle_event(event))

    def state_wait_for_request_headers(self, event: layers.RequestHeaders) -> _Steps:
        request = event.request
        self._is_origin_form = not request.data.host and self.mode is not layers.HTTPMode.transparent
        self._named_host = request.pretty_host if isinstance(self.context.client.proxy_mode, ReverseMode) else ""
        self._hide_credentials(request)
        yield from super().state_wait_for_request_headers(event)
        if self.client_state == self.state_consume_request_body and isinstance(self._verdict, Answer):
            self._refuse(self._verdict)

    def _hide_credentials(self, request: http.Request) -> None:
        self._fields, self._target = request.headers.fields, request.data.path
        shown = credentials.hide_headers(self._fields)
        if given := next((value for name, value in self._fields if name.lower() == b"proxy-authorization"), None):
            self._proxy_credentials = self._proxy_credentials or given
            shown = tuple(field for field in shown if field[0].lower() != b"proxy-authorization")
            if self.context.options.proxyauth:  # mitmproxy's own login takes the header from here.
                shown += ((b"proxy-authorization", given),)
        request.headers.fields, request.data.path = shown, credentials.hide_query(self._target)

    def check_killed(self, emit_error_hook: bool) -> layer.CommandGenerator[bool]:
        """First called right after the request's first hook: the moment to admit it."""
        if FLOW_KEY not in self.flow.metadata:
            self.flow.metadata[FLOW_KEY] = {}
            self._verdict = self.parent.gateway.admit(self._incoming())
            if self._verdict != "pass":
                self.flow.request.stream = False
            if isinstance(self._verdict, Answer) and self.flow.request.method == "CONNECT":
                self.flow.response = response_for(self._verdict)
                self.flow.response.headers["connection"] = "close"
        return super().check_killed(emit_error_hook)

    def check_body_size(self, request: bool) -> layer.CommandGenerator[bool]:
        if not request or self._verdict == "pass":
            return (yield from super().check_body_size(request))
        if len(self.request_body_buf) > endpoints.MAX_REQUEST_BYTES:
            self._refuse(self.parent.gateway.refuse(self._incoming(), Failure(413, endpoints.TOO_LARGE)))
        return False

    def handle_connect_finish(self) -> _Steps:
        if self._verdict == "pass" and not self.flow.response:
            untouched = TCPLayer(self.context, ignore=True)
            if self.mode is layers.HTTPMode.upstream:
                next(
                    each for each in reversed(self.context.layers) if isinstance(each, tunnel.TunnelLayer)
                ).child_layer = untouched
            elif not self.context.server.connected and (error := (yield commands.OpenConnection(self.context.server))):
                self.flow.response = http.Response.make(502, f"Cannot connect: {error}", {"connection": "close"})
            else:
                self.child_layer = untouched
        yield from super().handle_connect_finish()  # type: ignore[no-untyped-call]

    def state_wait_for_response_headers(self, event: layers.ResponseHeaders) -> _Steps:
        event.response.stream = event.response.status_code != 101  # Not ours to hold back, nor to keep.
        return cast(_Steps, super().state_wait_for_response_headers(event))

    def make_server_connection(self) -> layer.CommandGenerator[bool]:
        if self._verdict == "pass":
            return (yield from super().make_server_connection())
        server = self.parent.connections[self.context.client]
        if isinstance(server, layers.Http2Server) and server.is_closed(self.stream_id):
            # mitmproxy does not report a reset that came in the same read as the request's end.
            self.flow.error, self.flow.live = flow.Error(_LEFT), False
            yield layers.HttpErrorHook(self.flow)
            yield from self._abort()
        else:
            self._start(lambda writer: self.parent.gateway.serve(self._incoming(), writer))
        return False

    def _refuse(self, answer: Answer) -> None:
        """Answers without waiting for the body. What still comes of it is thrown away."""
        self.client_state = self.state_errored
        self.request_body_buf.clear()
        if answer.status in (401, 403, 407, 413) and not self.flow.request.is_http2:
            answer.headers.append((b"connection", b"close"))
        self._start(lambda writer: writer.answer(answer))

    def _start(self, work: Callable[[ClientWriter], Coroutine[Any, Any, bool | None]]) -> None:
        handler = ctx.master.addons.get("proxyserver").connections[self.context.client.id]
        self._task = asyncio.create_task(self._work(work, handler))
        self.parent.gateway.track(self.context.client.id, self._task)

    async def _work(
        self, work: Callable[[ClientWriter], Coroutine[Any, Any, bool | None]], handler: ProxyConnectionHandler
    ) -> None:
        if self.context.client not in handler.transports:
            return
        writer = ClientWriter(
            self, self.parent.connections[self.context.client], handler, self.parent.gateway.services.config
        )
        steps = self._end
        try:
            with handler.timeout_watchdog.disarm():  # The gateway has clocks of its own.
                if await work(writer) is False:
                    steps = self._pass_on
        except asyncio.CancelledError:
            self.flow.error = self.flow.error or flow.Error(_LEFT)
        except Exception as error:
            self.flow.error = flow.Error(as_failure(error).message)
        self._task = None
        if self.flow.error:
            steps, self.flow.live = self._abort, False
            if not writer.is_complete:
                await handler.handle_hook(layers.HttpErrorHook(self.flow))
        await handler.server_event(_Resume(self, steps))
        if self.stream_id not in self.parent.streams:
            self._release()

    def _release(self) -> None:
        if isinstance(server := self.parent.connections[self.context.client], layers.Http2Server):
            frames.forget_stream(server, self.stream_id)
        vars(self).clear()  # A stream is in reference cycles, and would hold the bodies until the collector came by.

    def _end(self) -> _Steps:
        self.server_state = self.state_done
        return self.flow_done()

    def _abort(self) -> _Steps:
        self.client_state = self.server_state = self.state_errored
        yield layers.SendHttp(
            layers.ResponseProtocolError(self.stream_id, "aborted", layers.ErrorCode.KILL), self.context.client
        )
        yield layers.DropStream(self.stream_id)

    def _pass_on(self) -> _Steps:
        self._verdict = "pass"
        self.request_body_buf += self.flow.request.raw_content or b""
        return cast(_Steps, self.state_consume_request_body(layers.RequestEndOfMessage(self.stream_id)))
