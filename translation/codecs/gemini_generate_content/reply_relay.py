"""A Gemini reply for a Gemini client. Every chunk passes untouched."""

from crosswire.protocol import Json
from crosswire.translation.editable import objects
from crosswire.translation.events import Block, Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.relay import Relay

from .framing import Chunks
from .reply_writer import write_error
from .request_relay import parts_in


class GeminiRelay(Relay):
    """From the first call on, chunks wait for the reply's end: Gemini CLI runs calls even if the stream then breaks."""

    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._chunks = Chunks(self)
        self._has_call = False

    def call(self, block: Block) -> None:
        self._has_call = True

    def whole(self, payload: Json, body: bytes) -> bytes:
        self._chunks.add(body.replace(b"\r", b" ").replace(b"\n", b" "))  # For a client that wanted a stream.
        self._chunks.end()
        return super().whole(payload, body)

    def forward(self, payload: Json, data: bytes) -> None:
        if self.has_content and not self._has_call:
            self._chunks.add(data)
            return
        self.held.append((b"", data))
        if not self._has_call and any(part != {"text": ""} for part in parts_of(payload)):
            self._release()

    def finish(self) -> None:
        if self.held or self.has_content:  # Otherwise the reply came whole.
            self._release()
            self._chunks.end()

    def fail(self, failure: Failure) -> None:
        self._chunks.end_with(write_error(failure))

    def keep_alive(self) -> None:
        self._chunks.keep_alive()

    def _release(self) -> None:
        for _, data in self.held:
            self._chunks.add(data)
        self.held = []
        self.has_content = True


def parts_of(reply: Json) -> list[Json]:
    return parts_in(objects([candidate.get("content") for candidate in objects(reply.get("candidates"))]))
