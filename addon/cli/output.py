"""How the commands print a notice and a table."""

from collections.abc import Sequence

import click


def tell(message: str) -> None:
    click.echo(f"crosswire: {message}", err=True)


def print_table(rows: Sequence[Sequence[str]], *, name_columns: int) -> None:
    """The first `name_columns` are aligned to the left, and the figures after them to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            if column < name_columns:
                cells.append(cell.ljust(widths[column]))
            else:
                cells.append(cell.rjust(widths[column]))
        click.echo("  ".join(cells))
