"""What each request used, and what it cost. No prompt is kept."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

from crosswire.addon.store import Store
from crosswire.addon.store.usage_rows import UsageRow, price
from crosswire.protocol import Protocol, jsonio
from crosswire.translation.failure import Failure, shorten

type Grouping = Literal["day", "model", "provider"]

FLUSH_SECONDS = 1.0
MAX_ROWS = 500_000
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
    route: str = ""
    client_protocol: Protocol | None = None
    provider_protocol: Protocol | None = None
    attempts: int = 0
    seconds: float = 0.0
    input_tokens: int = 0  # Includes those read from and written to the cache.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # Includes reasoning.
    reasoning_tokens: int = 0
    losses: int = 0


@dataclass(frozen=True, slots=True)
class Row:
    """One line of a report. `day`, `model` and `provider` are None unless it is grouped by them."""

    day: str | None
    model: str | None
    provider: str | None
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
    """In US dollars. The first call loads the price list, which takes about 0.2 s."""
    return price([_stored(outcome)])[0]


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: list[Outcome] = []
        self._timer: asyncio.TimerHandle | None = None
        self._flushes: set[asyncio.Task[None]] = set()  # The event loop holds tasks only weakly.
        self._failing = False
        store.before_close.append(self.flush)

    def record(self, outcome: Outcome) -> None:
        self._pending.append(outcome)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._start_flush)

    async def flush(self) -> None:
        self._start_flush()
        if self._flushes:
            await asyncio.wait(self._flushes)

    async def report(self, days: int | None, by: Sequence[Grouping]) -> list[Row]:
        """`days` counts local calendar days, today included."""
        await self.flush()
        log = await self._store.run(lambda backend: backend.read_log())
        return await asyncio.to_thread(_report, (UsageRow(*jsonio.loads(row)) for row in log), days, by)

    def _start_flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        batch = self._pending
        self._pending = []
        if batch:
            task = asyncio.create_task(self._write(batch))
            self._flushes.add(task)
            task.add_done_callback(self._flushes.discard)

    async def _write(self, batch: list[Outcome]) -> None:
        rows = (jsonio.dumps(tuple(_stored(outcome))) for outcome in batch)
        try:
            await self._store.run(lambda backend: backend.append_log(list(rows), MAX_ROWS))
            self._failing = False
        except Failure as failure:
            if not self._failing:
                logger.warning("Usage is not being recorded. %s", failure)
            self._failing = True


def _stored(outcome: Outcome) -> UsageRow:
    return UsageRow(
        int(outcome.time),
        shorten(outcome.upstream_model or outcome.requested_model, 200),
        outcome.provider,
        _URL_SECRETS.sub("", outcome.base_url),
        outcome.failed,
        outcome.input_tokens,
        outcome.cached_tokens,
        outcome.cache_write_tokens,
        outcome.output_tokens,
        outcome.reasoning_tokens,
    )


def _report(log: Iterable[UsageRow], days: int | None, by: Sequence[Grouping]) -> list[Row]:
    today = date.today()
    groups: defaultdict[tuple[str, ...], list[UsageRow]] = defaultdict(list)
    for row in log:
        day = date.fromtimestamp(row.time)
        if days is None or (today - day).days < days:
            names = {"day": day.isoformat(), "model": row.model, "provider": row.provider}
            groups[tuple(names[grouping] for grouping in by)].append(row)
    return [_summed(dict(zip(by, key, strict=True)), rows) for key, rows in sorted(groups.items())]


def _summed(names: dict[Grouping, str], rows: list[UsageRow]) -> Row:
    input_tokens = sum(row.input_tokens for row in rows)
    cached_tokens = sum(row.cached_tokens for row in rows)
    dollars, unpriced_requests = price(rows)
    return Row(
        day=names.get("day"),
        model=names.get("model"),
        provider=names.get("provider"),
        requests=len(rows),
        failures=sum(row.failed for row in rows),
        input_tokens=input_tokens,
        cached_tokens=cached_tokens,
        cache_write_tokens=sum(row.cache_write_tokens for row in rows),
        output_tokens=sum(row.output_tokens for row in rows),
        reasoning_tokens=sum(row.reasoning_tokens for row in rows),
        cache_hit_rate=cached_tokens / input_tokens if input_tokens else None,
        cost=dollars,
        unpriced_requests=unpriced_requests,
    )
