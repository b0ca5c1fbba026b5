"""One store for conversation state and usage, kept off the event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from crosswire.addon.store.backend import Unusable
from crosswire.addon.store.database import Database
from crosswire.addon.store.files import data_folder
from crosswire.addon.store.location import Settings
from crosswire.protocol import WireError
from crosswire.translation.failure import Failure

__all__ = ["Store", "data_folder", "open_store"]

RETRY_SECONDS = 1.0


class Store:
    """Runs operations on the database, in order, on a thread of its own."""

    def __init__(self, settings: Settings) -> None:
        self.before_close: list[Callable[[], Awaitable[None]]] = []
        self._settings = settings
        self._database = Database(settings)
        self._thread = _new_thread()
        self._retrying: asyncio.Task[None] | None = None

    async def run[T](self, operation: Callable[[Database], T]) -> T:
        """Raises a 503 `Failure` if the operation needs the backend and cannot use it."""
        queued_at = time.perf_counter()
        try:
            return await asyncio.wrap_future(self._thread.submit(self._run, operation, queued_at))
        finally:
            if self._database.backlog and (self._retrying is None or self._retrying.done()):
                self._retrying = asyncio.create_task(self._retry_backlog())

    def reconfigure(self, location: str | None, days: float, max_bytes: int) -> None:
        """The old backend closes after the operations that are queued. All later ones go to the new backend."""
        settings = Settings.of(location, days, max_bytes)
        if settings != self._settings:
            self._settings = settings
            self._thread.submit(self._database.reconfigure, settings)

    async def close(self) -> None:
        """Waits for all writes, then closes the files and the thread. Using the store afterwards opens it again."""
        for flush in self.before_close:
            await flush()
        await self.run(Database.close)
        if self._retrying:
            self._retrying.cancel()
        self._thread.shutdown()
        self._thread = _new_thread()

    def _run[T](self, operation: Callable[[Database], T], queued_at: float) -> T:
        database = self._database
        database.queued_at = queued_at
        try:
            return operation(database)
        except WireError:
            raise Failure(503, f"Crosswire's store ({database.settings.name}) holds a damaged record.") from None
        except Unusable as error:
            raise Failure(503, f"Crosswire cannot use its store ({database.settings.name}): {error}") from None

    async def _retry_backlog(self) -> None:
        while self._database.backlog:
            await asyncio.sleep(RETRY_SECONDS)
            with suppress(Failure):
                await self.run(Database.write_backlog)


def open_store(location: str | None, days: float, max_bytes: int) -> Store:
    """Touches nothing until the first operation."""
    return Store(Settings.of(location, days, max_bytes))


def _new_thread() -> ThreadPoolExecutor:
    """It starts with its first operation."""
    return ThreadPoolExecutor(1, "crosswire-store")
