"""Server-sent events, as bytes: a frame is the lines between two blank ones, with LF endings."""

from crosswire.protocol import Json, WireError, jsonio

MAX_FRAME_BYTES = 64 << 20
DONE = b"data: [DONE]\n\n"


class Parser:
    """Takes reads of any size, and gives each frame once it is whole."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if pending := self._pending:
            # Only new bytes are searched, so a huge frame costs linear time.
            searched = len(pending) - 1
            pending += chunk
            end = pending.find(b"\n\n", searched)
            if (len(pending) if end < 0 else end) > MAX_FRAME_BYTES:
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
    if b"\n" not in data and (not before or before[-1] == 10):
        return data
    return b"\n".join(line[5:].removeprefix(b" ") for line in frame.split(b"\n") if line.startswith(b"data:"))


def data_frame(payload: Json) -> bytes:
    return b"data: %b\n\n" % jsonio.dumps(payload)


def event_frame(payload: Json) -> bytes:
    name = "".join(payload["type"].split())  # A relayed type is the provider's text, and must stay on its line.
    return b"event: %b\ndata: %b\n\n" % (name.encode(), jsonio.dumps(payload))
