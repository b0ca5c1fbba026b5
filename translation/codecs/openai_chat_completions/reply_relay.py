"""A Chat reply for a Chat client. All passes untouched, but for a third party's call ids and repairs."""

from typing import NamedTuple

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Block, Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.relay import Relay
from crosswire.translation.repair.corrections import Corrections
from crosswire.translation.rules.openai_shared import openai_error

from . import reply_repair


class _CallPiece(NamedTuple):
    call: Block  # It has the id that the client is to get.
    is_first: bool


class ChatRelay(Relay):
    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._calls: dict[Block, Json] = {}  # For each call, the provider's fields from all its pieces.
        self._pieces: list[_CallPiece] = []  # One for each of the `tool_calls` in the event at hand.
        self._hides_usage = exchange.target.needs_usage and not _asks_for_usage(exchange.payload)

    def call(self, block: Block) -> None:
        if not self.is_third_party:
            return
        is_first = block not in self._calls
        if is_first:
            self._calls[block] = {}
            block.call_id = self.unique_call_id(block.call_id)
        self._pieces.append(_CallPiece(block, is_first))

    def whole(self, payload: Json, body: bytes) -> bytes:
        if self._put_call_ids(payload, "message"):
            body = jsonio.dumps(payload)
        return super().whole(payload, body)

    def forward(self, payload: Json, data: bytes) -> None:
        if self._hides_usage and payload.get("usage") and not payload.get("choices"):
            return
        if self._pieces:
            data = self.settle(payload, data)
        if self.has_content:
            self.events.append((b"", data))
            return
        self.held.append((b"", data))
        if reply_repair.has_ending(payload) or not reply_repair.says_nothing(payload):
            self._release()

    def finish(self) -> None:
        self._release()
        self.events.append(sse.DONE)

    def fail(self, failure: Failure) -> None:
        self.events.append(sse.unnamed(openai_error(failure)))

    def keep_alive(self) -> None:
        self.events.append(sse.KEEP_ALIVE)

    def declared_tools(self) -> list[Tool]:
        return reply_repair.declared_tools(self.exchange.payload)

    def says_nothing(self, payload: Json) -> bool:
        return reply_repair.says_nothing(payload)

    def settle(self, payload: Json, data: bytes) -> bytes:
        if self._pieces and self._put_call_ids(payload, "delta"):
            return jsonio.dumps(payload)
        return data

    def corrected_events(self, events: list[Json], corrections: Corrections) -> list[Json]:
        return reply_repair.corrected_chunks(events, corrections, self._corrected_calls(corrections))

    def correct_whole(self, payload: Json, corrections: Corrections) -> None:
        self._put_call_ids(payload, "message")
        reply_repair.correct_whole(payload, corrections, self._corrected_calls(corrections))

    def _corrected_calls(self, corrections: Corrections) -> list[Json]:
        calls = []
        for call, original in corrections.calls([self._calls.get(call, {}) for call in corrections.given_calls]):
            if call not in self._calls:
                call.call_id = self.unique_call_id(call.call_id)
            function = {"name": call.tool.name, "arguments": call.text}
            calls.append(original | {"id": call.call_id, "type": "function", "function": function})
        return calls

    def _put_call_ids(self, payload: Json, holder: str) -> bool:
        """Write the ids that the client is to get into the payload. Return whether any had to change."""
        calls: list[Json] = []
        for choice in payload.get("choices") or ():
            if not choice.get("index"):
                calls += (choice.get(holder) or {}).get("tool_calls") or ()
        changed = False
        for piece, call in zip(self._pieces, calls, strict=False):
            self._calls[piece.call] |= {name: value for name, value in call.items() if value and name != "index"}
            if (piece.is_first or call.get("id")) and call.get("id") != piece.call.call_id:
                call["id"] = piece.call.call_id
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
