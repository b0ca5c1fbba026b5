"""One store for conversation state and usage, kept off the event loop."""

import asyncio
import os
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from crosswire.addon.store.backend import Backend, Unusable
from crosswire.protocol import WireError
from crosswire.translation.failure import Failure


class Store:
    def __init__(self, name: str, max_bytes: int, connect: Callable[[], Backend]) -> None:
        self.name = name  # Safe to show.
        self.max_bytes = max_bytes
        self.before_close: list[Callable[[], Awaitable[None]]] = []
        self._connect = connect
        self._backend: Backend | None = None
        self._worker = ThreadPoolExecutor(1, "crosswire-store")
        self._failed_at, self._cause = float("-inf"), ""

    async def run[T](self, operation: Callable[[Backend], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, self._run, operation, time.perf_counter())

    async def close(self) -> None:
        """Waits for all writes. A request still under way may use the store afterwards, which opens it again."""
        for flush in self.before_close:
            await flush()
        await asyncio.get_running_loop().run_in_executor(self._worker, self._disconnect)

    def _run[T](self, operation: Callable[[Backend], T], queued_at: float) -> T:
        # Operations that waited behind a failure share it, or a hung server would cost each a time-out in turn.
        if queued_at > self._failed_at:
            try:
                self._backend = self._backend or self._connect()
                return operation(self._backend)
            except WireError:
                raise Failure(503, f"Crosswire's store ({self.name}) holds a damaged record.") from None
            except Unusable as error:
                self._disconnect()
                self._failed_at, self._cause = time.perf_counter(), str(error)
        raise Failure(503, f"Crosswire cannot use its store ({self.name}): {self._cause}")

    def _disconnect(self) -> None:
        backend, self._backend = self._backend, None
        if backend:
            backend.close()


def open_store(location: str | None, days: float, max_bytes: int) -> Store:
    """Touches nothing until the first operation."""
    place = (location or "").strip() or str(data_folder() / "store.sqlite3")
    scheme, is_url, rest = place.partition("://")
    scheme, max_age = scheme.lower(), days * 86_400

    def connect() -> Backend:
        if not is_url:
            from crosswire.addon.store.sqlite import SqliteBackend

            return SqliteBackend(Path(os.path.expanduser(place)), max_age, max_bytes)
        if scheme not in ("redis", "rediss"):
            raise Unusable("`store` must be a file's path, or a redis:// or rediss:// URL")
        try:
            from crosswire.addon.store.redis import RedisBackend
        except ImportError:
            raise Unusable("the redis package is missing; install Crosswire with its extra, crosswire[redis]") from None
        return RedisBackend(f"{scheme}://{rest}", max_age, max_bytes)

    return Store(scheme if is_url else place, max_bytes, connect)


def data_folder() -> Path:
    usual = {"darwin": "~/Library/Application Support", "win32": os.environ.get("LOCALAPPDATA") or "~/AppData/Local"}
    chosen = os.environ.get("XDG_DATA_HOME", "")
    # The XDG specification says to ignore a relative path.
    base = chosen if os.path.isabs(chosen) else usual.get(sys.platform, "~/.local/share")
    return Path(os.path.expanduser(base), "crosswire")
