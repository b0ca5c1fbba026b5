"""The client's side of a generation. It outlives an attempt, so that a fallback can carry on the same stream."""

import asyncio
from enum import Enum, auto

from crosswire.addon.gateway.client import Client
from crosswire.protocol import Header
from crosswire.translation.events import Progress

# A stream's headers are held back, so that an early failure gets a real HTTP status: providers often open a stream
# and then fail at once.
HEADERS_WAIT_SECONDS = 30.0
HEADERS_WAIT_AFTER_EVENT_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 10.0


class StreamState(Enum):
    NOT_OPENED = auto()  # The client can still be given any HTTP status.
    OPENING = auto()  # Other addons are looking at the headers.
    OPEN = auto()


class Downstream:
    def __init__(self, client: Client, *, wants_stream: bool, content_type: bytes) -> None:
        self.client = client
        self.wants_stream = wants_stream
        self.state = StreamState.NOT_OPENED
        self.progress = Progress()
        self._content_type = content_type
        self._loop = asyncio.get_running_loop()
        self.quiet_since = self._loop.time()

    async def send(self, data: bytes, headers: list[Header]) -> bool:
        """Writes to the stream, which is opened with `headers` if need be. False when the client has fallen behind."""
        if self.state is StreamState.NOT_OPENED:
            self.state = StreamState.OPENING
            await self.client.begin([(b"content-type", self._content_type), *headers])
            self.state = StreamState.OPEN
        self.quiet_since = self._loop.time()
        return self.client.write(data)

    def keep_alive_at(self, first_event_at: float | None) -> float | None:
        """When the client must next hear from us, given the time of the provider's first event."""
        if not self.wants_stream:
            return None
        if self.state is not StreamState.NOT_OPENED:
            return self.quiet_since + KEEP_ALIVE_SECONDS
        latest = self.quiet_since + HEADERS_WAIT_SECONDS
        if first_event_at is None:
            return latest
        return min(latest, first_event_at + HEADERS_WAIT_AFTER_EVENT_SECONDS)
