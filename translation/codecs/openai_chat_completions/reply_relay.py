"""A Chat reply for a Chat client. All passes untouched, but for a third party's empty or repeated call ids."""

from typing import NamedTuple

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.events import Block, Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.relay import Relay
from crosswire.translation.rules.openai_shared import openai_error


class _CallPiece(NamedTuple):
    call_id: str  # As the client is to have it.
    is_first: bool


class ChatRelay(Relay):
    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._calls: set[Block] = set()
        self._pieces: list[_CallPiece] = []  # One for each of the `tool_calls` in the event at hand.
        self._hides_usage = exchange.target.needs_usage and not _asks_for_usage(exchange.payload)

    def call(self, block: Block) -> None:
        if not self.is_third_party:
            return
        is_first = block not in self._calls
        if is_first:
            self._calls.add(block)
            block.call_id = self.unique_call_id(block.call_id)
        self._pieces.append(_CallPiece(block.call_id, is_first))

    def whole(self, payload: Json, body: bytes) -> bytes:
        if self._put_call_ids(payload, "message"):
            body = jsonio.dumps(payload)
        return super().whole(payload, body)

    def forward(self, payload: Json, data: bytes) -> None:
        if self._hides_usage and payload.get("usage") and not payload.get("choices"):
            return
        if self._pieces and self._put_call_ids(payload, "delta"):
            data = jsonio.dumps(payload)
        if self.has_content:
            self.events.append((b"", data))
            return
        self.held.append((b"", data))
        if any(_says_something(choice) for choice in payload.get("choices") or ()):
            self._release()

    def finish(self) -> None:
        self._release()
        self.events.append(sse.DONE)

    def fail(self, failure: Failure) -> None:
        self.events.append(sse.unnamed(openai_error(failure)))

    def keep_alive(self) -> None:
        self.events.append(sse.KEEP_ALIVE)

    def _put_call_ids(self, payload: Json, holder: str) -> bool:
        """Says whether any had to change."""
        calls: list[Json] = []
        for choice in payload.get("choices") or ():
            if not choice.get("index"):
                calls += (choice.get(holder) or {}).get("tool_calls") or ()
        changed = False
        for piece, call in zip(self._pieces, calls, strict=False):
            if (piece.is_first or call.get("id")) and call.get("id") != piece.call_id:
                call["id"] = piece.call_id
                changed = True
        self._pieces = []
        return changed

    def _release(self) -> None:
        self.events += self.held
        self.held = []
        self.has_content = True


def _asks_for_usage(request: Json) -> bool:
    options = request.get("stream_options")
    return isinstance(options, dict) and bool(options.get("include_usage"))


def _says_something(choice: Json) -> bool:
    delta = choice.get("delta") or {}
    return bool(choice.get("finish_reason")) or any(value for name, value in delta.items() if name != "role")
