"""The status page. Its figures are gathered on the event loop, and priced and rendered on a thread."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import parse_qsl

from mitmproxy import ctx

from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.provider.lessons import ListedLesson
from crosswire.addon.routing.failover import Cooling
from crosswire.addon.store.usage_rows import Total
from crosswire.addon.telemetry.activity import LastError
from crosswire.addon.telemetry.budgets import Balance
from crosswire.addon.telemetry.transcript import Transcript
from crosswire.addon.telemetry.usage import Outcome
from crosswire.translation.failure import Failure

DAYS = 14


class _UnderWay(NamedTuple):
    model: str
    destination: str
    key: str
    seconds: float
    flow_id: str


class _ProviderState(NamedTuple):
    name: str
    missing_variable: str | None
    is_spent: bool
    cooling: list[Cooling]
    lessons: list[ListedLesson]
    last_error: LastError | None


@dataclass(kw_only=True)
class Snapshot:
    order: str  # As it was asked for, so perhaps not a known one.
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


def _render(snapshot: Snapshot, secrets: Sequence[str]) -> Answer:
    from crosswire.addon.web import status_html  # Imported here, with Jinja2, to keep start-up quick.

    return status_html.render(snapshot, secrets)


def _snapshot(services: Services, query: dict[str, str]) -> Snapshot:
    return Snapshot(
        order=query.get("sort", ""),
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
