"""Usage as it is stored.

A request first gets a row in the log, which holds tokens and so needs no prices. Later, rows are priced and moved into
each day's totals, so that a report takes no longer as requests add up.
"""

from collections.abc import Sequence
from typing import NamedTuple


class UsageRow(NamedTuple):
    """Stored as a JSON array: add fields only at the end, with defaults."""

    time: int
    model: str
    provider: str
    base_url: str
    failed: bool
    input_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int
    hour_cache_write_tokens: int = 0
    key: str = ""  # The access key's name.
    role: str = ""
    session: str = ""
    price: Sequence[float | None] | None = None  # The user's own, if any.

    @property
    def has_tokens(self) -> bool:
        return bool(self.input_tokens or self.output_tokens)


class Figures(NamedTuple):
    """What some requests add up to."""

    requests: int = 0
    failures: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    priced_requests: int = 0
    unpriced_requests: int = 0  # Those that used tokens which `dollars` leaves out.
    dollars: float = 0.0

    @property
    def cost(self) -> float | None:
        if not self.priced_requests:
            return None
        return float(self.dollars)

    @property
    def cache_hit_rate(self) -> float | None:
        if not self.input_tokens:
            return None
        return self.cached_tokens / self.input_tokens


class Total(NamedTuple):
    """One line of one day's totals."""

    level: str  # Every request is counted once at each level of detail.
    day: str  # As YYYY-MM-DD.
    names: Sequence[str]  # What its requests have in common.
    figures: Figures
