"""Token counts: from the provider's own counter where it has one, else an estimate. Never from a generation."""

import asyncio
from contextlib import suppress

from crosswire.addon import access, ingress, routing
from crosswire.addon.ports import Incoming
from crosswire.addon.provider import transport
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.provider.transport import Header
from crosswire.addon.services import Services
from crosswire.addon.transcript import Leg, Transcript
from crosswire.protocol import ANTHROPIC, RESPONSES, Json, WireError, jsonio
from crosswire.translation import Exchange, new_context
from crosswire.translation.rules import tokens

_WAIT_SECONDS = 15
_MAX_REPLY_BYTES = 1 << 16
_COUNTED = {
    ANTHROPIC: (
        "model",
        "messages",
        "system",
        "tools",
        "tool_choice",
        "thinking",
        "output_config",
        "context_management",
    ),
    RESPONSES: (
        "model",
        "input",
        "instructions",
        "tools",
        "tool_choice",
        "reasoning",
        "text",
        "previous_response_id",
        "conversation",
    ),
}


async def count(services: Services, request: Incoming, call: ingress.Call, transcript: Transcript) -> Json:
    config, protocol = services.config, transcript.protocol
    payload = ingress.read_payload(request)
    transcript.model = payload["model"][: routing.MAX_MODEL_LENGTH]
    plan = routing.plan(config, payload["model"], protocol, ingress.addressed_base(request, call))
    transcript.route, destination = plan.route, plan.destinations[0]
    provider, profile = destination.provider, services.mends.profile(destination)
    if protocol == RESPONSES:
        issuer = profile.target.issuer if provider.protocol == RESPONSES and profile.target.full_dialect else None
        payload = await services.state.expand(access.scope(request, config), payload, issuer)
    exchange = Exchange(protocol, provider.protocol, payload, new_context(profile.target))
    counted = None
    may_count = provider.protocol in _COUNTED and profile.counts_tokens is not False and destination.kind != "demo"
    if may_count and not provider.missing_variable and provider.base_url not in services.without_counter:
        whole = jsonio.loads(prepare(exchange.request, destination, profile, exchange.losses))
        body = jsonio.dumps({name: whole[name] for name in _COUNTED[provider.protocol] if name in whole})
        transcript.legs.append(leg := Leg(provider.name, provider.base_url, provider.protocol, destination.model, body))
        headers = transport.request_headers(destination, next(iter(provider.api_keys), None), protocol, request.headers)
        counter = _Counter(leg)
        transfer = services.send(transport.endpoint(provider, "count"), headers, body, counter)
        try:
            counted = await counter.result()
        finally:
            transfer.close(finished=counted is not None)
        if counted is None and profile.counts_tokens is None and leg.status in (200, 404, 405, 501):
            services.without_counter.add(provider.base_url)
    if counted is None:
        counted = tokens.estimate_request(exchange.request)
        exchange.losses.add("input_tokens", "the provider gave no count, so this is an estimate")
    transcript.losses = exchange.losses
    return {"input_tokens": counted} | ({"object": "response.input_tokens"} if protocol == RESPONSES else {})


class _Counter:
    def __init__(self, leg: Leg) -> None:
        self._leg, self._body, self._over = leg, b"", asyncio.Event()

    async def result(self) -> int | None:
        with suppress(TimeoutError, WireError):
            await asyncio.wait_for(self._over.wait(), _WAIT_SECONDS)
            self._leg.reply = [self._body]
            reply = jsonio.loads(self._body)
            if (
                self._leg.status == 200
                and isinstance(reply, dict)
                and type(counted := reply.get("input_tokens")) is int
            ):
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
