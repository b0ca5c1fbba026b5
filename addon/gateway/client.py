"""The way back to a client. `mitm/` supplies it, so the gateway knows nothing of mitmproxy."""

from dataclasses import replace
from typing import Protocol

from crosswire.addon.ingress.request import Answer
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header


class Client(Protocol):
    """Gets either one `answer`, or `begin`, any `write`s and `end`."""

    def follow(self, transcript: Transcript) -> None:
        """Called first, with the transcript that will be filled in as the request goes on."""

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None: ...

    async def begin(self, headers: list[Header]) -> None:
        """Opens a stream. `headers` has its content type."""

    def write(self, data: bytes) -> bool:
        """False when the client has fallen behind."""

    def is_keeping_up(self) -> bool: ...

    async def end(self, transcript: Transcript) -> None: ...

    async def left(self, transcript: Transcript) -> None:
        """It went away before its reply was over."""


class WithHeaders:
    """A client that gets some more headers with its answer or stream."""

    def __init__(self, client: Client, headers: list[Header]) -> None:
        self._client = client
        self._headers = headers

    def follow(self, transcript: Transcript) -> None:
        self._client.follow(transcript)

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None:
        added = [header for header in self._headers if header not in answer.headers]
        await self._client.answer(replace(answer, headers=answer.headers + added), transcript)

    async def begin(self, headers: list[Header]) -> None:
        await self._client.begin([*headers, *self._headers])

    def write(self, data: bytes) -> bool:
        return self._client.write(data)

    def is_keeping_up(self) -> bool:
        return self._client.is_keeping_up()

    async def end(self, transcript: Transcript) -> None:
        await self._client.end(transcript)

    async def left(self, transcript: Transcript) -> None:
        await self._client.left(transcript)
