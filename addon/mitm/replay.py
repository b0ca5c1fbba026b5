"""Serves a flow that is replayed from mitmweb or a file. It has no client, so the reply only goes into the flow."""

from mitmproxy import http

from crosswire.addon import web
from crosswire.addon.config import Config
from crosswire.addon.gateway.dispatch import Gateway
from crosswire.addon.ingress import access
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.mitm import responses
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header


async def serve(flow: http.HTTPFlow, gateway: Gateway) -> None:
    """Sets the flow's response, or clears it if the request is to be passed on."""
    request = _incoming(flow)
    verdict = gateway.admit(request)
    if isinstance(verdict, Answer):
        flow.response = responses.response_for(verdict)
    elif verdict == "pass":
        flow.response = None
    else:
        was_answered = await gateway.serve(request, _Collector(flow, gateway.services.config))
        if not was_answered:
            flow.response = None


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
        self._headers: list[Header] = []
        self._pieces: list[bytes] = []

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None:
        self._flow.response = responses.response_for(answer)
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
        content_type = dict(self._headers).get(b"content-type", responses.EVENT_STREAM)
        others = [header for header in self._headers if header[0] != b"content-type"]
        await self.answer(Answer(200, b"".join(self._pieces), others, content_type), transcript)

    async def left(self, transcript: Transcript) -> None:
        """There is no client to leave."""
