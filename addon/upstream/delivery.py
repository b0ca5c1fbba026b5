"""Whether a request can have been read, when its connection ends with no reply.

A server may close an idle connection just as a request sets out on it. Such a request should be sent again. One that
the server has read must not be, since the model may be at work on it, and be paid for twice. TCP tells them apart:

- A clean close acknowledges all that had arrived by then. If some of the request is still unacknowledged, the server
  closed without it.
- If the request arrived at the last moment and was left unread, a reset follows the close. That is believed only of a
  connection that had been idle, and within about one round trip, since some servers end every connection so.
- A reset alone proves nothing: the server may have read the request first.
"""

import socket
import struct
import sys
from enum import Enum, auto

# How long a busy server may take between its last look at an idle connection and closing it.
CLOSING_SECONDS = 0.05


class Closure(Enum):
    CLOSED = auto()  # In good order, by TCP or by TLS.
    CLOSED_THEN_RESET = auto()
    FAILED = auto()  # Anything else, such as a reset alone, a broken record or a dead network.


def was_unread(
    closure: Closure, *, is_acknowledged: bool, had_been_idle: bool, seconds: float, round_trip: float
) -> bool:
    """Judge a request that was handed whole to the system `seconds` before the server closed."""
    if closure is Closure.FAILED:
        return False
    if not is_acknowledged:
        return True
    return closure is Closure.CLOSED_THEN_RESET and had_been_idle and seconds < round_trip + CLOSING_SECONDS


if sys.platform == "linux":
    import fcntl
    import termios

    def is_all_acknowledged(tcp: socket.socket) -> bool:
        answer = fcntl.ioctl(tcp.fileno(), termios.TIOCOUTQ, bytes(4))
        waiting_bytes: int = struct.unpack("i", answer)[0]
        return waiting_bytes == 0

elif sys.platform == "darwin":
    _SO_NWRITE = 0x1024

    def is_all_acknowledged(tcp: socket.socket) -> bool:
        # Bytes that reach a closed socket draw a reset, which empties the queue and leaves an error.
        return not (tcp.getsockopt(socket.SOL_SOCKET, _SO_NWRITE) or tcp.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

else:

    def is_all_acknowledged(tcp: socket.socket) -> bool:
        return True  # The system does not say, so the request may have been read.
