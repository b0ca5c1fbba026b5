"""The lines of `crosswire usage`. Their fields are the names in its JSON."""

from collections.abc import Sequence
from typing import NamedTuple

from crosswire.addon.store.usage_rows import Figures, Total
from crosswire.addon.telemetry import totals
from crosswire.addon.telemetry.totals import Grouping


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
