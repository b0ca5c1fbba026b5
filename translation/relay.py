"""Replies that go to a client of the provider's own protocol.

The client gets the provider's own events. They are still read into blocks, to learn the ending and the usage.
"""

from abc import ABC, abstractmethod

from crosswire.protocol import Json, sse
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Block, Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.repair.corrections import Corrections
from crosswire.translation.rules import ids


class Relay(StreamWriter, ABC):
    """Holds a stream's opening events until its first content, so that another provider can still take over.

    `finish` is called after the last `forward`.
    """

    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress)
        self.exchange = exchange
        self.held: list[sse.Event] = []
        self.has_content = False
        self.final: Json | None = None  # The whole reply, where the protocol sends one.
        self.is_third_party = not exchange.target.full_dialect  # The vendor's own replies need no repair.

    @abstractmethod
    def forward(self, payload: Json, data: bytes) -> None:
        """Passes on an event that the reader has just read. `data` is its JSON as the provider wrote it."""

    def whole(self, payload: Json, body: bytes) -> bytes:
        self.final = payload
        return body

    # For `repair/gate.py`. A relay that leaves these as they are passes tool calls on unrepaired.

    def declared_tools(self) -> list[Tool]:
        return []

    def says_nothing(self, payload: Json) -> bool:
        """Whether the event only opens or closes text, or ends the reply."""
        return False

    def settle(self, payload: Json, data: bytes) -> bytes:
        """Make the edits that depend on the reader's present state, before the event is held back."""
        return data

    def corrected_events(self, events: list[Json], corrections: Corrections) -> list[Json]:
        """Return the events that were held back, up to the reply's end, with the repairs made in them."""
        return events

    def correct_whole(self, payload: Json, corrections: Corrections) -> None:
        """Changes the payload in place."""

    def unique_call_id(self, native: str) -> str:
        """A provider's id passes unless it is empty or taken: clients drop such a call, or mistake its result."""
        exchange = self.exchange
        if not exchange.call_ids:
            exchange.call_ids.update(exchange.client.call_ids(exchange.payload))
        if not native or native in exchange.call_ids:
            return ids.for_client(native, exchange)
        exchange.call_ids.add(native)
        return native


class RelayedBlocks(Blocks):
    """These blocks are never written, so nothing in them is renamed, judged, estimated or listed as lost."""

    def lose(self, what: str) -> None:
        self._has_lost_something = True

    def cannot_carry(self, error: Exception) -> None:
        self._has_lost_something = True

    def _finish_writing(self) -> None:
        pass

    def _give_id(self, call: Block) -> None:
        pass

    def _estimate_missing_usage(self) -> None:
        pass

    def _says_nothing(self) -> bool:
        if self.exchange.target.full_dialect:
            return False  # The vendor's own client may be reading kinds of block that are not known here.
        return super()._says_nothing()
