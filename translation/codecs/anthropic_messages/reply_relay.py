"""A Messages reply for a Messages client. All passes untouched, but for a third party's missing fields and repairs."""

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.relay import Relay
from crosswire.translation.repair.corrections import Corrections
from crosswire.translation.rules.ids import MARK

from . import reply_repair
from .reply_writer import Writer

_DELTA = "content_block_delta"
_STOP = sse.named({"type": "message_stop"})
_EMPTY_BLOCKS: dict[str, Json] = {
    "text": {"text": ""},
    "thinking": {"thinking": "", "signature": ""},
    "tool_use": {"input": {}},
}


class MessagesRelay(Relay):
    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._blocks_begun = 0
        self._last_event = _STOP
        self._message_id = f"msg_{MARK}{reply.seed}"  # Until the provider names it.

    def whole(self, payload: Json, body: bytes) -> bytes:
        if not self.is_third_party:
            return super().whole(payload, body)
        repaired = self._repaired_message(payload)
        self.final = repaired
        if repaired == payload:
            return body
        return jsonio.dumps(repaired)

    def forward(self, payload: Json, data: bytes) -> None:
        kind = payload["type"]
        if kind == _DELTA and self.has_content:
            self.events.append((b"content_block_delta", data))
            return
        event = self._repaired_event(payload, data)
        if kind == "content_block_start":
            self._blocks_begun += 1
        if kind == "message_start":
            self.held = [event]
            match payload:
                case {"message": {"id": str(message_id)}} if message_id:
                    self._message_id = message_id
        elif kind == "message_stop":
            self._last_event = event
        elif kind != "ping" or self.has_content:  # Passed on, an early ping would rule out a fallback.
            self.has_content = True
            self._begin()
            self.events.append(event)

    def finish(self) -> None:
        self._begin()
        self.events.append(self._last_event)

    def keep_alive(self) -> None:
        self._begin()
        self._own_writer().keep_alive()

    def fail(self, failure: Failure) -> None:
        self._own_writer().fail(failure)

    def declared_tools(self) -> list[Tool]:
        return reply_repair.declared_tools(self.exchange.payload)

    def says_nothing(self, payload: Json) -> bool:
        return reply_repair.says_nothing(payload)

    def corrected_events(self, events: list[Json], corrections: Corrections) -> list[Json]:
        return reply_repair.corrected_events(events, corrections, next_index=self._blocks_begun)

    def correct_whole(self, payload: Json, corrections: Corrections) -> None:
        reply_repair.correct_whole(payload, corrections)

    def _begin(self) -> None:
        if self.progress.id:
            return
        if self.held:
            self.progress.id = self._message_id
            self.events += self.held
        else:
            self._own_writer().keep_alive()

    def _own_writer(self) -> Writer:
        writer = Writer(self.reply, self.progress)
        writer.events = self.events
        return writer

    def _repaired_event(self, payload: Json, data: bytes) -> sse.Event:
        if self.is_third_party:
            repaired = payload | self._repairs(payload)
            if repaired != payload:
                return sse.named(repaired)
        return sse.name_for(payload["type"]), data

    def _repairs(self, event: Json) -> Json:
        match event["type"]:
            case "message_start":
                return {"message": self._repaired_message(event.get("message", {}))}
            case "content_block_start" if "content_block" in event:
                return {"content_block": self._repaired_block(event["content_block"])}
            case "message_delta":
                return {
                    "delta": {"stop_reason": None, "stop_sequence": None} | event.get("delta", {}),
                    "usage": _filled(event.get("usage"), {"output_tokens": self.reply.usage.output}),
                }
        return {}

    def _repaired_message(self, message: Json) -> Json:
        defaults = {
            "id": self._message_id,
            "type": "message",
            "role": "assistant",
            "model": self.reply.model,
            "stop_reason": None,
            "stop_sequence": None,
        }
        return _filled(message, defaults) | {
            "content": [self._repaired_block(block) for block in message.get("content") or ()],
            "usage": _filled(message.get("usage"), {"input_tokens": 0, "output_tokens": 0}),
        }

    def _repaired_block(self, block: Json) -> Json:
        if block["type"] == "tool_use":
            block = block | {"id": self.unique_call_id(block.get("id") or "")}
        return _filled(block, _EMPTY_BLOCKS.get(block["type"], {}))


def _filled(given: Json | None, defaults: Json) -> Json:
    given = given or {}
    return given | {name: value for name, value in defaults.items() if given.get(name) is None}
