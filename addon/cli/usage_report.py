"""`crosswire usage`: the ledger's report, as a table or as JSON."""

import asyncio
from collections.abc import Sequence

import click

from crosswire.addon.cli.output import print_table
from crosswire.addon.config import Config
from crosswire.addon.store import open_store
from crosswire.addon.store.usage_rows import Total
from crosswire.addon.telemetry.ledger import Ledger
from crosswire.addon.telemetry.report import Row, report_of
from crosswire.addon.telemetry.totals import Grouping
from crosswire.addon.telemetry.transcript import one_line
from crosswire.protocol import jsonio

_FIGURES = ("requests", "failed", "input", "output", "cache hits", "cost")


def show(config: Config, days: int | None, by: Sequence[Grouping], *, as_json: bool) -> None:
    lines = asyncio.run(_read(config, days, by))
    rows = report_of(lines, by)
    if as_json:
        click.echo(jsonio.dumps([row._asdict() for row in rows]))
    elif rows:
        _show_table(rows, report_of(lines, ())[0], by)
    elif days:
        click.echo("No requests are on record for those days.")
    else:
        click.echo("No requests are on record.")


def _show_table(rows: list[Row], total: Row, by: Sequence[Grouping]) -> None:
    table = [[*by, *_FIGURES]]
    for row in rows:
        table.append([_name(row, grouping) for grouping in by] + _figures(row))
    blanks = [""] * (len(by) - 1)
    table.append(["total", *blanks, *_figures(total)])
    print_table(table, name_columns=len(by))
    if total.unpriced_requests:
        click.echo(f"The cost leaves out {total.unpriced_requests:,} request(s) to models with no known price.")


async def _read(config: Config, days: int | None, by: Sequence[Grouping]) -> list[Total]:
    store = open_store(config.store, config.store_days, config.store_bytes)
    try:
        return await Ledger(store).totals(days, by)
    finally:
        await store.close()


def _name(row: Row, grouping: Grouping) -> str:
    return one_line(getattr(row, grouping) or "-")


def _figures(row: Row) -> list[str]:
    counts = [f"{count:,}" for count in (row.requests, row.failures, row.input_tokens, row.output_tokens)]
    return [*counts, _format_or_dash("{:.0%}", row.cache_hit_rate), _format_or_dash("${:,.4f}", row.cost)]


def _format_or_dash(template: str, value: object) -> str:
    if value is None:
        return "-"
    return template.format(value)
