"""One request on a pooled connection. It stands between the two, since the connection outlives the listener."""

import asyncio

from crosswire.addon.upstream.host import OPEN_SECONDS, Host
from crosswire.addon.upstream.interface import Listener
from crosswire.protocol import Header

_TAIL_SECONDS = 2.0  # How long the end of the HTTP body may lag behind the reply's last event.
_MOST_RESENDS = 3


class PooledTransfer:
    def __init__(self, host: Host, head: bytes, body: bytes, listener: Listener, *, counts_as_use: bool) -> None:
        self.head = head
        self.body = body
        self._host = host
        self._listener = listener
        self._counts_as_use = counts_as_use
        self._resends = 0
        self._tail_timer: asyncio.TimerHandle | None = None
        pooled = host.take()
        self._connection = pooled or host.connect(seconds=None)
        self._connection.send(self, is_from_pool=pooled is not None)

    # The gateway calls these.

    def pause(self) -> None:
        if self._connection.request is self:
            self._connection.pause()

    def resume(self) -> None:
        if self._connection.request is self:
            self._connection.resume()

    def close(self, *, finished: bool) -> None:
        if self._connection.request is not self or self._tail_timer:
            return
        if finished:
            self._connection.resume()
            self._tail_timer = asyncio.get_running_loop().call_later(_TAIL_SECONDS, self._connection.close)
        else:
            self._connection.close()

    # The connection calls these.

    def on_connected(self) -> None:
        if self._counts_as_use:
            self._host.note_use()
        self._listener.on_connected()

    def on_head(self, status: int, headers: list[Header]) -> None:
        self._listener.on_head(status, headers)

    def on_data(self, data: bytes) -> None:
        if not self._tail_timer:
            self._listener.on_data(data)

    def on_end(self) -> None:
        if self._counts_as_use:
            self._host.note_use()  # A reply may take longer than a use is remembered.
        if self._tail_timer:
            self._tail_timer.cancel()
        else:
            self._listener.on_end()

    def on_error(self, reason: str) -> None:
        if self._tail_timer:
            self._tail_timer.cancel()
        else:
            self._listener.on_error(reason)

    def on_unread(self, reason: str) -> None:
        if self._tail_timer or self._resends == _MOST_RESENDS:
            self.on_error(reason)
            return
        self._resends += 1
        # On a new connection, since whatever closed this one may be closing the other idle ones too.
        self._connection = self._host.connect(seconds=OPEN_SECONDS)
        self._connection.send(self, is_from_pool=False)


class UnsentTransfer:
    """A request that cannot be written. Its listener hears so once the caller has the transfer, as with any other."""

    def __init__(self, listener: Listener, reason: str) -> None:
        self._report = asyncio.get_running_loop().call_soon(listener.on_error, reason)

    def pause(self) -> None:
        pass

    def resume(self) -> None:
        pass

    def close(self, *, finished: bool) -> None:
        self._report.cancel()
