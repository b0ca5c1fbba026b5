"""HTTP/2. A token is one DATA frame, which h2 takes through two state machines; a plain one needs neither."""

import struct
from typing import Any

from h2.stream import StreamState
from hyperframe.frame import GoAwayFrame
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import Http2Client, Http2Server

_HEAD = struct.Struct("!IBI")  # The length and the type together, the flags, the stream.
_LEAST_MAX_FRAME = 1 << 14  # Every peer takes this much.
# h2 never hears of what is taken here, so it does not refill the window for it. That window is 2 GiB.
_MOST_UNACCOUNTED_BYTES = 256 << 20
_CLOSED_STREAMS_REMEMBERED = 128  # For frames that cross a reset. As many as may be open at once, and more.
_RECEIVING = (StreamState.OPEN, StreamState.HALF_CLOSED_LOCAL)
_SENDING = (StreamState.OPEN, StreamState.HALF_CLOSED_REMOTE)


class BatchingHttp2Client(Http2Client):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_spent = False  # It takes no further request.
        self._unaccounted = 0
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = self._on_goaway

    def take_content(self, data: bytes) -> tuple[bytes, int]:
        """The content of the plain, whole DATA frames that `data` begins with, and where they end."""
        connection = self.h2_conn
        stream = connection.streams.get(connection.highest_outbound_stream_id)
        unread = connection.incoming_buffer
        if (
            not stream
            or unread._data
            or unread._headers_buffer
            or not stream.state_machine.headers_received
            or stream.state_machine.state not in _RECEIVING
            or stream._expected_content_length is not None  # h2 checks it, so it must see every byte.
        ):
            return b"", 0
        pieces, position = [], 0
        while position + _HEAD.size <= len(data):
            length_and_type, flags, stream_id = _HEAD.unpack_from(data, position)
            end = position + _HEAD.size + (length_and_type >> 8)
            if length_and_type & 0xFF or flags or stream_id != stream.stream_id or end > len(data):
                break
            pieces.append(data[position + _HEAD.size : end])
            position = end
        self._unaccounted += position
        self.is_spent |= self._unaccounted > _MOST_UNACCOUNTED_BYTES
        return b"".join(pieces), position

    def _on_goaway(self, frame: GoAwayFrame) -> Any:
        """Load balancers retire a connection so, and finish the reply under way. h2 would drop that reply."""
        connection = self.h2_conn
        if frame.error_code or not self.streams or frame.last_stream_id < connection.highest_outbound_stream_id:
            return connection._receive_goaway_frame(frame)
        self.is_spent = True
        return [], []


def data_frame(server: Http2Server, stream_id: int, data: bytes) -> bytes | None:
    """None unless the data fits one frame and both windows, with nothing waiting before it."""
    connection, size = server.h2_conn, len(data)
    stream = connection.streams.get(stream_id)
    if (
        not stream
        or stream.state_machine.state not in _SENDING
        or connection.stream_buffers.get(stream_id)
        or size > min(_LEAST_MAX_FRAME, stream.outbound_flow_control_window, connection.outbound_flow_control_window)
    ):
        return None
    stream.outbound_flow_control_window -= size
    connection.outbound_flow_control_window -= size
    return _HEAD.pack(size << 8, 0, stream_id) + data


def forget_stream(server: Http2Server, stream_id: int) -> None:
    """mitmproxy keeps a little of every stream for the life of the connection, and h2 of the last 65,536."""
    server.streams.pop(stream_id, None)
    server.h2_conn._closed_streams._size_limit = _CLOSED_STREAMS_REMEMBERED  # type: ignore[attr-defined]
