"""`crosswire usage`: the ledger's report, as a table or as JSON."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict

import click

from crosswire.addon.config import Config
from crosswire.addon.store import open_store
from crosswire.addon.telemetry.transcript import one_line
from crosswire.addon.telemetry.usage import Grouping, Ledger, Row
from crosswire.protocol import jsonio

_FIGURES = ("requests", "failed", "input", "output", "cache hits", "cost")


def show(config: Config, days: int | None, by: Sequence[Grouping], as_json: bool) -> None:
    rows, total = asyncio.run(_read(config, days, by))
    if as_json:
        return click.echo(jsonio.dumps([asdict(row) for row in rows]))
    if not rows:
        return click.echo("No requests are on record" + (" for those days." if days else "."))
    table = [[*by, *_FIGURES], *([*(_name(row, each) for each in by), *_figures(row)] for row in rows)]
    table.append(["total", *[""] * (len(by) - 1), *_figures(total[0])])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo("  ".join(f"{cell:{'<' if at < len(by) else '>'}{widths[at]}}" for at, cell in enumerate(line)))
    if unpriced := total[0].unpriced_requests:
        click.echo(f"The cost leaves out {unpriced:,} request(s) to models with no known price.")
    return None


async def _read(config: Config, days: int | None, by: Sequence[Grouping]) -> tuple[list[Row], list[Row]]:
    store = open_store(config.store, config.store_days, config.store_bytes)
    ledger = Ledger(store)
    try:
        return await ledger.report(days, by), await ledger.report(days, ())
    finally:
        await store.close()


def _name(row: Row, grouping: Grouping) -> str:
    return one_line(getattr(row, grouping) or "-")


def _figures(row: Row) -> list[str]:
    return [
        *(f"{count:,}" for count in (row.requests, row.failures, row.input_tokens, row.output_tokens)),
        "-" if row.cache_hit_rate is None else f"{row.cache_hit_rate:.0%}",
        "-" if row.cost is None else f"${row.cost:,.4f}",
    ]
