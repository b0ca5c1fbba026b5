"""Responses on both sides: all passes untouched, but for what was minted here."""

from collections import defaultdict
from typing import Any

from crosswire.protocol import RESPONSES, Json, jsonio, sse
from crosswire.translation import envelope
from crosswire.translation.codec import Relay
from crosswire.translation.events import Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.rules import compaction, history, ids, reasoning
from crosswire.translation.rules.ids import MARK

from . import reply_writer
from .reply_reader import ENDS
from .request_writer import reasoning_item

_PLAIN_ITEMS = (None, "message", "function_call", "function_call_output", "reasoning", "item_reference")
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}
_OPENING = ("response.created", "response.queued", "response.in_progress")
_ITEM_DONE = "response.output_item.done"
_WITH_ITEMS = frozenset(("response.output_item.added", _ITEM_DONE, *ENDS))
_CALLS = ("function_call", "custom_tool_call")


def needs_lowering(payload: Json, exchange: ExchangeState) -> bool:
    items = payload["input"] if isinstance(payload.get("input"), list) else []
    target, tools = exchange.target, payload.get("tools") or []
    if not (target.full_dialect and target.late_system):
        is_system = [item.get("role") in ("system", "developer") for item in items]
        if is_system != sorted(is_system, reverse=True):
            return True
    if target.full_dialect:
        lacking = () if target.custom_tools else ("custom",)
        prefixes = lacking if target.tool_search else (*lacking, "tool_search")
        return bool(prefixes) and _holds(tools + items, prefixes)
    return any(item.get("type") not in _PLAIN_ITEMS or item.get("namespace") for item in items) or any(
        tool.get("type") != "function" or tool.get("defer_loading") for tool in tools
    )


def _holds(entries: Any, prefixes: tuple[str, ...]) -> bool:
    """Whether a tool or an item, or a tool within one, has a type that begins so."""
    return isinstance(entries, list) and any(
        str(entry.get("type")).startswith(prefixes) or ("tools" in entry and _holds(entry["tools"], prefixes))
        for entry in entries
        if isinstance(entry, dict)
    )


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    if not isinstance(payload.get("input"), list):
        return payload
    items = (_for_this_provider(item, place, exchange) for place, item in enumerate(payload["input"]))
    return payload | {"input": [item for item in items if item is not None]}


def _for_this_provider(item: Json, place: int, exchange: ExchangeState) -> Json | None:
    kind, blob = item.get("type"), item.get("encrypted_content")
    minted = f"_{MARK}" in str(item.get("id"))[:8]
    if kind == "compaction" and envelope.is_ours(blob):
        return {"type": "message", "role": "user", "content": compaction.expand(blob, f"input[{place}]")}
    if kind == "reasoning":
        if envelope.is_ours(blob):
            if own := reasoning_item(envelope.unseal(str(blob), RESPONSES, exchange.target.issuer) or {}):
                return own
        elif exchange.target.full_dialect and item.get("content"):  # An open model's raw text, which OpenAI refuses.
            exchange.losses.add(f"input[{place}].content", reasoning.FOREIGN)
            return _without(item, "content", "id") if blob else None
        # With nothing encrypted and nothing stored, a vendor cannot have issued it.
        elif blob or not (minted or (exchange.target.full_dialect and exchange.payload.get("store") is False)):
            return _without(item, "id") if minted else item
        exchange.losses.add(f"input[{place}]", reasoning.FOREIGN)
        return None
    if minted and kind == "web_search_call":
        return {
            "type": "message",
            "role": "assistant",
            "content": history.stand_in(kind, item, f"input[{place}]", exchange).text,
        }
    if kind in _CALLS and item.get("id") and not item.get("call_id"):
        return _without(item, "id") | {"call_id": item["id"]}  # Some clients keep only that id, and answer to it.
    if kind == "item_reference" or not (kind or "role" in item):
        return item
    if not kind and not exchange.target.full_dialect:
        item = {**item, "type": "message"}  # llama.cpp cannot tell an assistant's message without it.
    # The provider would look the id up, or miss the reasoning that it expects with it.
    return _without(item, "id") if minted or (exchange.target.full_dialect and _has_foreign_id(item)) else item


def _has_foreign_id(item: Json) -> bool:
    given, prefix = item.get("id"), _ID_PREFIXES.get(str(item.get("type") or "message"), "")
    return isinstance(given, str) and (len(given) > 64 or not given.startswith(prefix))


def _without(item: Json, *names: str) -> Json:
    return {name: value for name, value in item.items() if name not in names}


class ResponsesRelay(Relay):
    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._opening: list[Json] = []
        self._done_items: list[Any] = []
        self._flowing = False
        self._renamed = bool(progress.id)  # The client already knows this response by another id.
        # By the provider's call id: the ids that the client was given, and those not yet done, by output index.
        self._given: defaultdict[str, list[str]] = defaultdict(list)
        self._begun: defaultdict[str, dict[object, str]] = defaultdict(dict)

    def whole(self, payload: Json, body: bytes) -> bytes:
        changed = self._put_ids({"type": "response.completed", "response": payload})
        return super().whole(payload, jsonio.dumps(payload) if changed else body)

    def forward(self, event: Json, frame: bytes) -> None:
        kind = event["type"]
        if not self._flowing:
            # Passed on, a sign of life would count as content and rule out failover.
            if kind in _OPENING:
                self._opening.append(event)
                self.held.append(frame)
            if kind in _OPENING or kind == "keepalive":
                return
            self._flowing = True
            if not self.progress.id:
                self._begin()
        if self._renamed and isinstance(event.get("response"), dict):
            event, frame = event | {"response": event["response"] | {"id": self.progress.id}}, b""
        if kind in _WITH_ITEMS:
            frame = b"" if self._put_ids(event) else frame
            if kind == _ITEM_DONE:
                self._done_items.append(event.get("item"))
            elif kind in ENDS:
                # ChatGPT's backend leaves the output out of its last event.
                response = event.get("response", {})
                self.final = response | {"output": response.get("output") or self._done_items}
        self._send(event, frame)

    def _put_ids(self, event: Json) -> bool:
        """A call is told of up to three times, and gets the same id each time. Says whether any had to change."""
        if self.exchange.target.full_dialect:
            return False
        is_end, index, changed = event["type"] in ENDS, event.get("output_index"), False
        for item in (event.get("response", {}).get("output") or ()) if is_end else [event.get("item") or {}]:
            if item.get("type") not in _CALLS:
                continue
            native = item.get("call_id") or ""
            given, begun = self._given[native], self._begun[native]
            if is_end:
                call_id = given.pop(0) if given else ids.for_relay(native, self.exchange)
            elif event["type"] == _ITEM_DONE and begun:
                call_id = begun.pop(index if index in begun else next(iter(begun)))
            else:
                given.append(call_id := ids.for_relay(native, self.exchange))
                if event["type"] != _ITEM_DONE:
                    begun[index] = call_id
            item["call_id"], changed = call_id, changed or call_id != native
        return changed

    def keep_alive(self) -> None:
        if self.progress.id:
            self._send_response("in_progress", self._snapshot())
        else:
            self._begin()

    def fail(self, failure: Failure) -> None:
        if not self.progress.id:
            self._begin()
        self._send_response("failed", reply_writer.failed(self._snapshot() | {"output": self._done_items}, failure))

    def _snapshot(self) -> Json:
        given = self._opening[0].get("response") if self._opening else None
        return given if isinstance(given, dict) and given.get("id") else reply_writer.snapshot(self.reply)

    def _begin(self) -> None:
        self.progress.id = str(self._snapshot()["id"])
        if not self._opening:
            self._renamed = True
            self._send_response("created", self._snapshot())
        for event, frame in zip(self._opening, self.held, strict=True):
            self._send(event, frame)

    def _send_response(self, name: str, response: Json) -> None:
        event = {"type": f"response.{name}", "sequence_number": self.progress.sequence}
        self._send(event | {"response": response | {"id": self.progress.id}}, b"")

    def _send(self, event: Json, frame: bytes) -> None:
        """A keep-alive takes a sequence number, so the provider's later ones may have to move up."""
        number = event.get("sequence_number")
        if type(number) is int:
            if number < self.progress.sequence:
                number = self.progress.sequence
                event, frame = event | {"sequence_number": number}, b""
            self.progress.sequence = number + 1
        self.frames.append(frame if frame.startswith(b"event:") else sse.event_frame(event))
