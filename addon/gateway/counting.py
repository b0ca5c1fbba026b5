"""Token counts: from the provider's own counter where it has one, else an estimate. Never from a generation."""

from crosswire.addon.gateway.pipeline import Outgoing, Pipeline, Translated
from crosswire.addon.provider import transport
from crosswire.addon.provider.auth.logins import LoginFailure
from crosswire.addon.routing.failover import first_candidate
from crosswire.addon.upstream.fetch import FetchError, fetch
from crosswire.protocol import Json, WireError, jsonio
from crosswire.translation.registry import WIRES

_WAIT_SECONDS = 15
_MAX_REPLY_BYTES = 1 << 16
_MAX_REMEMBERED = 1000  # Models' names come from clients.
_NO_COUNTER_STATUSES = (200, 404, 405, 501)  # Some servers answer every unknown path with a page.


async def count(pipeline: Pipeline) -> Json:
    destination = pipeline.plan.destinations[0]
    translated = await pipeline.translate(destination, pipeline.services.lessons.profile(destination))
    try:
        counted = await _count_at_provider(pipeline, translated)
    except LoginFailure:
        counted = None
    if counted is None:
        counted = pipeline.services.estimates.tokens(destination, destination.wire, translated.exchange.request)
        translated.exchange.losses.add("input_tokens", "the provider gave no count, so this is an estimate")
    return pipeline.wire.write_count(counted)


async def _count_at_provider(pipeline: Pipeline, translated: Translated) -> int | None:
    destination = translated.destination
    provider = destination.provider
    if not WIRES[provider.protocol].has_endpoint("count") or translated.profile.counts_tokens is False:
        return None
    if destination.kind == "demo" or provider.missing_variable:
        return None
    # Absence is remembered by model, since a 404 may as well mean that only the model is unknown.
    absent_counters = pipeline.services.absent_counters
    counter = (transport.endpoint(provider, "count", model=destination.model), destination.model)
    if counter in absent_counters:
        return None

    login = pipeline.login(first_candidate(destination))
    outgoing = await pipeline.prepare(translated, login)
    counted = await _ask(outgoing)
    if outgoing.record.status in login.expiry_statuses and await login.refresh():
        outgoing = await pipeline.prepare(translated, login)
        counted = await _ask(outgoing)

    seems_absent = counted is None and outgoing.record.status in _NO_COUNTER_STATUSES
    if seems_absent and not destination.profile.counts_tokens and len(absent_counters) < _MAX_REMEMBERED:
        absent_counters.add(counter)
    return counted


async def _ask(outgoing: Outgoing) -> int | None:
    try:
        reply = await fetch(
            outgoing.sender,
            outgoing.endpoint,
            outgoing.headers,
            outgoing.body,
            seconds=_WAIT_SECONDS,
            max_bytes=_MAX_REPLY_BYTES,
        )
    except FetchError:
        return None
    outgoing.record.status = reply.status
    outgoing.record.reply = [reply.body]
    if reply.status != 200:
        return None
    try:
        payload = jsonio.loads(reply.body)
    except WireError:
        return None
    if not isinstance(payload, dict):
        return None
    return WIRES[outgoing.destination.provider.protocol].read_count(payload)
