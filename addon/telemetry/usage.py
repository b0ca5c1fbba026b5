"""What each request used, and what it cost. No prompt is kept."""

import asyncio
import logging
import re
import time
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache, partial
from typing import Any, NamedTuple

from crosswire.addon.store import Store
from crosswire.addon.store.database import Database
from crosswire.addon.store.usage_rows import Figures, Total, UsageRow
from crosswire.addon.telemetry import totals
from crosswire.addon.telemetry.prices import Price
from crosswire.addon.telemetry.totals import Grouping
from crosswire.protocol import Protocol, jsonio
from crosswire.translation.failure import Failure, shorten

__all__ = ["Grouping", "Ledger", "Outcome", "Row", "cost"]

FLUSH_SECONDS = 1.0
# A proxy leaves the log unpriced until it is this long, so most never load the price list.
SETTLE_ROWS = 10_000
MAX_LINES = 500_000  # At each level of the totals.
_MAX_UNWRITTEN = 100_000
_MAX_NAME_LENGTH = 200
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|[?#].*")

logger = logging.getLogger(__name__)


@dataclass(slots=True, kw_only=True)
class Outcome:
    """One client request, however many attempts it took."""

    status: int
    failed: bool = False  # A stream can fail after its status of 200.
    time: float = field(default_factory=time.time)
    requested_model: str = ""
    upstream_model: str = ""
    provider: str = ""
    base_url: str = ""
    price: Price | None = None  # The user's own.
    route: str = ""
    key: str = ""  # The access key's name.
    role: str = ""
    session: str = ""
    flow_id: str = ""
    client_protocol: Protocol | None = None
    provider_protocol: Protocol | None = None
    attempts: int = 0
    seconds: float = 0.0
    input_tokens: int = 0  # Includes those read from and written to the cache.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    hour_cache_write_tokens: int = 0  # Those of the writes that stay for an hour.
    output_tokens: int = 0  # Includes reasoning.
    reasoning_tokens: int = 0
    losses: int = 0

    @property
    def model(self) -> str:
        return shorten(self.upstream_model or self.requested_model, _MAX_NAME_LENGTH)

    def row(self) -> UsageRow:
        return UsageRow(
            int(self.time),
            _storable(self.model),
            _storable(self.provider),
            without_secrets(self.base_url),
            self.failed,
            self.input_tokens,
            self.cached_tokens,
            self.cache_write_tokens,
            self.output_tokens,
            self.reasoning_tokens,
            self.hour_cache_write_tokens,
            _storable(self.key),
            self.role,
            _storable(self.session[:_MAX_NAME_LENGTH]),
            self.price and tuple(self.price),
        )


class Row(NamedTuple):
    """One line of a report. The names by which it is not grouped are None."""

    day: str | None
    model: str | None
    provider: str | None
    key: str | None
    role: str | None
    session: str | None
    requests: int
    failures: int
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cache_hit_rate: float | None
    cost: float | None  # US dollars, for the requests whose price is known.
    unpriced_requests: int  # Those that used tokens which `cost` leaves out.


def cost(outcome: Outcome) -> float | None:
    """In US dollars. The first call may load the price list, which takes about 0.2 s."""
    return totals.figures_of(outcome.row()).cost


@lru_cache(maxsize=256)
def without_secrets(base_url: str) -> str:
    return _URL_SECRETS.sub("", base_url)


def _storable(name: str) -> str:
    """Half of a surrogate pair cannot be written as UTF-8."""
    if name.isascii():
        return name
    return name.encode(errors="replace").decode()


def report_of(lines: Sequence[Total], by: Sequence[Grouping]) -> list[Row]:
    rows = []
    for names, figures in totals.grouped(lines, by).items():
        rows.append(_row(dict(zip(by, names, strict=True)), figures))
    return rows


def _row(names: dict[Grouping, str], figures: Figures) -> Row:
    return Row(
        day=names.get("day"),
        model=names.get("model"),
        provider=names.get("provider"),
        key=names.get("key"),
        role=names.get("role"),
        session=names.get("session"),
        requests=figures.requests,
        failures=figures.failures,
        input_tokens=figures.input_tokens,
        cached_tokens=figures.cached_tokens,
        cache_write_tokens=figures.cache_write_tokens,
        output_tokens=figures.output_tokens,
        reasoning_tokens=figures.reasoning_tokens,
        cache_hit_rate=figures.cache_hit_rate,
        cost=figures.cost,
        unpriced_requests=figures.unpriced_requests,
    )


class Ledger:
    """Writes each request's row to the store's log, and settles the log into totals whenever those are read."""

    def __init__(self, store: Store) -> None:
        self.pending: list[Outcome] = []  # Those that no write has taken yet.
        self._store = store
        self._unwritten: list[bytes] = []  # Rows that wait for the store to come back.
        self._timer: asyncio.TimerHandle | None = None
        self._tasks: set[asyncio.Task[Any]] = set()  # The event loop holds tasks only weakly.
        self._turn = asyncio.Lock()
        self._trimmed_on: date | None = None
        self._failing = False
        store.before_close.append(self.flush)

    def record(self, outcome: Outcome) -> None:
        self.pending.append(outcome)
        if self._timer is None:
            self._flush_soon()

    async def flush(self) -> None:
        await asyncio.shield(self._start(self._write_in_turn()))

    async def totals(self, days: int | None, by: Sequence[Grouping]) -> list[Total]:
        """Lines that can be grouped `by` these names. They count every request but those still `pending`.

        `days` counts local calendar days, today included.
        """
        first_day = date.min
        if days:
            first_day = date.fromordinal(max(date.today().toordinal() - days + 1, 1))
        read = partial(Database.read_totals, level=totals.level_for(by), first_day=first_day.isoformat())
        async with self._turn:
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
        """Takes a turn for each batch, so that closing does not wait for a long log to be settled."""
        is_long = await self._write_in_turn() >= SETTLE_ROWS
        with suppress(Failure):  # The next write tries again.
            while is_long:
                async with self._turn:
                    is_long = await self._settle_some()

    async def _write_in_turn(self) -> int:
        """Returns the log's length, or 0 if nothing was written."""
        async with self._turn:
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
