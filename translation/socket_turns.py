"""A protocol's WebSocket mode. Each message from the client asks for one turn, which is served as a POST would be."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from crosswire.protocol import Header, Json, sse
from crosswire.translation.context import Context


class SocketHistory(NamedTuple):
    """What a connection remembers of a finished turn, so that the next one need send only what is new."""

    reply_id: str
    items: bytes  # JSON values, with commas between them. As text, they take a known and small amount of memory.
    stored_id: str | None  # The stored reply that the items follow, if any.


class SocketTurn(ABC):
    lane: str | None  # Turns of one lane run in order, and lanes run side by side.
    previous_id: str | None
    is_warm_up: bool  # It only gives the start of a history, and no model is asked.
    has_succeeded = False
    history: SocketHistory | None = None  # Set when the turn succeeds, unless its reply is in the store.

    @abstractmethod
    def request_headers(self, handshake: list[Header]) -> list[Header]: ...

    @abstractmethod
    def request_body(self, earlier: SocketHistory | None) -> bytes:
        """The POST that asks for the same. Raises `Failure` if the turn does not follow from `earlier`."""

    @abstractmethod
    def warm_up_events(self, context: Context) -> list[sse.Event]: ...

    @abstractmethod
    def message_for(self, name: bytes, data: bytes) -> bytes:
        """The message that carries one event of the reply."""


class SocketMode(ABC):
    @abstractmethod
    def read_turn(self, message: Json) -> SocketTurn:
        """Raises `Failure` for a message that asks for no turn."""

    @abstractmethod
    def lane_of(self, message: Json) -> str | None:
        """For the answer to a message that could not be read as a turn."""

    @abstractmethod
    def error_message(self, status: int, error_body: Json, headers: dict[str, str], lane: str | None) -> bytes:
        """The message that stands for an HTTP error."""
