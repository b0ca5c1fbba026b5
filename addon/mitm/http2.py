"""mitmproxy's HTTP/2 server, made fit for long streams on long-lived connections."""

import struct
from typing import Any

from h2.errors import ErrorCodes
from h2.stream import StreamState
from hyperframe.frame import GoAwayFrame
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as layers

_FRAME_HEAD = struct.Struct("!IBI")  # The length and the type together, the flags, the stream.
_SMALLEST_MAX_FRAME = 1 << 14  # Every peer takes this much.
_CLOSED_STREAMS_REMEMBERED = 128  # For frames that cross a reset. It is more than may be open at once.
_CAN_SEND = (StreamState.OPEN, StreamState.HALF_CLOSED_REMOTE)


class Http2Server(layers.Http2Server):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = self._on_goaway
        # h2 would remember the last 65,536.
        self.h2_conn._closed_streams._size_limit = _CLOSED_STREAMS_REMEMBERED  # type: ignore[attr-defined]

    def data_frame(self, stream_id: int, data: bytes) -> bytes | None:
        """Frames a token without h2's two state machines.

        None unless the data fits one frame and both flow-control windows, with nothing waiting before it.
        """
        connection = self.h2_conn
        stream = connection.streams.get(stream_id)
        if stream is None or stream.state_machine.state not in _CAN_SEND or connection.stream_buffers.get(stream_id):
            return None
        size = len(data)
        room = min(_SMALLEST_MAX_FRAME, stream.outbound_flow_control_window, connection.outbound_flow_control_window)
        if size > room:
            return None
        stream.outbound_flow_control_window -= size
        connection.outbound_flow_control_window -= size
        return _FRAME_HEAD.pack(size << 8, 0, stream_id) + data

    def waiting_bytes(self, stream_id: int) -> int:
        """How much is held back until the client opens its window."""
        waiting = self.h2_conn.stream_buffers.get(stream_id)
        if not waiting:
            return 0
        return sum(len(piece.data) for piece in waiting)

    def forget_stream(self, stream_id: int) -> None:
        """mitmproxy would keep an entry for every stream for the life of the connection."""
        self.streams.pop(stream_id, None)

    def _on_goaway(self, frame: GoAwayFrame) -> Any:
        """Without an error, GOAWAY only says that no more requests will come. h2 would drop the open streams."""
        connection = self.h2_conn
        if frame.error_code == ErrorCodes.NO_ERROR and connection.open_inbound_streams:
            return [], []  # The client closes the connection once it has its replies.
        return connection._receive_goaway_frame(frame)
