"""Connections to providers, kept open and shared by all clients."""

import asyncio
import time
from collections import defaultdict
from functools import partial
from urllib.request import proxy_bypass

from mitmproxy import ctx, http
from mitmproxy.net.http import url
from mitmproxy.net.server_spec import ServerSpec
from mitmproxy.proxy.mode_specs import ProxyMode, UpstreamMode

from crosswire.addon.mitm.connection import Connection
from crosswire.addon.upstream.interface import Endpoint, Listener
from crosswire.protocol import Header

IDLE_SECONDS = 30.0
_MOST_REQUESTS = 1000  # mitmproxy's HTTP/2 layer keeps a little for each.
_MOST_IDLE = 200  # Each holds buffers, and bursts to different providers would add up.
_TAIL_SECONDS = 2.0  # How long the end of the HTTP body may lag behind the reply's last event.
_STALE_AFTER_SECONDS = 1.0

type _Place = tuple[bool, str, int]


class Pool:
    def __init__(self) -> None:
        self._idle: defaultdict[_Place, dict[Connection, float]] = defaultdict(dict)

    def send(self, endpoint: Endpoint, headers: list[Header], body: bytes, listener: Listener) -> "_Transfer":
        idle = self._idle[endpoint[:3]]
        while idle:
            connection, since = idle.popitem()  # The newest, so that a surplus grows old and is closed.
            if not connection.is_closed:
                transfer = _Transfer(self, endpoint, headers, body, listener)
                return transfer.start(connection, may_be_stale=time.monotonic() - since > _STALE_AFTER_SECONDS)
        return _Transfer(self, endpoint, headers, body, listener).start(self.connect(endpoint), may_be_stale=False)

    def connect(self, endpoint: Endpoint) -> Connection:
        address = endpoint.host, endpoint.port
        return Connection(endpoint.tls, address, _upstream_proxy(endpoint.host), partial(self._keep, endpoint[:3]))

    def close_idle(self, older_than: float = IDLE_SECONDS) -> None:
        now = time.monotonic()
        for place, idle in list(self._idle.items()):
            for connection in [each for each, since in idle.items() if each.is_closed or now - since >= older_than]:
                connection.close()
                del idle[connection]
            if not idle:
                del self._idle[place]

    def _keep(self, place: _Place, connection: Connection) -> None:
        if connection.requests >= _MOST_REQUESTS:
            return connection.close()
        self._idle[place][connection] = time.monotonic()
        if sum(map(len, self._idle.values())) > _MOST_IDLE:
            fullest = max(self._idle.values(), key=len)
            oldest = next(iter(fullest))
            del fullest[oldest]
            oldest.close()
        return None


def _upstream_proxy(host: str) -> ServerSpec | None:
    for mode in map(ProxyMode.parse, ctx.options.mode):
        if isinstance(mode, UpstreamMode) and not proxy_bypass(host):  # NO_PROXY, for local servers.
            return mode.scheme, mode.address
    return None


class _Transfer:
    """One request on a pooled connection. It stands between the two, since the connection outlives the listener."""

    def __init__(self, pool: Pool, endpoint: Endpoint, headers: list[Header], body: bytes, listener: Listener) -> None:
        self._pool, self._endpoint, self._headers, self._body = pool, endpoint, headers, body
        self._listener = listener
        self._timer: asyncio.TimerHandle | None = None
        self.on_connected, self.on_head, self.on_data = listener.on_connected, listener.on_head, listener.on_data

    def start(self, connection: Connection, *, may_be_stale: bool) -> "_Transfer":
        self._connection = connection
        self._retry_until = time.monotonic() + _STALE_AFTER_SECONDS if may_be_stale else 0
        connection.send(self._request(), self._body, self)
        return self

    def _request(self) -> http.Request:
        tls, host, port, path, method = self._endpoint
        scheme = "https" if tls else "http"
        authority = url.hostport(scheme, f"[{host}]" if ":" in host else host, port).encode("idna")
        fields = [(b"host", authority), *self._headers, (b"content-length", b"%d" % len(self._body))]
        fields.append((b"accept-encoding", b"identity"))  # A compressed stream may be held back by the compressor.
        by_proxy = bool(self._connection.server.via) and not tls
        if by_proxy and (login := ctx.master.addons.get("upstreamauth").auth):
            fields.append((b"proxy-authorization", login))
        target = authority if by_proxy else b""
        line = method.encode(), scheme.encode(), target, path.encode(), b"HTTP/1.1"
        return http.Request(host, port, *line, http.Headers(fields), None, None, 0.0, None)

    def on_end(self) -> None:
        if self._timer:
            self._timer.cancel()
        else:
            self._listener.on_end()

    def on_error(self, reason: str) -> None:
        if self._timer:
            self._timer.cancel()
        elif time.monotonic() < self._retry_until and not self._connection.has_answered:
            # The provider had given up on this idle connection, so it never saw the request.
            self.start(self._pool.connect(self._endpoint), may_be_stale=False)
        else:
            self._listener.on_error(reason)

    def pause(self) -> None:
        if self._connection.listener is self:
            self._connection.pause()

    def resume(self) -> None:
        if self._connection.listener is self:
            self._connection.resume()

    def close(self, *, finished: bool) -> None:
        connection = self._connection
        if connection.listener is not self:
            return
        if finished:
            self.resume()
            self.on_data = _ignore
            self._timer = asyncio.get_running_loop().call_later(_TAIL_SECONDS, connection.close)
        else:
            connection.listener = None
            connection.close()


def _ignore(data: bytes) -> None:
    pass
