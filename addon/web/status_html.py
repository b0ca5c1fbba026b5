"""Prices the status page's figures, and writes its HTML. This runs on a thread."""

import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from jinja2.filters import do_mark_safe

from crosswire.addon.ingress.request import Answer
from crosswire.addon.telemetry import totals, usage
from crosswire.addon.telemetry.activity import dollars
from crosswire.addon.telemetry.redaction import redact_text
from crosswire.addon.telemetry.transcript import one_line
from crosswire.addon.telemetry.usage import Outcome
from crosswire.addon.web import status_chart
from crosswire.addon.web.status import DAYS, Snapshot
from crosswire.translation.failure import shorten

_ROWS_SHOWN = 50
_TEMPLATES = Path(__file__).with_name("templates")
_UNITS = ((10**9, "B"), (10**6, "M"), (10**3, "k"))
_ORDERS: dict[str, Callable[["_Finished"], float]] = {
    "newest": lambda request: request.outcome.time,
    "cost": lambda request: request.cost or 0,
    "time": lambda request: request.outcome.seconds,
}


class _Finished(NamedTuple):
    outcome: Outcome
    cost: float | None


def render(snapshot: Snapshot, secrets: Sequence[str]) -> Answer:
    def name(text: str) -> str:
        """For a client's or a provider's words, which may hold a key."""
        return shorten(redact_text(one_line(text), secrets), 200)

    order = snapshot.order
    if order not in _ORDERS:
        order = "newest"
    today = date.today()
    days = [today - timedelta(days=age) for age in reversed(range(DAYS))]
    by_day_and_model = totals.grouped(snapshot.lines, ("day", "model"))
    by_model = {model: figures for (model,), figures in totals.grouped(snapshot.lines, ("model",)).items()}
    models = sorted(by_model, key=lambda model: (by_model[model].dollars, by_model[model].input_tokens), reverse=True)
    costs = {names: figures.dollars for names, figures in by_day_and_model.items()}
    tokens = {names: figures.input_tokens + figures.output_tokens for names, figures in by_day_and_model.items()}
    finished = [_Finished(outcome, usage.cost(outcome)) for outcome in reversed(snapshot.recent)]
    finished.sort(key=_ORDERS[order], reverse=True)

    page = _template().render(
        vars(snapshot),
        name=name,
        order=order,
        days=DAYS,
        rows_shown=_ROWS_SHOWN,
        colours=status_chart.COLOURS,
        today=totals.added([line.figures for line in snapshot.lines if line.day == today.isoformat()]),
        period=totals.added(list(by_model.values())),
        models=[(model, by_model[model]) for model in models],
        cost_chart=status_chart.stacked(costs, days, models),
        token_chart=status_chart.stacked(tokens, days, models),
        finished=finished,
    )
    headers = [
        (b"content-security-policy", _content_security_policy()),
        (b"x-content-type-options", b"nosniff"),
        (b"referrer-policy", b"no-referrer"),
        (b"cache-control", b"no-store"),
    ]
    return Answer(200, page.encode(errors="replace"), headers, b"text/html; charset=utf-8")


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(dollars=_dollars, count=_count, percent=_percent, duration=_duration, clock=_clock)
    return environment.get_template("status.html", globals={"style": do_mark_safe(_style())})


@cache
def _style() -> str:
    return (_TEMPLATES / "status.css").read_text(encoding="utf-8")


def _content_security_policy() -> bytes:
    """The empty icon is a data: URL, so that a browser does not ask for one."""
    digest = b64encode(sha256(_style().encode()).digest())
    allowed = b"style-src 'sha256-%b'; img-src data:" % digest
    return b"default-src 'none'; %b; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" % allowed


def _dollars(amount: float | None) -> str:
    if amount is None:
        return "-"
    return dollars(amount)


def _count(number: float) -> str:
    if number < 10_000:
        return f"{number:,.0f}"
    size, letter = next(unit for unit in _UNITS if number >= unit[0])
    return f"{number / size:.1f}".removesuffix(".0") + letter


def _percent(share: float | None) -> str:
    if share is None:
        return "-"
    return f"{share:.0%}"


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h"


def _clock(moment: float) -> str:
    if date.fromtimestamp(moment) == date.today():
        return time.strftime("%H:%M:%S", time.localtime(moment))
    return time.strftime("%b %d, %H:%M", time.localtime(moment))
