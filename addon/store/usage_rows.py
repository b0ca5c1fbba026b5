"""A request's row in the usage log, and its price. Rows hold tokens, not dollars, so writing them needs no prices."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

type _Rates = tuple[tuple[str, Decimal | None], ...]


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


def price(rows: Iterable[UsageRow]) -> tuple[float | None, int]:
    """US dollars for the rows whose price is known, if any is, and how many rows with tokens that leaves out."""
    from genai_prices.types import ModelPrice, Usage

    # genai-prices is too slow to call for each row, so rows that pay the same rates are added up first.
    by_rates: defaultdict[_Rates, list[UsageRow]] = defaultdict(list)
    for row in rows:
        if row.input_tokens or row.output_tokens:
            by_rates[_rates(row)].append(row)
    unpriced = by_rates.pop((), [])
    dollars = Decimal(0)
    for rates, group in by_rates.items():
        prices = ModelPrice(**dict(rates))
        # A provider's counts may be negative or contradict each other, which genai-prices would refuse.
        cached = sum(max(row.cached_tokens, 0) for row in group)
        written = sum(max(row.cache_write_tokens, 0) for row in group)
        reasoning = sum(max(row.reasoning_tokens, 0) for row in group)
        usage = Usage(
            input_tokens=max(sum(row.input_tokens for row in group), cached + written),
            cache_read_tokens=cached,
            cache_write_tokens=written,
            output_tokens=max(sum(row.output_tokens for row in group), reasoning),
            output_reasoning_tokens=reasoning,
        )
        dollars += prices.calc_price(usage)["total_price"]
        if len(group) > 1:  # Some models also charge for each request.
            dollars += prices.calc_price(Usage())["total_price"] * (len(group) - 1)
    return float(dollars) if by_rates else None, len(unpriced)


def _rates(row: UsageRow) -> _Rates:
    """Rates depend on the date, the time of day and the length of the request's own input."""
    model = _find_model(row.model, row.base_url)
    if not model:
        return ()
    rates = []
    for unit, rate in vars(model.get_prices(datetime.fromtimestamp(row.time, UTC))).items():
        tiers = getattr(rate, "tiers", None)
        if tiers:
            rate = next((tier.price for tier in reversed(tiers) if row.input_tokens > tier.start), rate.base)
        rates.append((unit, getattr(rate, "base", rate)))
    return tuple(rates)


@lru_cache(1024)
def _find_model(name: str, base_url: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        # By address, never by name alone: a local server's "gpt-oss" costs nothing that we know of.
        return get_snapshot().find_provider_model(name, None, None, base_url.lower())[1]
    except LookupError:
        return None
