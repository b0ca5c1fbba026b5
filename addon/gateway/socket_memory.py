"""The histories that WebSocket clients go on from. They are never written down, and end with their connection."""

from crosswire.translation.socket_turns import SocketHistory

MAX_BYTES = 64 << 20  # For all connections together.

type _Lane = tuple[str, str | None]  # A connection's id, and a lane's name.


class SocketMemory:
    """Holds the latest turn of each lane. When it is full, the lanes that were used longest ago are forgotten."""

    def __init__(self) -> None:
        self._histories: dict[_Lane, SocketHistory] = {}
        self._size = 0

    def get(self, lane: _Lane) -> SocketHistory | None:
        return self._histories.get(lane)

    def put(self, lane: _Lane, history: SocketHistory) -> None:
        self.forget(lane)
        if len(history.items) > MAX_BYTES:
            return
        self._histories[lane] = history
        self._size += len(history.items)
        while self._size > MAX_BYTES:
            self.forget(next(iter(self._histories)))

    def forget(self, lane: _Lane) -> None:
        history = self._histories.pop(lane, None)
        if history:
            self._size -= len(history.items)
