"""The connections to one address. While the address is in use, one is kept open, so that no request waits for one."""

import time
from collections.abc import Callable

from crosswire.addon.upstream.connection import Connection
from crosswire.addon.upstream.dialer import Dialer

IN_USE_SECONDS = 600.0
# An idle connection may die unseen, when a network changes or a gateway forgets it, so none is trusted for long.
IDLE_SECONDS = 30.0
RENEW_AFTER_SECONDS = 25.0
OPEN_SECONDS = 10.0  # For a connection that no request's own `connect` time-out watches.
FIRST_BACK_OFF_SECONDS = 1.0
_LONGEST_BACK_OFF_SECONDS = 120.0
_SHORT_LIFE_SECONDS = 2.0  # If a provider closes an unused connection this soon, we wait before we open another.


class Host:
    """Its times are by the wall clock, which unlike the monotonic one runs on while a laptop sleeps."""

    def __init__(self, dialer: Dialer, limit_idle: Callable[[], None]) -> None:
        self.dialer = dialer
        self.idle: dict[Connection, float] = {}  # And since when, the oldest first.
        self._limit_idle = limit_idle
        self._connections: set[Connection] = set()
        self._opening_spare: Connection | None = None  # A spare is opened before any request needs it.
        self._in_use_until = 0.0
        self._back_off = 0.0
        self._no_spare_until = 0.0
        self._is_retired = False

    def take(self) -> Connection | None:
        """Return a connection that is open or on its way, if there is one."""
        while self.idle:
            connection, since = self.idle.popitem()  # The newest, so that a surplus grows old and is closed.
            if time.time() - since < IDLE_SECONDS:
                self._back_off = 0.0
                return connection
            connection.close()
        spare = self._opening_spare
        self._opening_spare = None
        return spare

    def connect(self, *, seconds: float | None) -> Connection:
        connection = Connection(self.dialer, self, seconds_to_open=seconds)
        self._connections.add(connection)
        return connection

    def note_use(self) -> None:
        self._in_use_until = time.time() + IN_USE_SECONDS

    def is_forgotten(self) -> bool:
        return not self._connections and time.time() >= self._in_use_until

    def tend(self) -> None:
        self._keep_one_ready()
        now = time.time()
        for connection, since in list(self.idle.items()):
            if now - since >= IDLE_SECONDS:
                connection.close()

    def retire(self) -> None:
        """Close what is not carrying a request now, and the rest as they finish."""
        self._is_retired = True
        for connection in list(self._connections):
            if not connection.request:
                connection.close()

    def on_idle(self, connection: Connection) -> None:
        if connection is self._opening_spare:
            self._opening_spare = None
        if self._is_retired:
            connection.close()
        else:
            self.idle[connection] = time.time()
            self._limit_idle()

    def on_closed(self, connection: Connection) -> None:
        self._connections.discard(connection)
        self.idle.pop(connection, None)
        if connection is self._opening_spare:
            self._opening_spare = None
        if not connection.was_used:
            self._adjust_back_off(connection)
        self._keep_one_ready()

    def _adjust_back_off(self, unused: Connection) -> None:
        if unused.opened_at is not None and time.monotonic() - unused.opened_at >= _SHORT_LIFE_SECONDS:
            self._back_off = 0.0
        else:
            self._back_off = min(max(2 * self._back_off, FIRST_BACK_OFF_SECONDS), _LONGEST_BACK_OFF_SECONDS)
        self._no_spare_until = time.time() + self._back_off

    def _keep_one_ready(self) -> None:
        now = time.time()
        if self._is_retired or not self._no_spare_until <= now < self._in_use_until:
            return
        if len(self._connections) > len(self.idle):
            return  # One is opening, or will be idle when its reply ends.
        if all(now - since >= RENEW_AFTER_SECONDS for since in reversed(self.idle.values())):
            self._opening_spare = self.connect(seconds=OPEN_SECONDS)
