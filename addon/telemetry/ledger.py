"""Keeps each request's usage in the store: first as a row of the log, and later as a part of each day's totals."""

import asyncio
import logging
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any

from crosswire.addon.store import Store
from crosswire.addon.store.database import Database
from crosswire.addon.store.usage_rows import Total
from crosswire.addon.telemetry import totals
from crosswire.addon.telemetry.totals import Grouping
from crosswire.addon.telemetry.usage import Outcome
from crosswire.protocol import jsonio
from crosswire.translation.failure import Failure

FLUSH_SECONDS = 1.0
# A proxy leaves the log unpriced until it is this long, so most never load the price list.
SETTLE_ROWS = 10_000
MAX_LINES = 500_000  # At each level of the totals.
_MAX_UNWRITTEN = 100_000

logger = logging.getLogger(__name__)


class Ledger:
    """Writes each request's row to the store's log, and settles the log into totals whenever those are read."""

    def __init__(self, store: Store) -> None:
        self.pending: list[Outcome] = []  # Those that no write has taken yet.
        self._store = store
        self._unwritten: list[bytes] = []  # Rows that wait for the store to come back.
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[Any]] = set()  # The event loop holds tasks only weakly.
        self._lock = asyncio.Lock()
        self._trimmed_on: date | None = None
        self._failing = False
        store.before_close.append(self.flush)

    def record(self, outcome: Outcome) -> None:
        self.pending.append(outcome)
        if self._timer is None:
            self._flush_soon()

    async def flush(self) -> None:
        await asyncio.shield(self._start(self._write_or_warn()))

    async def totals(self, days: int | None, by: Sequence[Grouping]) -> list[Total]:
        """Lines that can be grouped `by` these names. They count every request but those still `pending`.

        `days` counts local calendar days, today included.
        """
        first_day = date.min
        if days:
            first_day = date.fromordinal(max(date.today().toordinal() - days + 1, 1))
        read = partial(Database.read_totals, level=totals.level_for(by), first_day=first_day.isoformat())
        async with self._lock:
            await self._write()
            while await self._settle_some():
                pass
            return await self._store.run(read)

    def _flush_soon(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(FLUSH_SECONDS, lambda: self._start(self._write_and_settle()))

    def _start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _write_and_settle(self) -> None:
        """Releases the lock between batches, so that closing does not wait for a long log to be settled."""
        is_long = await self._write_or_warn() >= SETTLE_ROWS
        with suppress(Failure):  # The next write tries again.
            while is_long:
                async with self._lock:
                    is_long = await self._settle_some()

    async def _write_or_warn(self) -> int:
        """Returns the log's length, or 0 if nothing was written."""
        async with self._lock:
            try:
                return await self._write()
            except Failure as failure:
                if not self._failing:
                    logger.warning("Usage is not being recorded, and waits in memory. %s", failure)
                self._failing = True
                return 0

    async def _write(self) -> int:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._unwritten += [jsonio.dumps(tuple(outcome.row())) for outcome in self.pending]
        self.pending = []
        if not self._unwritten:
            return 0
        rows = self._unwritten[-_MAX_UNWRITTEN:]
        self._unwritten = []
        try:
            # Shielded, since a caller that is cancelled would take the rows with it.
            length = await asyncio.shield(self._start(self._store.run(partial(Database.append_log, rows=rows))))
        except Failure:
            self._unwritten = rows
            if self._timer is None:
                self._flush_soon()
            raise
        self._failing = False
        return length

    async def _settle_some(self) -> bool:
        """Moves the log's oldest rows into the totals. Returns whether more may be left."""
        rows = await self._store.run(partial(Database.read_log, count=SETTLE_ROWS))
        if not rows:
            return False
        lines = await asyncio.to_thread(totals.totals_of, rows)
        is_settled = await self._store.run(partial(Database.settle, rows=rows, totals=lines))
        if self._trimmed_on != date.today():
            self._trimmed_on = date.today()
            for level in totals.LEVELS:
                await self._store.run(partial(Database.trim_totals, level=level, keep=MAX_LINES))
        return not is_settled or len(rows) == SETTLE_ROWS
