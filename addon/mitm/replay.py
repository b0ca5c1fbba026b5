"""Serves a flow that is replayed from mitmweb or a file. It has no client, so the reply only goes into the flow."""

import asyncio
import time

from mitmproxy import http

from crosswire.addon import web
from crosswire.addon.config import Config
from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.ingress import access
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.mitm import messages
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header


async def serve(flow: http.HTTPFlow, gateway: Gateway) -> None:
    """Sets the flow's response, or clears it if the request is to be passed on."""
    request = _incoming(flow)
    verdict = gateway.admit(request)
    if isinstance(verdict, Answer):
        flow.response = messages.response_for(verdict)
    elif verdict == "pass":
        flow.response = None
    else:
        await _ask_gateway(flow, request, gateway)


async def _ask_gateway(flow: http.HTTPFlow, request: Incoming, gateway: Gateway) -> None:
    flow.response = None  # The `request` hook set a 500 to fail closed, and mitmweb must not show it meanwhile.
    # In a task of its own, which Abort can cancel without stalling mitmproxy's queue of replays.
    serving = asyncio.create_task(gateway.serve(request, _Collector(flow, gateway.services.config)))
    try:
        await serving
    except asyncio.CancelledError:
        if not flow.error:
            raise
    except Exception as error:
        flow.response = messages.response_for(gateway.refuse(request, error))


def _incoming(flow: http.HTTPFlow) -> Incoming:
    request = flow.request
    return Incoming(
        method=request.method,
        scheme=request.scheme,
        host=request.host,
        port=request.port,
        target=request.path,
        headers=list(request.headers.fields),
        is_own_address=request.port == flow.client_conn.sockname[1] and access.names_this_machine(request.host, ""),
        is_local=True,
        local_address="",
        body=request.raw_content or b"",
    )


class _Collector:
    def __init__(self, flow: http.HTTPFlow, config: Config) -> None:
        self._flow = flow
        self._config = config
        self._stream: bytearray | None = None

    def follow(self, transcript: Transcript) -> None:
        task = asyncio.current_task()
        assert task
        web.follow(self._flow, transcript, self._config, task.cancel)

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None:
        self._flow.response = messages.response_for(answer)
        if transcript:
            web.annotate(self._flow, transcript, self._config)

    async def begin(self, headers: list[Header]) -> None:
        self._stream = bytearray()
        self._flow.response = messages.make_response(200, headers, None)
        web.show_stream(self._flow, self._stream)

    def write(self, data: bytes) -> bool:
        assert self._stream is not None
        self._stream += data
        return True

    def is_keeping_up(self) -> bool:
        return True

    async def end(self, transcript: Transcript) -> None:
        response = self._flow.response
        if response and self._stream is not None:
            response.content = bytes(self._stream)
            response.timestamp_end = time.time()
        web.annotate(self._flow, transcript, self._config)

    async def left(self, transcript: Transcript) -> None:
        """The user has aborted the replay."""
        await self.end(transcript)
