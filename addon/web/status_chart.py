"""Lays out a chart of stacked bars: one bar for each day, and one colour for each model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from math import floor, log10
from typing import NamedTuple

COLOURS = 6  # The style sheet has these, and one more for all other models.


class Piece(NamedTuple):
    """Its `top` and `height` are percentages of the chart's height."""

    model: str
    colour: int
    amount: float
    top: float
    height: float


class Bar(NamedTuple):
    day: date
    pieces: list[Piece]


class Chart(NamedTuple):
    ceiling: float  # The amount at the top edge, or 0 if there is nothing to draw.
    bars: list[Bar]


def stacked(amounts: Mapping[tuple[str, ...], float], days: Sequence[date], models: Sequence[str]) -> Chart:
    """`amounts` are by day and model. The first `models` get the colours."""
    colours = {model: colour for colour, model in enumerate(models[:COLOURS])}
    by_day: dict[str, dict[int, float]] = {day.isoformat(): defaultdict(float) for day in days}
    for (day, model), amount in amounts.items():
        if day in by_day and amount > 0:
            by_day[day][colours.get(model, COLOURS)] += amount
    ceiling = _round_up(max(sum(stack.values()) for stack in by_day.values()))
    names = dict(enumerate(models[:COLOURS]))
    return Chart(ceiling, [Bar(day, _pieces(by_day[day.isoformat()], names, ceiling)) for day in days])


def _pieces(stack: Mapping[int, float], names: Mapping[int, str], ceiling: float) -> list[Piece]:
    pieces = []
    top = 100.0
    for colour, amount in sorted(stack.items()):
        height = 100 * amount / ceiling
        top -= height
        pieces.append(Piece(names.get(colour, "other models"), colour, amount, top, height))
    return pieces


def _round_up(amount: float) -> float:
    """To a number that reads well on an axis, as does its half."""
    if not amount:
        return 0.0
    power = 10.0 ** floor(log10(amount))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * power >= amount)
