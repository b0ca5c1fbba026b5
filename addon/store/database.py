"""The store as its thread sees it: a backend that opens on first use, and a backlog for when it fails."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from crosswire.addon.store.backend import NO_LIMIT, Backend, Unusable, Unwritable, size_of
from crosswire.addon.store.backlog import Backlog, Write
from crosswire.addon.store.location import Settings
from crosswire.addon.store.usage_rows import Total

logger = logging.getLogger(__name__)


class Database:
    """Has the methods of a `Backend`, which describes them. Only `put` differs."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.backlog = Backlog()
        self.queued_at = 0.0  # When the operation that is now running was asked for.
        self._backend: Backend | None = None
        self._failed_at: float | None = None
        self._failure = ""

    def get(self, keys: Collection[str], max_bytes: int = NO_LIMIT) -> dict[str, bytes]:
        found = self.backlog.get(keys)
        if found:
            keys = [key for key in keys if key not in found]
        if not keys:
            return found
        with self._connection() as backend:
            return found | backend.get(keys, max_bytes)

    def put(self, records: Mapping[str, bytes], needed: Mapping[str, bytes] | None = None) -> bool:
        """Returns whether the backend has the records. If not, they wait in the backlog.

        `needed` are the older records that these point to. They wait with them, as the backend may be unreadable.
        """
        everything = {**(needed or {}), **records}
        write = Write(new_keys=tuple(records), keys=tuple(everything), size=size_of(everything))
        try:
            if not self._fits(write):
                raise Unwritable(f"the conversation is larger than the whole store ({self.settings.max_bytes} bytes)")
            self.write_backlog()
            with self._connection() as backend:
                backend.put(records)
        except Unusable as error:
            logger.warning("A reply could not be stored (%s), and waits in memory: %s", self.settings.name, error)
            self.backlog.add(write, everything)
            return False
        self.backlog.refresh(records)
        return True

    def delete(self, key: str, held: Collection[str]) -> None:
        self.write_backlog()
        with self._connection() as backend:
            backend.delete(key, held)
        for write in self.backlog.writes():
            if key in write.keys:
                self.backlog.remove(write)

    def claim(self, key: str, owner: str) -> bool:
        with self._connection() as backend:
            return backend.claim(key, owner)

    def append_log(self, rows: Sequence[bytes]) -> int:
        with self._connection() as backend:
            return backend.append_log(rows)

    def read_log(self, count: int) -> list[bytes]:
        with self._connection() as backend:
            return backend.read_log(count)

    def settle(self, rows: Sequence[bytes], totals: Sequence[Total]) -> bool:
        with self._connection() as backend:
            return backend.settle(rows, totals)

    def read_totals(self, level: str, first_day: str) -> list[Total]:
        with self._connection() as backend:
            return backend.read_totals(level, first_day)

    def trim_totals(self, level: str, keep: int) -> None:
        with self._connection() as backend:
            backend.trim_totals(level, keep)

    def write_backlog(self) -> None:
        """Oldest first. Stops with `Unusable` at the first write that fails."""
        for write in self.backlog.writes():
            if write.made_at < time.time() - self.settings.max_age:
                self.backlog.remove(write)
            elif self._fits(write):
                records = self.backlog.get(write.new_keys)
                with self._connection() as backend:
                    # A write that timed out may have got through, and must not count its holders twice.
                    if backend.get(records) != records:
                        backend.put(records)
                self.backlog.remove(write)

    def reconfigure(self, settings: Settings) -> None:
        self._disconnect()
        self.settings = settings
        self._failed_at = None

    def close(self) -> None:
        with suppress(Unusable):
            self.write_backlog()
        if self.backlog:
            logger.warning("%d replies were never stored (%s).", len(self.backlog), self.settings.name)
        self._disconnect()

    def _fits(self, write: Write) -> bool:
        """A larger one would evict everything else, and then part of itself."""
        return write.size <= self.settings.max_bytes

    @contextmanager
    def _connection(self) -> Iterator[Backend]:
        # Operations that waited behind a failure share it, or a hung server would cost each a time-out in turn.
        if self._failed_at is not None and self.queued_at <= self._failed_at:
            raise Unusable(self._failure)
        try:
            if self._backend is None:
                self._backend = self.settings.connect()
            yield self._backend
        except Unusable as error:
            if self._backend is None or not isinstance(error, Unwritable):
                self._disconnect()
                self._failed_at = time.perf_counter()
                self._failure = str(error)
            raise

    def _disconnect(self) -> None:
        backend = self._backend
        self._backend = None
        if backend:
            backend.close()
