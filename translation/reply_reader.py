"""What each codec's reader of replies must do."""

from abc import ABC, abstractmethod

from crosswire.protocol import Json
from crosswire.translation.blocks import Blocks


class ReplyReader(ABC):
    """Turns a provider's reply into calls on `Blocks`. Raises `Failure` for its errors, `WireError` for garbage."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks

    @abstractmethod
    def whole(self, payload: Json) -> None:
        """Reads a reply that is not streamed."""

    @abstractmethod
    def event(self, payload: Json) -> None:
        """Reads one event of a stream."""

    def end(self, *, said_done: bool) -> None:  # noqa: B027
        """The stream is over, and no event has finished the reply. `said_done` means that it was not cut off."""

    @property
    def is_holding(self) -> bool:
        """It has read text of which the blocks have not heard yet."""
        return False

    @property
    def is_complete(self) -> bool:
        """The reply's ending and its usage have come, so only the stream's closing event is missing."""
        return False

    @property
    def has_ending(self) -> bool:
        """The provider has said how the reply ends. Its usage may be yet to come."""
        return self.is_complete
