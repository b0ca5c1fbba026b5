"""The way back to a client. `mitm/` supplies it, so the gateway knows nothing of mitmproxy."""

from typing import Protocol

from crosswire.addon.ingress.request import Answer
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.protocol import Header


class Client(Protocol):
    """Gets either one `answer`, or `begin`, any `write`s and `end`."""

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None: ...

    async def begin(self, headers: list[Header]) -> None: ...

    def write(self, data: bytes) -> bool:
        """False when the client has fallen behind."""

    def is_keeping_up(self) -> bool: ...

    async def end(self, transcript: Transcript) -> None: ...

    async def left(self, transcript: Transcript) -> None:
        """It went away before its reply was over."""
