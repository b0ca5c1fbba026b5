"""What a request holds, as far as routing cares."""

from contextlib import suppress
from functools import cached_property
from typing import get_args

from crosswire.addon.config.resolved import Content
from crosswire.protocol import Json, WireError
from crosswire.protocol.validation import validate
from crosswire.translation import Failure, new_context
from crosswire.translation.conversation import Conversation
from crosswire.translation.editor import ReasoningSwitch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.losses import Losses
from crosswire.translation.wire import MediaKind, Wire


class Traits:
    """Each trait takes time to find, so it is looked for only when a route asks."""

    def __init__(self, wire: Wire, payload: Json) -> None:
        self.wire = wire
        self.payload = wire.normalised(payload)

    def has(self, content: Content) -> bool:
        match content:
            case "images":
                return "image" in self._media_kinds
            case "documents":
                return not self._media_kinds.isdisjoint(("document", "text_document"))
            case "web_search":
                return self._conversation.web_search is not None
            case "tools":
                return bool(self._conversation.tools)
            case "reasoning":
                return self._asks_for_reasoning()

    @cached_property
    def _media_kinds(self) -> set[MediaKind]:
        return media_kinds(self.wire, self.payload)

    @cached_property
    def _conversation(self) -> Conversation:
        """It is read for its tools, so of the history only the items that declare some are read."""
        history_field = self.wire.history_field
        declaring = [item for item in self.wire.history(self.payload) if self.wire.declares_tools(item)]
        # A provider of the same protocol may take items that we cannot read. The request's own tools still count.
        for history in (declaring, []):
            with suppress(Failure, WireError):
                return self._read(self.payload | {history_field: history})
        return Conversation()

    def _read(self, payload: Json) -> Conversation:
        wire = self.wire
        fields = {name: value for name, value in payload.items() if name not in wire.server_history_fields}
        request = validate(wire.request_model, fields, strict=True)
        return wire.read_request(request, ExchangeState(wire, wire, fields, new_context()))

    def _asks_for_reasoning(self) -> bool:
        editor = self.wire.editor(self.payload, Losses())
        return any(editor.asks_for_reasoning(switch) for switch in get_args(ReasoningSwitch.__value__))


def media_kinds(wire: Wire, payload: Json) -> set[MediaKind]:
    """Those of the attachments anywhere in the history, tool results included."""
    kinds = set()
    unread = wire.history(payload)
    while unread:
        holder = unread.pop()
        kind = wire.media_kind(holder)
        parts = wire.parts_within(holder)
        if kind:
            kinds.add(kind)
        elif isinstance(parts, list):
            unread += [part for part in parts if isinstance(part, dict)]
    return kinds
