"""Messages on both sides: all passes untouched, but for what was minted here and what a third party gets wrong."""

from collections.abc import Iterator
from typing import Any

from crosswire.protocol import ANTHROPIC, Json, jsonio, sse
from crosswire.translation import envelope
from crosswire.translation.codec import Relay
from crosswire.translation.conversation import Text
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.rules import history, ids, reasoning
from crosswire.translation.rules.ids import MARK

from .reply_writer import Writer
from .request_reader import BILLING_LINE, HOSTED_BLOCKS, without_billing
from .request_writer import is_replayable

_DIALECT_BLOCKS = ("tool_reference", "tool_addition", "search_result", "compaction", *HOSTED_BLOCKS)
_EMPTY_BLOCKS: dict[str, Json] = {
    "text": {"text": ""},
    "thinking": {"thinking": "", "signature": ""},
    "tool_use": {"input": {}},
}


def needs_lowering(payload: Json, exchange: ExchangeState) -> bool:
    is_full = exchange.target.full_dialect
    if not (is_full and exchange.target.late_system) and any(
        each.get("role") == "system" for each in payload["messages"]
    ):
        return True
    return not is_full and (
        any(
            tool.get("defer_loading") or tool.get("type") not in (None, "custom") for tool in payload.get("tools") or ()
        )
        or any(str(block.get("type")).endswith(_DIALECT_BLOCKS) for block in _blocks_in(payload["messages"]))
    )


def _blocks_in(holders: list[Json]) -> Iterator[Json]:
    for holder in holders:
        if isinstance(content := holder.get("content"), list):
            blocks = [block for block in content if isinstance(block, dict)]
            yield from blocks
            yield from _blocks_in(blocks)


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    messages: list[Json] = []
    used: set[str] = set()
    renamed: dict[str, str] = {}
    for place, message in enumerate(payload["messages"]):
        if message.get("role") == "assistant" and isinstance(content := message.get("content"), list):
            path = f"messages[{place}].content"
            if not (blocks := [kept for block in content for kept in _for_this_provider(block, path, exchange)]):
                continue
            if exchange.target.full_dialect:
                renamed = _rename_calls(blocks, used, exchange)
            message = message | {"content": blocks}
        elif renamed and isinstance(content := message.get("content"), list):
            message = message | {"content": [_answering(block, renamed) for block in content]}
        messages.append(message)
    body = payload | {"messages": messages}
    if messages and messages[-1].get("role") == "assistant" and not exchange.target.prefill:
        messages.append({"role": "user", "content": history.GO_ON})
    if not exchange.target.billing_line and body.get("system"):
        body["system"] = _without_billing(body["system"])
    return body


def _rename_calls(blocks: list[Any], used: set[str], exchange: ExchangeState) -> dict[str, str]:
    """A third party's ids were relayed as they came, and Anthropic refuses odd or repeated ones."""
    renamed: dict[str, str] = {}
    for place, block in enumerate(blocks):
        if isinstance(block, dict) and block.get("type") == "tool_use" and isinstance(call_id := block.get("id"), str):
            if call_id in used or not ids.is_accepted(call_id, exchange):
                renamed[call_id] = ids.digest(f"{call_id} {len(used)}", 9)
                blocks[place] = block | {"id": renamed[call_id]}
            used.add(blocks[place]["id"])
    return renamed


def _answering(block: Any, renamed: dict[str, str]) -> Any:
    call_id = renamed.get(str(block.get("tool_use_id"))) if isinstance(block, dict) else None
    return block | {"tool_use_id": call_id} if call_id else block


def _without_billing(system: Any) -> Any:
    if isinstance(system, str):
        return without_billing([Text(system)])[0].text
    if not isinstance(system, list):
        return system
    blocks = []
    for block in system:
        if not (isinstance(block, dict) and str(block.get("text")).startswith(BILLING_LINE)):
            blocks.append(block)
        elif history.has_words(rest := _without_billing(block["text"])):
            blocks.append(block | {"text": rest})
    return blocks


def _for_this_provider(block: Any, path: str, exchange: ExchangeState) -> list[Any]:
    if not isinstance(block, dict):
        return [block]
    kind = block.get("type")
    if kind in ("thinking", "redacted_thinking"):
        if envelope.is_ours(blob := block.get("signature") or block.get("data")):
            state = envelope.unseal(str(blob), ANTHROPIC, exchange.target.issuer)
            if state:
                return list(state.get("blocks", ()))
        elif is_replayable(block, exchange):
            return [block]
        exchange.losses.add(path, reasoning.FOREIGN)
        return []
    if kind == "text":
        if not history.has_words(str(block.get("text"))):
            return []
        if (citations := block.get("citations")) and envelope.PREFIX in str(citations):
            exchange.losses.add(path, "citations from another vendor's search cannot be replayed")
            return [{name: value for name, value in block.items() if name != "citations"}]
    elif str(block.get("id") or block.get("tool_use_id")).startswith(f"srvtoolu_{MARK}"):
        return [{"type": "text", "text": history.stand_in(str(kind), block, path, exchange).text}]
    return [block]


class MessagesRelay(Relay):
    _flowing = False  # Until then pings are dropped: passed on, they would count as content and rule out failover.

    def whole(self, payload: Json, body: bytes) -> bytes:
        if self.exchange.target.full_dialect or (repaired := self._message(payload)) == payload:
            return body
        return jsonio.dumps(repaired)

    def forward(self, event: Json, frame: bytes) -> None:
        kind = event.get("type")
        repaired = (
            event if kind == "content_block_delta" or self.exchange.target.full_dialect else self._repaired(event)
        )
        if not frame.startswith(b"event:") or repaired != event:
            frame = sse.event_frame({"type": "content_block_delta"} | repaired)
        if kind == "message_start":
            self.held = [frame]
        elif kind == "message_stop":
            self.frames[-1] = frame  # In place of the one that `finish` has just written.
        elif kind != "ping" or self._flowing:
            self._flowing = True
            self._begin()
            self.frames.append(frame)

    def finish(self) -> None:
        self._begin()
        self.frames.append(sse.event_frame({"type": "message_stop"}))

    def keep_alive(self) -> None:
        self._begin()
        self._writer().keep_alive()

    def fail(self, failure: Failure) -> None:
        self._writer().fail(failure)

    def _begin(self) -> None:
        if self.progress.id:
            return
        if self.held:
            self.progress.id = "relayed"
            self.frames += self.held
        else:
            self._writer().keep_alive()

    def _writer(self) -> Writer:
        writer = Writer(self.reply, self.progress)
        writer.frames = self.frames
        return writer

    def _repaired(self, event: Json) -> Json:
        match event.get("type"):
            case "message_start":
                return event | {"message": self._message(event.get("message", {}))}
            case "content_block_start" if "content_block" in event:
                return event | {"content_block": self._block(event["content_block"])}
            case "message_delta":
                delta = {"stop_reason": None, "stop_sequence": None} | event.get("delta", {})
                return event | {
                    "delta": delta,
                    "usage": _filled(event.get("usage"), {"output_tokens": self.reply.usage.output}),
                }
        return event

    def _message(self, message: Json) -> Json:
        defaults = {
            "id": f"msg_{MARK}{self.reply.seed}",
            "type": "message",
            "role": "assistant",
            "model": self.reply.model,
        }
        return _filled(message, defaults | {"stop_reason": None, "stop_sequence": None}) | {
            "content": [self._block(block) for block in message.get("content") or ()],
            "usage": _filled(message.get("usage"), {"input_tokens": 0, "output_tokens": 0}),
        }

    def _block(self, block: Json) -> Json:
        if block["type"] == "tool_use":
            block = block | {"id": ids.for_relay(block.get("id") or "", self.exchange)}
        return _filled(block, _EMPTY_BLOCKS.get(block["type"], {}))


def _filled(given: Json | None, defaults: Json) -> Json:
    given = given or {}
    return given | {name: value for name, value in defaults.items() if given.get(name) is None}
