"""Load balancers retire an HTTP/2 connection with GOAWAY, and finish the reply under way. h2 would drop that reply."""

from typing import Any

from hyperframe.frame import GoAwayFrame
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import Http2Client


class DrainingHttp2Client(Http2Client):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_draining = False
        self.h2_conn._frame_dispatch_table[GoAwayFrame] = self._on_goaway

    def _on_goaway(self, frame: GoAwayFrame) -> Any:
        connection = self.h2_conn
        if frame.error_code or not self.streams or frame.last_stream_id < connection.highest_outbound_stream_id:
            return connection._receive_goaway_frame(frame)
        self.is_draining = True
        return [], []
