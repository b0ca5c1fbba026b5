"""mitmproxy's HTTP layer, made to use our servers (`http1.py`, `http2.py`) and our streams (`stream.py`)."""

from typing import cast

from mitmproxy import ctx
from mitmproxy.proxy import events, tunnel
from mitmproxy.proxy.layer import CommandGenerator, Layer, NextLayer
from mitmproxy.proxy.layers import http as layers

from crosswire.addon.mitm.http1 import Http1Server
from crosswire.addon.mitm.http2 import Http2Server
from crosswire.addon.mitm.messages import shallow_copy
from crosswire.addon.mitm.stream import GatewayStream, Resume, Traffic

ADDON_NAME = "crosswire"


def adopt(next_layer: NextLayer) -> None:
    """Lets mitmproxy choose the layers as usual, and makes the HTTP one ours."""
    ctx.master.addons.get("nextlayer").next_layer(next_layer)
    chosen = next_layer.layer
    while isinstance(chosen, tunnel.TunnelLayer):
        chosen = chosen.child_layer
    if type(chosen) is layers.HttpLayer:
        chosen.__class__ = GatewayLayer


def _current_traffic() -> Traffic | None:
    """Looked up for each request, since a connection outlives a reload of the addon, and its removal."""
    addon = ctx.master.addons.get(ADDON_NAME)
    if addon is None:
        return None
    return cast("Traffic | None", addon.traffic)


class GatewayLayer(layers.HttpLayer):
    def make_stream(self, stream_id: int) -> CommandGenerator[None]:
        traffic = _current_traffic()
        if traffic is None:
            return super().make_stream(stream_id)
        context = shallow_copy(self.context)  # `fork` would also make a server connection, only to throw it away.
        context.layers = context.layers.copy()
        stream = GatewayStream(context, stream_id, self, traffic)
        self.streams[stream_id] = stream
        return self.event_to_child(stream, events.Start())

    def event_to_child(self, child: Layer, event: events.Event) -> CommandGenerator[None]:
        if type(event) is layers.RequestHeaders and not isinstance(child, layers.HttpStream):
            # The request is on its way to a server, so it needs the credentials that its flow hides.
            stream = self.streams[event.stream_id]
            if isinstance(stream, GatewayStream):
                event.request = stream.head.with_credentials(event.request)
        return super().event_to_child(child, event)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if type(event) is Resume:
            return self.event_to_child(self._child_toward(event.stream), event)
        if type(event) is events.Start:
            self._choose_server()
        return cast("CommandGenerator[None]", super()._handle_event(event))  # Unquoted, the type is built each time.

    def _child_toward(self, stream: GatewayStream) -> GatewayStream:
        """The stream itself if it is in this layer, or else the CONNECT stream that it is inside."""
        while stream.parent is not self and stream.tunnel:
            stream = stream.tunnel
        return stream

    def _choose_server(self) -> None:
        """mitmproxy keeps a server that it finds in place."""
        client = self.context.client
        traffic = _current_traffic()
        if traffic is None or layers.is_h3_alpn(client.alpn):
            return
        if client.alpn == b"h2":
            self.connections[client] = Http2Server(self.context.fork())
        else:
            self.connections[client] = Http1Server(self.context.fork(), traffic.gateway)
