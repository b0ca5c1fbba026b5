"""A stream's two forms: server-sent events, and for a request without `alt=sse`, one JSON array.

Google's clients fail on an SSE comment and on `[DONE]`, so neither is ever written.
"""

from collections.abc import Iterable

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.events import StreamWriter

_BARE = b"bare"  # Gemini's events have no names. This one marks bytes that go out as they are.
# Not `{}`: after a chunk with no parts, a chat in Google's Python SDK leaves the whole turn out of its history.
_KEEP_ALIVE = b'{"candidates":[{"content":{"role":"model","parts":[{"text":""}]},"index":0}]}'


def wants_array(request: Json) -> bool:
    return request.get("alt") == "json"


def frame(events: Iterable[sse.Event]) -> bytes:
    pieces: list[bytes] = []
    for name, data in events:
        if name:
            pieces.append(data)
        else:
            pieces += (b"data: ", data, b"\r\n\r\n")
    return b"".join(pieces)


class Chunks:
    """Adds a stream's chunks to a writer's events. `progress` counts them, since a fallback carries on the array."""

    def __init__(self, writer: StreamWriter) -> None:
        self._events = writer.events
        self._progress = writer.progress
        self._is_array = wants_array(writer.reply.request)

    def add(self, data: bytes) -> None:
        if not self._is_array:
            self._events.append((b"", data))
            return
        separator = b",\r\n"
        if not self._progress.sequence:
            separator = b"["
        self._progress.sequence += 1
        self._events.append((_BARE, separator + data))

    def keep_alive(self) -> None:
        self.add(_KEEP_ALIVE)

    def end(self) -> None:
        if self._is_array:
            self._events.append((_BARE, b"]"))

    def end_with(self, error: Json) -> None:
        if self._is_array:
            self.add(jsonio.dumps(error))
            self.end()
        else:
            self._events.append((_BARE, jsonio.dumps(error)))  # In an event, Gemini CLI would lose the message.
