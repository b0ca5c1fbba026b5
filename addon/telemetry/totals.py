"""Prices the log's rows, and adds them up by day."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal

from crosswire.addon.store.usage_rows import Figures, Total, UsageRow
from crosswire.addon.telemetry.prices import cost_of
from crosswire.protocol import WireError, jsonio

type Grouping = Literal["day", "model", "provider", "key", "role", "session"]

# The levels of detail, each with what it tells apart. Each adds to the one before, and all are a stored format.
LEVELS: dict[str, tuple[Grouping, ...]] = {
    "spend": ("provider", "key"),
    "models": ("provider", "key", "model", "role"),
    "sessions": ("provider", "key", "model", "role", "session"),
}
_MAX_TOKENS = 10**10  # A provider that reports more for one request is broken, and would overflow the store's sums.

logger = logging.getLogger(__name__)


def level_for(by: Iterable[Grouping]) -> str:
    """The level with the fewest lines that can be grouped so."""
    wanted = set(by) - {"day"}
    return next(level for level, names in LEVELS.items() if wanted.issubset(names))


def totals_of(log: Iterable[bytes]) -> list[Total]:
    by_session: defaultdict[tuple[str, ...], list[Figures]] = defaultdict(list)
    for stored in log:
        try:
            row = UsageRow(*jsonio.loads(stored))
            day = date.fromtimestamp(row.time).isoformat()
            figures = figures_of(row)
        except (WireError, TypeError, ValueError, OverflowError):
            logger.warning("A damaged row of the usage log is left out.")
            continue
        by_session[day, row.provider, row.key, row.model, row.role, row.session].append(figures)

    lines: defaultdict[tuple[str, str, tuple[str, ...]], list[Figures]] = defaultdict(list)
    for (day, *names), group in by_session.items():
        figures = added(group)
        for level, groupings in LEVELS.items():
            lines[level, day, tuple(names[: len(groupings)])].append(figures)
    return [Total(level, day, names, added(group)) for (level, day, names), group in lines.items()]


def figures_of(row: UsageRow) -> Figures:
    counts = (row.input_tokens, row.cached_tokens, row.cache_write_tokens, row.output_tokens, row.reasoning_tokens)
    if max(map(abs, (*counts, row.hour_cache_write_tokens))) > _MAX_TOKENS:
        return Figures(requests=1, failures=int(row.failed), unpriced_requests=1)
    dollars = cost_of(row)
    return Figures(
        requests=1,
        failures=int(row.failed),
        input_tokens=row.input_tokens,
        cached_tokens=row.cached_tokens,
        cache_write_tokens=row.cache_write_tokens,
        output_tokens=row.output_tokens,
        reasoning_tokens=row.reasoning_tokens,
        priced_requests=int(dollars is not None),
        unpriced_requests=int(dollars is None and row.has_tokens),
        dollars=dollars or 0.0,
    )


def added(group: Sequence[Figures]) -> Figures:
    if len(group) == 1:
        return group[0]
    return Figures(*map(sum, zip(*group, strict=True)))


def grouped(totals: Iterable[Total], by: Sequence[Grouping]) -> dict[tuple[str, ...], Figures]:
    """The figures for each combination of the names in `by`, in the order of those names."""
    columns = ("day", *LEVELS["sessions"])
    places = [columns.index(grouping) for grouping in by]
    groups: defaultdict[tuple[str, ...], list[Figures]] = defaultdict(list)
    for total in totals:
        names = (total.day, *total.names)
        groups[tuple([names[place] for place in places])].append(total.figures)
    return {names: added(groups[names]) for names in sorted(groups)}
