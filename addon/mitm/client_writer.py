"""Gives the gateway's reply to a client, and to other addons as the response of an ordinary flow.

They get the hooks that mitmproxy would fire, and can do what they can with any response: change it, kill it, filter it
through `response.stream`, or set that to False to have it whole before the client does.
"""

import asyncio
import logging
import time

from mitmproxy import http
from mitmproxy.flow import Error
from mitmproxy.proxy.layers import http as layers
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.utils import human

from crosswire.addon import web
from crosswire.addon.config import Config
from crosswire.addon.ingress.request import Answer
from crosswire.addon.mitm import messages, settings, streaming
from crosswire.addon.mitm.client_socket import ReplySocket
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header

RESPONSE_TOO_LARGE = "Response body exceeds mitmproxy's body_size_limit."

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]

logger = logging.getLogger(__name__)


def exceeds_body_size_limit(size: int) -> bool:
    limit = human.parse_size(settings.option("body_size_limit"))
    return limit is not None and size > limit


class ClientWriter:
    """The gateway's `Client` for one HTTP request. Once `flow.error` is set, nothing more is sent."""

    def __init__(
        self, flow: http.HTTPFlow, socket: ReplySocket, handler: ProxyConnectionHandler, config: Config
    ) -> None:
        self.has_fired_response_hook = False
        self.closes_connection = False
        self._flow = flow
        self._socket = socket
        self._handler = handler
        self._config = config
        self._task = asyncio.current_task()
        self._keeps_flows = web.keeps_flows()
        self._unsent_head = b""  # It goes out with the first data.
        self._is_watched = False  # Whether any addon sees the stream's data.
        self._kept: bytearray | None = None  # The stream so far, if the flow is to have it as its content.

    def follow(self, transcript: Transcript) -> None:
        if self._keeps_flows:
            web.follow(self._flow, transcript, self._config, self._cancel)

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None:
        flow = self._flow
        flow.response = messages.response_for(answer)
        if self.closes_connection and answer.status != 101:
            flow.response.headers["connection"] = "close"
        await self._handler.handle_hook(layers.HttpResponseHeadersHook(flow))
        if not flow.error and exceeds_body_size_limit(len(answer.body)):
            flow.error = Error(RESPONSE_TOO_LARGE)
        if callable(flow.response.stream) and not flow.error:
            self._start_body()
            self._write_watched(answer.body)
            await self._end_stream(transcript)
        else:
            await self._send_whole(transcript)

    async def begin(self, headers: list[Header]) -> None:
        flow = self._flow
        given = {name for name, _ in headers}
        fields = [header for header in _STREAM_HEADERS if header[0] not in given] + headers
        if flow.request.data.http_version == b"HTTP/1.1":
            fields.append((b"transfer-encoding", b"chunked"))
        if self.closes_connection:
            fields.append((b"connection", b"close"))
        flow.response = messages.make_response(200, fields, None)
        flow.response.stream = not streaming.may_be_modified(flow)
        if self._keeps_flows:
            self._kept = bytearray()
            web.show_stream(flow, self._kept)
        await self._handler.handle_hook(layers.HttpResponseHeadersHook(flow))
        if flow.error:
            raise asyncio.CancelledError  # An addon killed the flow, so the provider's request is cancelled too.
        self._start_body()

    def write(self, data: bytes) -> bool:
        if self._is_watched:
            self._write_watched(data)
            if self._flow.error:
                self._cancel()
        else:
            self._send(data)
        return self._socket.is_keeping_up()

    def is_keeping_up(self) -> bool:
        return self._socket.is_keeping_up()

    async def end(self, transcript: Transcript) -> None:
        if self._response.stream:
            await self._end_stream(transcript)
        else:
            await self._send_whole(transcript)

    async def left(self, transcript: Transcript) -> None:
        self._record(transcript)

    @property
    def _response(self) -> http.Response:
        assert self._flow.response
        return self._flow.response

    def _cancel(self) -> None:
        if self._task and not self._task.cancelling():
            self._task.cancel()

    def _start_body(self) -> None:
        response = self._response
        if response.stream:
            self._unsent_head = self._socket.frame_head(response, has_body=True)
        needs_content = not response.stream or settings.option("store_streamed_bodies") or self._keeps_flows
        if needs_content and self._kept is None:
            self._kept = bytearray()
        self._is_watched = self._kept is not None or callable(response.stream)

    def _send(self, data: bytes) -> None:
        self._socket.send(self._unsent_head + self._socket.frame_data(data))
        self._unsent_head = b""

    def _write_watched(self, data: bytes) -> None:
        if data:  # To a callback, no data means the end.
            data = self._through_callback(data)
        self._deliver(data)

    def _deliver(self, data: bytes) -> None:
        if self._flow.error:
            return
        if self._kept is not None:
            self._kept += data
        if self._response.stream:
            self._send(data)
        elif exceeds_body_size_limit(len(self._kept or b"")):
            self._flow.error = Error(RESPONSE_TOO_LARGE)

    def _through_callback(self, data: bytes) -> bytes:
        callback = self._response.stream
        if not callable(callback) or self._flow.error:
            return data
        try:
            result = callback(data)
            if isinstance(result, bytes):
                return result
            return b"".join(result)
        except Exception:
            logger.exception("An addon's `response.stream` callback failed.")
            self._flow.error = Error("An addon's `response.stream` callback failed.")
            return b""

    async def _end_stream(self, transcript: Transcript | None) -> None:
        self._deliver(self._through_callback(b""))
        await self._conclude(transcript)

    async def _send_whole(self, transcript: Transcript | None) -> None:
        await self._conclude(transcript)
        if self._flow.error:
            return
        response = self._response
        body = response.raw_content or b""
        if self._flow.request.data.method == b"HEAD":
            body = b""
        self._unsent_head = self._socket.frame_head(response, has_body=bool(body))
        self._send(body)

    async def _conclude(self, transcript: Transcript | None) -> None:
        self._response.timestamp_end = time.time()
        self._record(transcript)
        if not self._flow.error:
            self.has_fired_response_hook = True
            await self._handler.handle_hook(layers.HttpResponseHook(self._flow))

    def _record(self, transcript: Transcript | None) -> None:
        if self._kept is not None:
            self._response.data.content = bytes(self._kept)
            self._kept = None
        if transcript and self._keeps_flows:
            web.annotate(self._flow, transcript, self._config)
