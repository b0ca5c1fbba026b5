"""Server-sent events, as bytes: a frame is the lines between two blank ones, with LF endings."""

from collections.abc import Iterable, Mapping

from crosswire.protocol import WireError, jsonio

# A name, which may be empty, and one line of data. A plain tuple, since there is one for each token.
type Event = tuple[bytes, bytes]

MAX_FRAME_BYTES = 64 << 20
DONE: Event = (b"", b"[DONE]")
KEEP_ALIVE: Event = (b"", b"")  # With no data, it is framed as a comment.

# Bytes are searched several times faster for a number than for other bytes.
_LINE_FEED = ord("\n")
_CARRIAGE_RETURN = ord("\r")


class Parser:
    """Takes reads of any size, and gives each frame once it is whole."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk:
            chunk = chunk.removeprefix(b"\n")
            self._after_cr = False
        if _CARRIAGE_RETURN in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        pending = self._pending
        if pending:
            # Only new bytes are searched, so a huge frame costs linear time.
            searched = len(pending) - 1
            pending += chunk
            end = pending.find(b"\n\n", searched)
            if end > MAX_FRAME_BYTES or (end < 0 and len(pending) > MAX_FRAME_BYTES):
                raise WireError(f"one event is larger than {MAX_FRAME_BYTES >> 20} MiB")
            if end < 0:
                return []
            chunk = bytes(pending)
            pending.clear()
        frames = chunk.split(b"\n\n")
        pending += frames.pop()
        return frames

    def end(self) -> bytes:
        """What is left. Some providers leave out the last blank line."""
        return bytes(self._pending).strip()


def data_of(frame: bytes) -> bytes:
    """The frame's data, give or take white space at its ends. Empty for a comment."""
    before, _, data = frame.partition(b"data:")
    if _LINE_FEED not in data and (not before or before[-1] == _LINE_FEED):
        return data
    return b"\n".join(line[5:].removeprefix(b" ") for line in frame.split(b"\n") if line.startswith(b"data:"))


def event_of(frame: bytes) -> Event:
    """For a frame that has its name first, as those do that are written here."""
    name = b""
    if frame.startswith(b"event:"):
        name = frame[6 : frame.find(b"\n")].strip()
    return name, data_of(frame).strip()


def unnamed(payload: Mapping[str, object]) -> Event:
    return b"", jsonio.dumps(payload)


def named(payload: Mapping[str, object]) -> Event:
    """An event that is named by its `type`."""
    return name_for(payload["type"]), jsonio.dumps(payload)


def name_for(kind: object) -> bytes:
    """A relayed type is the provider's text, and must stay on its line."""
    return b"".join(str(kind).encode().split())


def frame(events: Iterable[Event]) -> bytes:
    pieces: list[bytes] = []
    for name, data in events:
        if name:
            pieces += (b"event: ", name, b"\ndata: ", data, b"\n\n")
        elif data:
            pieces += (b"data: ", data, b"\n\n")
        else:
            pieces.append(b": keep-alive\n\n")
    return b"".join(pieces)
