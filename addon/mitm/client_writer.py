"""The way to a client. Once a reply is ours, its bytes go from the HTTP layer through TLS to the socket directly."""

import asyncio
import time
from typing import cast

from mitmproxy import http
from mitmproxy.net.http import status_codes
from mitmproxy.proxy import commands, layer
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.layers.tls import ClientTLSLayer
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler

from crosswire.addon import web
from crosswire.addon.config import Config
from crosswire.addon.ingress.request import Answer
from crosswire.addon.mitm import frames, records
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header

_MAX_BACKLOG_BYTES = 256 << 10
STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


def make_response(status: int, fields: list[Header], body: bytes | None) -> http.Response:
    reason = status_codes.RESPONSES.get(status, "").encode()
    return http.Response(b"HTTP/1.1", status, reason, http.Headers(fields), body, None, time.time(), None)


def response_for(answer: Answer) -> http.Response:
    fields = [(b"content-type", answer.content_type), (b"content-length", b"%d" % len(answer.body)), *answer.headers]
    return make_response(answer.status, fields, answer.body)


class ClientWriter:
    """Fires the hooks that mitmproxy would, so that other addons and mitmweb see an ordinary flow."""

    def __init__(
        self, stream: layers.HttpStream, server: layer.Layer, handler: ProxyConnectionHandler, config: Config
    ) -> None:
        self._flow, self._stream_id, self._server = stream.flow, stream.stream_id, server
        self._handler, self._config = handler, config
        self._http2 = server if isinstance(server, layers.Http2Server) else None
        self._tls = [each.tls for each in reversed(stream.context.layers) if isinstance(each, ClientTLSLayer)]
        self._transport = cast(asyncio.StreamWriter, handler.transports[stream.context.client].writer).transport
        self._task = asyncio.current_task()
        self._chunked = False
        self._head = b""  # Goes out with the first data.
        self._shown: list[bytes] | None = [] if web.keeps_flows() else None
        self.is_complete = False

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None:
        flow = self._flow
        flow.response = response_for(answer)
        await self._handler.handle_hook(layers.HttpResponseHeadersHook(flow))
        await self._conclude(transcript)
        if not flow.error:  # Or the user killed it.
            body = b"" if flow.request.data.method == b"HEAD" else flow.response.raw_content
            head = self._framed(layers.ResponseHeaders(self._stream_id, flow.response, end_stream=not body))
            self._send(head + self._framed(layers.ResponseData(self._stream_id, body)) if body else head)

    async def begin(self, headers: list[Header]) -> None:
        flow = self._flow
        self._chunked = flow.request.data.http_version == b"HTTP/1.1"
        framing = [(b"transfer-encoding", b"chunked")] if self._chunked else []
        flow.response = make_response(200, STREAM_HEADERS + framing + headers, None)
        flow.response.stream = True
        await self._handler.handle_hook(layers.HttpResponseHeadersHook(flow))
        self._head = self._framed(layers.ResponseHeaders(self._stream_id, flow.response))

    def write(self, data: bytes) -> bool:
        if self._shown is not None:
            self._shown.append(data)
            if self._flow.error and self._task and not self._task.cancelling():
                self._task.cancel()  # The user aborted the flow in mitmweb.
        if data and self._chunked:
            data = b"%x\r\n%b\r\n" % (len(data), data)
        elif data:
            frame = frames.data_frame(self._http2, self._stream_id, data) if self._http2 else None
            data = frame or self._framed(layers.ResponseData(self._stream_id, data))
        if self._head:
            data, self._head = self._head + data, b""
        self._send(data)
        return self.is_keeping_up()

    def is_keeping_up(self) -> bool:
        backlog = self._transport.get_write_buffer_size()
        if self._http2 and (waiting := self._http2.h2_conn.stream_buffers.get(self._stream_id)):
            backlog += sum(len(each.data) for each in waiting)
        return backlog < _MAX_BACKLOG_BYTES

    async def end(self, transcript: Transcript) -> None:
        await self._conclude(transcript)

    async def left(self, transcript: Transcript) -> None:
        await self._record(transcript)

    async def _conclude(self, transcript: Transcript | None) -> None:
        assert self._flow.response
        self._flow.response.timestamp_end = time.time()
        self.is_complete = True
        if transcript:
            await self._record(transcript)
        await self._handler.handle_hook(layers.HttpResponseHook(self._flow))

    async def _record(self, transcript: Transcript) -> None:
        if self._shown is not None:
            if self._shown and self._flow.response:
                self._flow.response.data.content = b"".join(self._shown)
            await web.annotate(self._flow, transcript, self._config)

    def _framed(self, event: layers.HttpEvent) -> bytes:
        sent = self._server.handle_event(event)
        return b"".join([command.data for command in sent if type(command) is commands.SendData])

    def _send(self, data: bytes) -> None:
        if data and not self._transport.is_closing():
            for tls in self._tls:
                data = records.encrypt(tls, data)
            self._transport.write(data)


class Collector:
    """For a flow that is replayed from mitmweb: it has no client, so the reply only goes into the flow."""

    def __init__(self, flow: http.HTTPFlow, config: Config) -> None:
        self._flow, self._config = flow, config
        self._headers: list[Header] = []
        self._pieces: list[bytes] = []

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None:
        self._flow.response = response_for(answer)
        if transcript:
            await web.annotate(self._flow, transcript, self._config)

    async def begin(self, headers: list[Header]) -> None:
        self._headers = headers

    def write(self, data: bytes) -> bool:
        self._pieces.append(data)
        return True

    def is_keeping_up(self) -> bool:
        return True

    async def end(self, transcript: Transcript) -> None:
        await self.answer(Answer(200, b"".join(self._pieces), self._headers, STREAM_HEADERS[0][1]), transcript)

    async def left(self, transcript: Transcript) -> None: ...
