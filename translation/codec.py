"""What a protocol's codec supplies, and what a pair adds to two of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crosswire.protocol import Json
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Conversation
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure


class ReplyReader(ABC):
    """Turns a provider's reply into calls on `Blocks`. Raises `Failure` for its errors, `WireError` for garbage."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks

    @abstractmethod
    def whole(self, payload: Json) -> None: ...

    @abstractmethod
    def event(self, payload: Json) -> None: ...

    @property
    def has_ending(self) -> bool:
        """The provider has said how the reply ends, so `end` would finish it. Its usage may be yet to come."""
        return self.is_complete

    @property
    def is_complete(self) -> bool:
        """The reply's ending and its usage have come, so only the stream's closing event is missing."""
        return False

    def end(self, *, said_done: bool) -> None:  # noqa: B027
        """The stream is over. Only Chat has no last event of its own, and finishes here."""

    def lose(self, what: str) -> None:
        if not self.blocks.watching:
            self.blocks.exchange.losses.add("reply", f"the client's protocol has no place for {what}")


class Relay(StreamWriter, ABC):
    """Passes a provider's own frames to a client of the same protocol. Opening frames wait for the first content."""

    def __init__(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> None:
        super().__init__(reply, progress)
        self.exchange = exchange
        self.held: list[bytes] = []
        self.final: Json | None = None  # The whole reply, where the protocol sends one.

    @abstractmethod
    def forward(self, event: Json, frame: bytes) -> None: ...

    def whole(self, payload: Json, body: bytes) -> bytes:
        self.final = payload
        return body


@dataclass(frozen=True)
class Codec:
    request_model: type
    # The fields that `read_request` takes and `write_request` gives. The rest are controls, which a pair maps.
    conversation_fields: frozenset[str]
    read_request: Callable[[Any, ExchangeState], Conversation]
    write_request: Callable[[Conversation, ExchangeState], Json]
    reply_reader: Callable[[Blocks], ReplyReader]
    stream_writer: Callable[[Reply, Progress], StreamWriter]
    write_reply: Callable[[Reply], Json]
    write_error: Callable[[Failure], Json]
    # For a provider of the client's own protocol.
    needs_lowering: Callable[[Json, ExchangeState], bool]
    prepare_relay: Callable[[Json, ExchangeState], Json]
    relay: Callable[[Reply, Progress, ExchangeState], Relay]


@dataclass(frozen=True)
class Pair:
    client: Codec
    provider: Codec
    # Moves sampling, limits, reasoning and format from the client's validated request to the provider's.
    map_controls: Callable[[Any, Json, ExchangeState], None]
