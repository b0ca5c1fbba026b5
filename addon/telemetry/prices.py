"""What tokens cost: by the user's own `price`, else by the list in genai-prices."""

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from crosswire.addon.store.usage_rows import UsageRow

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# The usual surcharges on the input rate, for a price that names none.
_CACHE_WRITE_FACTOR = 1.25
_HOUR_CACHE_WRITE_FACTOR = 2.0
_MILLION = 1_000_000


class Price(NamedTuple):
    """The `price` setting, in US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None


class _Rates(NamedTuple):
    """US dollars for a million of each."""

    input: float
    cached: float
    cache_write: float
    hour_cache_write: float
    output: float
    reasoning: float
    requests: float = 0.0


def cost_of(row: UsageRow) -> float | None:
    """In US dollars, or None if no price is known. The first look at the price list takes about 0.2 s."""
    if not row.has_tokens:
        return None
    if row.price:
        rates: _Rates | None = _own_rates(Price._make(row.price))
    else:
        rates = _listed_rates(row)
    if rates is None:
        return None
    # A provider's counts may be negative, or contradict each other.
    cached = max(row.cached_tokens, 0)
    written_for_an_hour = max(row.hour_cache_write_tokens, 0)
    written = max(row.cache_write_tokens - written_for_an_hour, 0)
    fresh = max(row.input_tokens - cached - written - written_for_an_hour, 0)
    reasoning = max(row.reasoning_tokens, 0)
    answer = max(row.output_tokens - reasoning, 0)
    millionths = (
        fresh * rates.input
        + cached * rates.cached
        + written * rates.cache_write
        + written_for_an_hour * rates.hour_cache_write
        + answer * rates.output
        + reasoning * rates.reasoning
        + rates.requests
    )
    return millionths / _MILLION


def listed_price(model: str, base_url: str) -> Price | None:
    """What a short prompt costs now."""
    tiers = _tiers(model, base_url, int(time.time()) // 60)
    if not tiers:
        return None
    _, rates = tiers[-1]
    return Price(rates.input, rates.output)


def is_listed(model: str, base_url: str) -> bool:
    return _find_model(model, base_url) is not None


def lists_provider(base_url: str) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    try:
        get_snapshot().find_provider(None, None, base_url.lower())
    except LookupError:
        return False
    return True


def load_list() -> None:
    """For a thread, so that the event loop never waits for the list."""
    _find_model("", "")


def _own_rates(price: Price) -> _Rates:
    return _Rates(
        input=price.input,
        cached=_given_or(price.cached_input, price.input),
        cache_write=_given_or(price.cache_write, price.input * _CACHE_WRITE_FACTOR),
        hour_cache_write=price.input * _HOUR_CACHE_WRITE_FACTOR,
        output=price.output,
        reasoning=price.output,
    )


def _given_or(rate: float | None, default: float) -> float:
    if rate is None:
        return default
    return rate


def _listed_rates(row: UsageRow) -> _Rates | None:
    # Rates that follow the time of day change on the minute.
    tiers = _tiers(row.model, row.base_url, row.time // 60)
    for start, rates in tiers:
        if row.input_tokens > start:
            return rates
    return None


@lru_cache(1024)
def _tiers(name: str, base_url: str, minute: int) -> list[tuple[float, _Rates]]:
    """The rates at that time, each with the input length past which it holds. The longest is first.

    genai-prices' own `calc_price` takes longer than a whole request does here.
    """
    model = _find_model(name, base_url)
    if model is None:
        return []
    listed = vars(model.get_prices(datetime.fromtimestamp(minute * 60, UTC)))
    starts = {tier.start for rate in listed.values() for tier in getattr(rate, "tiers", ())}
    return [(start, _rates_past(start, listed)) for start in sorted([float("-inf"), *starts], reverse=True)]


def _rates_past(length: float, listed: dict[str, Any]) -> _Rates:
    rates: dict[str, float] = {}
    for unit, rate in listed.items():
        if rate is None:
            continue
        rates[unit] = float(getattr(rate, "base", rate))
        for tier in getattr(rate, "tiers", ()):
            if tier.start <= length:
                rates[unit] = float(tier.price)
    fresh = rates.get("input_mtok", 0.0)
    output = rates.get("output_mtok", 0.0)
    return _Rates(
        input=fresh,
        cached=rates.get("cache_read_mtok", fresh),
        cache_write=rates.get("cache_write_mtok", fresh),
        hour_cache_write=rates.get("cache_write_1h_mtok", fresh * _HOUR_CACHE_WRITE_FACTOR),
        output=output,
        reasoning=rates.get("output_reasoning_mtok", output),
        requests=rates.get("requests_kcount", 0.0) * 1000,
    )


@lru_cache(1024)
def _find_model(name: str, base_url: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        # By address, never by name alone: a local server's "gpt-oss" costs nothing that we know of.
        return get_snapshot().find_provider_model(name, None, None, base_url.lower())[1]
    except LookupError:
        return None
