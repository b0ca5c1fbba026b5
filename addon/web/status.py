"""The status page. Its figures are gathered on the event loop, and priced and rendered on a thread."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl

from mitmproxy import ctx

from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.provider.lessons import ListedLesson
from crosswire.addon.routing.failover import Cooling
from crosswire.addon.store.usage_rows import Total
from crosswire.addon.telemetry import redaction, totals, usage
from crosswire.addon.telemetry.activity import LastError, dollars
from crosswire.addon.telemetry.budgets import Balance
from crosswire.addon.telemetry.transcript import Transcript, one_line
from crosswire.addon.telemetry.usage import Outcome
from crosswire.addon.web import status_chart
from crosswire.translation.failure import Failure, shorten

if TYPE_CHECKING:
    from jinja2 import Template

DAYS = 14
_ROWS_SHOWN = 50
_TEMPLATES = Path(__file__).with_name("templates")
_UNITS = ((10**9, "B"), (10**6, "M"), (10**3, "k"))
_ORDERS: dict[str, Callable[["_Finished"], float]] = {
    "newest": lambda request: request.outcome.time,
    "cost": lambda request: request.cost or 0,
    "time": lambda request: request.outcome.seconds,
}


class _UnderWay(NamedTuple):
    model: str
    destination: str
    key: str
    seconds: float
    flow_id: str


class _Finished(NamedTuple):
    outcome: Outcome
    cost: float | None


class _ProviderState(NamedTuple):
    name: str
    missing_variable: str | None
    is_spent: bool
    cooling: list[Cooling]
    lessons: list[ListedLesson]
    last_error: LastError | None


@dataclass(kw_only=True)
class _Snapshot:
    order: str
    refreshes: bool
    flows_url: str | None
    under_way: list[_UnderWay]
    recent: list[Outcome]
    providers: list[_ProviderState]
    balances: list[Balance]
    time_to_reset: str
    lines: list[Total] = field(default_factory=list)
    store_problem: str = ""


async def answer(services: Services, request: Incoming) -> Answer:
    if request.method not in ("GET", "HEAD"):
        raise Failure(405, "This is Crosswire's status page, which can only be read. The API's paths start with /v1.")
    snapshot = _snapshot(services, dict(parse_qsl(request.query)))
    try:
        snapshot.lines = await services.ledger.totals(DAYS, ("day", "model"))
    except Failure as failure:
        snapshot.store_problem = failure.message
    return await asyncio.to_thread(_render, snapshot, services.config.secrets)


def _snapshot(services: Services, query: dict[str, str]) -> _Snapshot:
    order = query.get("sort", "")
    if order not in _ORDERS:
        order = "newest"
    return _Snapshot(
        order=order,
        refreshes="refresh" in query,
        flows_url=_flows_url(),
        under_way=[_under_way(transcript) for transcript in services.activity.under_way.values()],
        recent=list(services.activity.recent),
        providers=_providers(services),
        balances=services.budgets.balances(),
        time_to_reset=services.budgets.time_to_reset(),
    )


def _flows_url() -> str | None:
    """It has no token in it: the page is for more people than mitmweb is."""
    if "web_port" not in ctx.options:
        return None
    host = ctx.options.web_host
    if host in ("", "0.0.0.0", "::"):
        host = "127.0.0.1"
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{ctx.options.web_port}/#/flows"


def _under_way(transcript: Transcript) -> _UnderWay:
    destination = ""
    if transcript.calls:
        destination = f"{transcript.calls[-1].provider}/{transcript.calls[-1].model}"
    seconds = time.monotonic() - transcript.started
    return _UnderWay(transcript.model, destination, transcript.key, seconds, transcript.flow_id)


def _providers(services: Services) -> list[_ProviderState]:
    """Those of the routes file, and any other that has been used."""
    missing_variables = {name: provider.missing_variable for name, provider in services.config.providers.items()}
    used = [outcome.provider for outcome in services.activity.recent if outcome.provider]
    last_errors = services.activity.last_errors
    spent = [each.account for each in services.budgets.balances() if not each.left]
    cooling = services.balancer.cooling()
    lessons = services.lessons.listed()
    return [
        _ProviderState(
            name=name,
            missing_variable=missing_variables.get(name),
            is_spent=("provider", name) in spent,
            cooling=[each for each in cooling if each.provider == name],
            lessons=[each for each in lessons if each.provider == name],
            last_error=last_errors.get(name),
        )
        for name in dict.fromkeys([*missing_variables, *used, *last_errors])
    ]


def _render(snapshot: _Snapshot, secrets: Sequence[str]) -> Answer:
    def name(text: str) -> str:
        """For a client's or a provider's words, which may hold a key."""
        return shorten(redaction.scrub_error(one_line(text).encode(), secrets).decode(), 200)

    today = date.today()
    days = [today - timedelta(days=age) for age in reversed(range(DAYS))]
    by_day_and_model = totals.grouped(snapshot.lines, ("day", "model"))
    by_model = {model: figures for (model,), figures in totals.grouped(snapshot.lines, ("model",)).items()}
    models = sorted(by_model, key=lambda model: (by_model[model].dollars, by_model[model].input_tokens), reverse=True)
    costs = {names: figures.dollars for names, figures in by_day_and_model.items()}
    tokens = {names: figures.input_tokens + figures.output_tokens for names, figures in by_day_and_model.items()}
    finished = [_Finished(outcome, usage.cost(outcome)) for outcome in reversed(snapshot.recent)]
    finished.sort(key=_ORDERS[snapshot.order], reverse=True)

    page = _template().render(
        vars(snapshot),
        name=name,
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
def _template() -> "Template":
    """Jinja2 is imported here, to keep start-up quick."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined
    from jinja2.filters import do_mark_safe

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
