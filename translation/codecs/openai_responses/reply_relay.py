"""A Responses reply for a Responses client.

All passes untouched, but for clashing ids and numbers, repairs, and the id of a history that was written out.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.relay import Relay
from crosswire.translation.repair.corrections import Corrections

from . import reply_repair, reply_writer
from .reply_reader import ENDS
from .reply_repair import ITEM_ADDED, ITEM_DONE
from .request_relay import CALLS

_OPENING = ("response.created", "response.queued", "response.in_progress")
_WITH_ITEMS = frozenset((ITEM_ADDED, ITEM_DONE, *ENDS))
_WITH_RESPONSE = frozenset((*_OPENING, *ENDS))


class ResponsesRelay(Relay):
    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress, exchange)
        self._opening: list[tuple[Json, bytes]] = []
        self._done_items: list[Any] = []
        self._items_begun = 0
        self._is_renamed = bool(progress.id)  # The client already knows this response by another id.
        self._call_ids = _CallIds(self.unique_call_id)

    def whole(self, payload: Json, body: bytes) -> bytes:
        if self.is_third_party and self._call_ids.put({"type": "response.completed", "response": payload}):
            body = jsonio.dumps(payload)
        if self._put_previous_id(payload):
            body = jsonio.dumps(payload)
        return super().whole(payload, body)

    def forward(self, payload: Json, data: bytes) -> None:
        kind = payload["type"]
        if kind in _WITH_RESPONSE and self._put_previous_id(payload.get("response")):
            data = jsonio.dumps(payload)
        if not self.has_content:
            if kind in _OPENING:
                self._opening.append((payload, data))
            if kind in _OPENING or kind == "keepalive":
                return  # Passed on, a sign of life would rule out a fallback.
            self.has_content = True
            self._begin()
        if self._is_renamed and isinstance(payload.get("response"), dict):
            payload["response"]["id"] = self.progress.id
            data = jsonio.dumps(payload)
        if kind in _WITH_ITEMS:
            if self.is_third_party and self._call_ids.put(payload):
                data = jsonio.dumps(payload)
            self._note_items(payload)
        self._send(payload, data)

    def keep_alive(self) -> None:
        if self.progress.id:
            self._send_response("in_progress", self._snapshot())
        else:
            self._begin()

    def fail(self, failure: Failure) -> None:
        self._begin()
        self._send_response("failed", reply_writer.failed(self._snapshot() | {"output": self._done_items}, failure))

    def declared_tools(self) -> list[Tool]:
        return reply_repair.declared_tools(self.exchange.payload)

    def says_nothing(self, payload: Json) -> bool:
        return reply_repair.says_nothing(payload)

    def corrected_events(self, events: list[Json], corrections: Corrections) -> list[Json]:
        return reply_repair.corrected_events(events, corrections, self.reply.seed, next_index=self._items_begun)

    def correct_whole(self, payload: Json, corrections: Corrections) -> None:
        reply_repair.correct_whole(payload, corrections, self.reply.seed)

    def _put_previous_id(self, response: object) -> bool:
        """A provider that was sent the history in place of its id cannot repeat the id. Says whether it was put in."""
        previous_id = self.reply.request.get("previous_response_id")
        if not previous_id or self.exchange.payload.get("previous_response_id"):
            return False
        if not isinstance(response, dict) or response.get("object") == "response.compaction":
            return False
        response["previous_response_id"] = previous_id
        return True

    def _note_items(self, event: Json) -> None:
        if event["type"] == ITEM_ADDED:
            self._items_begun += 1
        elif event["type"] == ITEM_DONE:
            self._done_items.append(event.get("item"))
        elif event["type"] in ENDS:
            # ChatGPT's backend leaves the output out of its last event.
            response = event.get("response", {})
            self.final = response | {"output": response.get("output") or self._done_items}

    def _snapshot(self) -> Json:
        if self._opening:
            given = self._opening[0][0].get("response")
            if isinstance(given, dict) and given.get("id"):
                return given
        return dict(reply_writer.snapshot(self.reply))

    def _begin(self) -> None:
        if self.progress.id:
            return
        self.progress.id = str(self._snapshot()["id"])
        if not self._opening:
            self._is_renamed = True
            self._send_response("created", self._snapshot())
        for payload, data in self._opening:
            self._send(payload, data)

    def _send_response(self, name: str, response: Json) -> None:
        event = {
            "type": f"response.{name}",
            "sequence_number": self.progress.sequence,
            "response": response | {"id": self.progress.id},
        }
        self._send(event, jsonio.dumps(event))

    def _send(self, payload: Json, data: bytes) -> None:
        """A keep-alive takes a sequence number, so the provider's later ones may have to move up."""
        number = payload.get("sequence_number")
        if type(number) is int:
            if number < self.progress.sequence:
                number = self.progress.sequence
                data = jsonio.dumps(payload | {"sequence_number": number})
            self.progress.sequence = number + 1
        self.events.append((sse.name_for(payload["type"]), data))


class _CallIds:
    """A stream tells of a call up to three times: added, done and in its last event. It gets the same id each time."""

    def __init__(self, make_unique: Callable[[str], str]) -> None:
        self._make_unique = make_unique
        # Both are by the provider's own id, which several calls may share.
        self._given: defaultdict[str, list[str]] = defaultdict(list)
        self._not_done: defaultdict[str, dict[object, str]] = defaultdict(dict)  # By output index.

    def put(self, event: Json) -> bool:
        """Says whether any had to change."""
        if event["type"] in ENDS:
            items = event.get("response", {}).get("output") or ()
        else:
            items = [event.get("item") or {}]
        changed = False
        for item in items:
            if item.get("type") in CALLS:
                native = item.get("call_id") or ""
                item["call_id"] = self._for_client(native, event)
                changed |= item["call_id"] != native
        return changed

    def _for_client(self, native: str, event: Json) -> str:
        given = self._given[native]
        not_done = self._not_done[native]
        index = event.get("output_index")
        if event["type"] in ENDS and given:
            return given.pop(0)
        if event["type"] == ITEM_DONE and not_done:
            if index not in not_done:
                index = next(iter(not_done))
            return not_done.pop(index)
        call_id = self._make_unique(native)
        if event["type"] not in ENDS:
            given.append(call_id)
        if event["type"] == ITEM_ADDED:
            not_done[index] = call_id
        return call_id
