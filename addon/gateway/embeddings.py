"""Relays a request for embeddings to an OpenAI-shaped provider. Only the model's name and the credentials change."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from crosswire.addon.config import Choice, Config, Route
from crosswire.addon.gateway.faults import proxy_login_failure
from crosswire.addon.gateway.services import Services
from crosswire.addon.ingress import body
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.provider import transport
from crosswire.addon.provider.auth import Login
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.routing import failover, routes
from crosswire.addon.routing.failover import Candidate
from crosswire.addon.telemetry import redaction
from crosswire.addon.telemetry.transcript import ProviderCall, Transcript
from crosswire.addon.upstream.fetch import FetchError, fetch
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import Json, Protocol, WireError, jsonio
from crosswire.translation import Failure
from crosswire.translation.error_reader import is_error, read_error, read_error_body
from crosswire.translation.events import Usage
from crosswire.translation.failure import broken_reply
from crosswire.translation.registry import COMMONEST, WIRES

PATH = "/embeddings"
_MAX_REPLY_BYTES = 256 << 20  # OpenAI's largest batch takes about half of this, as JSON numbers.


class Routed(NamedTuple):
    payload: Json
    route: routes.Chosen


def is_asked_for(request: Incoming, config: Config) -> bool:
    if request.method != "POST" or not request.path.endswith(PATH):
        return False
    return request.is_own_address or config.decrypts(request.host, request.port)


def find_route(request: Incoming, config: Config) -> Routed | None:
    """None for a request that is to be treated as any other that Crosswire does not serve."""
    try:
        payload = body.read_payload(request)
    except Failure as failure:
        if failure.status != 400:
            raise  # It is past a limit, and may well name a model.
        return None
    model = payload["model"]
    if len(model) > routes.MAX_MODEL_LENGTH:
        return None
    for route in routes.matching_routes(config, model):
        if not _takes_embeddings(route, model):
            continue
        if not isinstance(route.choices[0].provider, Provider):
            return None
        return Routed(payload, routes.Chosen(route.label, routes.with_model_names(route, model)))
    return None


def _takes_embeddings(route: Route, model: str) -> bool:
    """Only an exact route or a `PREFIX/*` one does. Other patterns would send the request to a chat model."""
    if route.when or (route.request_protocol and not _is_openai_shaped(route.request_protocol)):
        return False
    prefix, slash, _ = model.lower().partition("/")
    has_prefix = bool(slash) and route.label.lower().removeprefix("^").startswith(f"{prefix}/")
    return route.exact or (has_prefix and route.choices[0].upstream_model in (None, r"\1"))


def _is_openai_shaped(protocol: Protocol) -> bool:
    return WIRES[protocol].vendor == COMMONEST.vendor


async def relay(services: Services, routed: Routed, transcript: Transcript) -> Answer:
    """Raises `Failure` if no candidate answers."""
    transcript.model = routed.payload["model"]
    transcript.route = routed.route.label
    plan = routes.Plan(routed.route.label, _destinations(routed.route.choices))
    candidates = services.balancer.candidates(plan, COMMONEST, {})
    failures: list[tuple[str, Failure]] = []
    for candidate in candidates:
        spent = await services.budgets.obstacle(transcript.key, candidate.destination.provider.name)
        if spent:
            candidates.pass_over(candidate)
            failures.append((candidate.destination.provider.name, spent))
            continue
        try:
            return await _ask_with_login(services, candidate, routed.payload, transcript)
        except Failure as failure:
            candidates.failed(candidate, failure)
            failures.append((candidate.destination.provider.name, failure))
    raise failover.most_useful(failures, services.config.secrets)


def _destinations(choices: tuple[Choice, ...]) -> tuple[Destination, ...]:
    """A fallback counts only if it serves the same model: another's vectors would spoil the client's index."""
    wanted = choices[0].upstream_model
    destinations = []
    for choice in choices:
        destination = _openai_shaped_destination(choice)
        if destination and destination.model == wanted:
            destinations.append(destination)
        elif not destinations:
            raise Failure(400, f"The provider `{choice.provider_name}` has no OpenAI-shaped API for embeddings.")
    if destinations[0].provider.missing_variable:
        raise routes.missing_key(destinations[0])
    return tuple(each for each in destinations if not each.provider.missing_variable)


def _openai_shaped_destination(choice: Choice) -> Destination | None:
    provider = choice.provider
    if not isinstance(provider, Provider):
        return None
    preset = provider.preset
    is_at_presets_address = preset and preset.urls.get(provider.protocol) == provider.base_url
    if preset and is_at_presets_address and preset.urls.get(COMMONEST.name):
        provider = replace(provider, protocol=COMMONEST.name, base_url=preset.urls[COMMONEST.name])
    assert choice.upstream_model  # `with_model_names` has filled it in.
    destination = routes.destination_of(
        replace(choice, provider=provider), choice.upstream_model, provider.protocol, ""
    )
    if not _is_openai_shaped(destination.provider.protocol):
        return None
    return destination


async def _ask_with_login(services: Services, candidate: Candidate, payload: Json, transcript: Transcript) -> Answer:
    """A login whose credentials have expired gets one chance to renew them."""
    login = services.logins.get(candidate.destination, candidate.key)
    try:
        return await _ask(services, candidate, login, payload, transcript)
    except Failure as failure:
        if failure.status not in login.expiry_statuses or not await login.refresh():
            raise
    return await _ask(services, candidate, login, payload, transcript)


async def _ask(services: Services, candidate: Candidate, login: Login, payload: Json, transcript: Transcript) -> Answer:
    destination = candidate.destination
    provider = destination.provider
    sent = jsonio.dumps(payload | {"model": destination.model})
    endpoint = _endpoint(destination)
    headers = transport.provider_headers(destination, provider.protocol, [])
    headers = await login.authenticate(endpoint, headers, sent)
    record = ProviderCall(provider.name, provider.base_url, provider.protocol, destination.model, sent)
    record.price = destination.profile.price
    record.key_number = candidate.key_number
    if services.keeps_flows():
        record.path = endpoint.path
        record.request_headers = headers
    transcript.calls.append(record)
    try:
        reply = await fetch(
            services.send, endpoint, headers, sent, seconds=provider.timeouts.first_byte, max_bytes=_MAX_REPLY_BYTES
        )
    except FetchError as error:
        record.failure = Failure(502, f"Connection error: `{provider.name}` gave no whole reply: {error}")
        raise record.failure from None
    record.status = reply.status
    record.reply_headers = reply.headers
    try:
        transcript.usage = _read_usage(reply.status, reply.body, provider.name, services.config)
    except Failure as failure:
        wait = failover.retry_after({name.lower(): value for name, value in reply.headers})
        record.failure = replace(failure, retry_after=wait or failure.retry_after)
        raise record.failure from None
    return Answer(200, reply.body, transport.reply_headers(reply.headers, same_protocol=True, original=False))


def _endpoint(destination: Destination) -> Endpoint:
    """The provider's address for generating, with `/embeddings` in place of that endpoint's own path."""
    generating = transport.endpoint(destination.provider, "generate")
    base, _, query = generating.path.rpartition(destination.wire.provider_path("generate", model="", stream=False))
    return generating._replace(path=base + PATH + query)


def _read_usage(status: int, content: bytes, provider: str, config: Config) -> Usage:
    """Raises `Failure` for what is no list of embeddings."""
    if status == 407:
        raise proxy_login_failure(provider)
    if status >= 400:
        raise read_error_body(redaction.scrub(content, config.secrets), status)
    reply = None
    with suppress(WireError):
        reply = jsonio.loads(content)
    if status != 200 or not isinstance(reply, dict):
        raise broken_reply(f"it has HTTP status {status}, and is no list of embeddings")
    if is_error(reply):
        raise read_error(reply)
    match reply.get("usage"):
        case {"prompt_tokens": int(tokens)} | {"total_tokens": int(tokens)}:
            return Usage(input=tokens)
    return Usage()
