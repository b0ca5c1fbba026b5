"""Token counts: from the provider's own counter where it has one, else an estimate. Never from a generation."""

import asyncio
from contextlib import suppress

from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import access, endpoints
from crosswire.addon.ingress.request import Incoming
from crosswire.addon.provider import transport
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.routing import routes
from crosswire.addon.telemetry.transcript import ProviderCall, Transcript
from crosswire.protocol import ANTHROPIC, RESPONSES, Header, Json, WireError, jsonio
from crosswire.translation import Exchange, new_context
from crosswire.translation.rules import tokens

_WAIT_SECONDS = 15
_MAX_REPLY_BYTES = 1 << 16
_MOST_REMEMBERED = 1000  # Models' names come from clients.
_COMMON = {"model", "tools", "tool_choice"}
_COUNTED = {
    ANTHROPIC: _COMMON | {"messages", "system", "thinking", "output_config", "context_management"},
    RESPONSES: _COMMON | {"input", "instructions", "reasoning", "text", "previous_response_id", "conversation"},
}


async def count(services: Services, request: Incoming, call: endpoints.Call, transcript: Transcript) -> Json:
    config, protocol = services.config, transcript.protocol
    payload = endpoints.read_payload(request)
    transcript.model = payload["model"][: routes.MAX_MODEL_LENGTH]
    plan = routes.plan(config, payload["model"], protocol, endpoints.addressed_base(request, call))
    transcript.route, destination = plan.route, plan.destinations[0]
    provider, profile = destination.provider, services.mends.profile(destination)
    is_native = provider.protocol == protocol and profile.target.full_dialect
    if protocol == RESPONSES:
        payload = await services.state.expand(access.scope(request, config), payload, destination.state_holder)
    exchange = Exchange(protocol, provider.protocol, payload, new_context(profile.target))
    transcript.losses, counted = exchange.losses, None
    if profile.counts_tokens is not False and _may_ask(services, destination):
        whole = jsonio.loads(prepare(exchange.request, destination, profile, exchange.losses))
        # Translation and profiles add limits and other controls, which a counter refuses.
        taken = _COUNTED[provider.protocol].union(payload if is_native else ())
        body = jsonio.dumps({name: value for name, value in whole.items() if name in taken})
        counted = await _ask(services, request, destination, body, transcript)
    if counted is None:
        counted = tokens.estimate_request(exchange.request)
        exchange.losses.add("input_tokens", "the provider gave no count, so this is an estimate")
    return {"input_tokens": counted} | ({"object": "response.input_tokens"} if protocol == RESPONSES else {})


def _may_ask(services: Services, destination: Destination) -> bool:
    provider = destination.provider
    if provider.protocol not in _COUNTED or destination.kind == "demo" or provider.missing_variable:
        return False
    # By model, since a 404 may as well mean that only the model is unknown.
    return (transport.endpoint(provider, "count"), destination.model) not in services.without_counter


async def _ask(
    services: Services, request: Incoming, destination: Destination, body: bytes, transcript: Transcript
) -> int | None:
    provider, key = destination.provider, next(iter(destination.provider.api_keys), None)
    endpoint = transport.endpoint(provider, "count")
    transcript.calls.append(
        leg := ProviderCall(provider.name, provider.base_url, provider.protocol, destination.model, body)
    )
    counter, counted = _Counter(leg), None
    headers = transport.request_headers(destination, key, transcript.protocol, request.headers)
    transfer = services.send(endpoint, headers, body, counter)
    try:
        counted = await counter.result()
    finally:
        transfer.close(finished=counted is not None)
    is_absent = counted is None and destination.profile.counts_tokens is None and leg.status in (200, 404, 405, 501)
    if is_absent and len(services.without_counter) < _MOST_REMEMBERED:
        services.without_counter.add((endpoint, destination.model))
    return counted


class _Counter:
    def __init__(self, leg: ProviderCall) -> None:
        self._leg, self._body, self._over = leg, b"", asyncio.Event()

    async def result(self) -> int | None:
        with suppress(TimeoutError, WireError):
            await asyncio.wait_for(self._over.wait(), _WAIT_SECONDS)
            self._leg.reply = [self._body]
            match jsonio.loads(self._body):
                case {"input_tokens": int(counted)} if self._leg.status == 200:
                    return counted
        return None

    def on_connected(self) -> None: ...

    def on_head(self, status: int, headers: list[Header]) -> None:
        self._leg.status = status

    def on_data(self, data: bytes) -> None:
        self._body = (self._body + data)[:_MAX_REPLY_BYTES]

    def on_end(self) -> None:
        self._over.set()

    def on_error(self, reason: str) -> None:
        self._over.set()
