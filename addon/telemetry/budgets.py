"""Daily budgets. A request is checked against figures in memory, which a task keeps in step with the store."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from crosswire.addon.telemetry import prices, usage
from crosswire.addon.telemetry.ledger import Ledger
from crosswire.addon.telemetry.transcript import Transcript, one_line
from crosswire.addon.telemetry.usage import Outcome
from crosswire.translation.failure import Failure

SPENT = "daily_budget_spent"
SYNC_SECONDS = 0.1
# By then every other process that shares the store has read it again.
_SHARED_AFTER_SECONDS = 2 * SYNC_SECONDS
_SYNC_RETRY_SECONDS = 1.0
_LONGEST_SHARING_SECONDS = 1.0
# A limit counts as close when this many processes, each spending as fast as we do, could pass it between two syncs.
_PROCESSES = 8
_MAX_UNPRICED_WARNINGS = 100

logger = logging.getLogger(__name__)


class Account(NamedTuple):
    """What a budget may be set on."""

    kind: Literal["total", "provider", "key"]
    name: str = ""

    def __str__(self) -> str:
        if self.kind == "provider":
            return f"the provider `{self.name}`"
        if self.kind == "key":
            return f"the access key `{self.name}`"
        return "all requests"


class Balance(NamedTuple):
    account: Account
    limit: float
    spent: float

    @property
    def left(self) -> float:
        return max(self.limit - self.spent, 0.0)


TOTAL = Account("total")


class Budgets:
    def __init__(self, ledger: Ledger) -> None:
        self.limits: Mapping[Account, float] = {}  # In US dollars a day.
        self._ledger = ledger
        self._spent: defaultdict[Account, float] = defaultdict(float)
        self._resets_at = _next_midnight()
        # The charges that other processes may not know of yet, each with its time, and their sum.
        self._recent: deque[tuple[float, float]] = deque()
        self._recent_dollars = 0.0
        self._is_ready = asyncio.Event()
        self._watcher: asyncio.Task[None] | None = None
        self._unpriced: set[tuple[str, str]] = set()

    def configure(self, limits: Mapping[Account, float], find_gaps: Callable[[], list[str]]) -> None:
        """`find_gaps` gives warnings of what the budgets cannot count. It reads the price list, so it gets a thread."""
        self.close()
        self.limits = limits
        self._is_ready.clear()
        if limits:
            self._watcher = asyncio.create_task(self._watch(find_gaps))
        else:
            self._is_ready.set()  # For any request that was waiting.

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self._watcher = None

    async def obstacle(self, key: str, provider: str) -> Failure | None:
        """The error for a request that a spent budget keeps from this provider."""
        if not self.limits:
            return None
        await self._is_ready.wait()  # Only after a start or a reload, until the day's spend has been read.
        self._reset_if_new_day()
        for account in self._limited(key, provider):
            if self._spent[account] >= self.limits[account]:
                return self._failure(account)
        return None

    def record(self, transcript: Transcript, outcome: Outcome) -> None:
        """Enters a request in the ledger and charges it, unless that has been done."""
        if transcript.is_recorded:
            return
        transcript.is_recorded = True
        self._ledger.record(outcome)
        if self.limits and self._is_ready.is_set():  # Otherwise the first sync counts it.
            self._reset_if_new_day()
            self._note_recent(self._charge(outcome))

    async def before_ending(self, transcript: Transcript) -> None:
        """Close to a limit, hold a reply's end until every process knows its cost, as any may get the next request."""
        if not self.limits or not self._is_ready.is_set():
            return
        outcome = transcript.outcome()
        self.record(transcript, outcome)
        left = [self.limits[account] - self._spent[account] for account in self._limited(outcome.key, outcome.provider)]
        if left and self._recent_dollars * _PROCESSES >= min(left):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ledger.flush(), _LONGEST_SHARING_SECONDS)
                await asyncio.sleep(_SHARED_AFTER_SECONDS)

    def balances(self) -> list[Balance]:
        self._reset_if_new_day()
        return [Balance(account, limit, self._spent[account]) for account, limit in self.limits.items()]

    def time_to_reset(self) -> str:
        hours, minutes = divmod(int(self._resets_at - time.time()) // 60 + 1, 60)
        return f"{hours} h {minutes} min"

    def _limited(self, key: str, provider: str) -> list[Account]:
        return [account for account in _accounts(key, provider) if account in self.limits]

    def _failure(self, account: Account) -> Failure:
        """A 400, which every client shows and none retries. No amount is given: OpenCode retries at a 500 in it."""
        zone = time.strftime("%Z")
        message = f"Crosswire's daily_budget for {account} is spent. It resets at midnight {zone}"
        return Failure(400, f"{message}, in {self.time_to_reset()}.", SPENT)

    def _charge(self, outcome: Outcome) -> float:
        dollars = usage.cost(outcome)
        if dollars is None:
            self._warn_if_uncounted(outcome)
            return 0.0
        for account in _accounts(outcome.key, outcome.provider):
            self._spent[account] += dollars
        return dollars

    def _note_recent(self, dollars: float) -> None:
        now = time.monotonic()
        self._recent.append((now, dollars))
        self._recent_dollars += dollars
        while self._recent[0][0] < now - SYNC_SECONDS - _SHARED_AFTER_SECONDS:
            self._recent_dollars -= self._recent.popleft()[1]

    def _warn_if_uncounted(self, outcome: Outcome) -> None:
        """The warnings at the start miss the models of a route with a pattern, whose names only clients know."""
        model = (outcome.provider, outcome.model)
        if model in self._unpriced or len(self._unpriced) >= _MAX_UNPRICED_WARNINGS or outcome.provider == "demo":
            return
        if outcome.output_tokens and self._limited(outcome.key, outcome.provider):
            self._unpriced.add(model)
            logger.warning("%s", uncounted(f"`{one_line(outcome.model)}`", outcome.provider))

    def _reset_if_new_day(self) -> None:
        if time.time() >= self._resets_at:
            self._spent.clear()
            self._resets_at = _next_midnight()

    async def _watch(self, find_gaps: Callable[[], list[str]]) -> None:
        await asyncio.to_thread(prices.load_list)
        for warning in await asyncio.to_thread(find_gaps):
            logger.warning("%s", warning)
        has_warned = False
        while True:
            pause = SYNC_SECONDS
            try:
                await self._sync()
                has_warned = False
            except Failure as failure:
                if not has_warned:
                    logger.warning("Budgets count only this proxy's new requests for now. %s", failure)
                has_warned = True
                pause = _SYNC_RETRY_SECONDS
            self._is_ready.set()
            await asyncio.sleep(pause)

    async def _sync(self) -> None:
        lines = await self._ledger.totals(1, ("provider", "key"))
        self._reset_if_new_day()
        self._spent.clear()
        today = date.today().isoformat()
        for line in lines:
            if line.day == today:
                provider, key = line.names
                for account in _accounts(key, provider):
                    self._spent[account] += line.figures.dollars
        for outcome in self._ledger.pending:
            self._charge(outcome)


def uncounted(models: str, provider: str) -> str:
    return f"No price is known for {models} at `{provider}`, so daily_budget does not count it. Give it a `price`."


def _accounts(key: str, provider: str) -> tuple[Account, ...]:
    return TOTAL, Account("key", key), Account("provider", provider)


def _next_midnight() -> float:
    return datetime.combine(date.today() + timedelta(days=1), datetime.min.time()).timestamp()
