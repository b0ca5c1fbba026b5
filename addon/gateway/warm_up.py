"""Work that the first request would otherwise wait for, done once the proxy listens."""

import asyncio
from contextlib import suppress

from crosswire.addon.config import Choice, Config
from crosswire.addon.gateway.services import Services
from crosswire.addon.provider import transport
from crosswire.addon.routing.routes import destination_of, plan
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import Protocol, WireError
from crosswire.protocol.validation import validate
from crosswire.translation import Exchange, Failure, envelope, new_context, registry
from crosswire.translation.blocks import Blocks
from crosswire.translation.events import Progress, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.wire import Wire

_HEAD_START_SECONDS = 0.1  # For a request that arrived while the addon was loading.
_PAUSE_SECONDS = 0.01  # Between steps, so that requests are served meanwhile.
_NAME = "warm-up"


async def warm_up(services: Services) -> None:
    """Build what is made on first use, and open the store."""
    await asyncio.sleep(_HEAD_START_SECONDS)
    # Replies come first, since a request that arrived early is waiting for one by now.
    for step in (_read_a_reply, _check_a_request):
        for wire in registry.WIRES.values():
            step(wire)
            await asyncio.sleep(_PAUSE_SECONDS)
    _open_an_envelope()
    _load_profiles_and_logins(services)
    _NAME.encode("idna")  # Python loads this codec when the first host is named.
    with suppress(Failure):  # A request that needs the store will say what is wrong with it.
        await services.state.recall_reasoning("", [_NAME])  # Any look-up opens it.


def first_endpoint(config: Config, client: Protocol, model: str) -> Endpoint | None:
    """Return where a request for this model would go first, if that is a provider which can be used."""
    if client not in registry.WIRES:
        return None
    try:
        destination = plan(config, model, client, None).destinations[0]
    except Failure:
        return None
    if destination.kind != "configured" or destination.provider.missing_variable:
        return None
    return transport.endpoint(destination.provider, "generate", model=destination.model, stream=True)


def _check_a_request(wire: Wire) -> None:
    for model in (wire.outline_model, wire.request_model):
        with suppress(WireError):
            validate(model, {})


def _read_a_reply(provider: Wire) -> None:
    streamed = _short_stream(provider)
    whole = _as_whole_reply(streamed, provider, client=provider)
    for body in (streamed, whole):
        _as_whole_reply(body, provider, client=registry.another_than(provider.name))


def _short_stream(wire: Wire) -> bytes:
    context = new_context()
    reply = Reply(context.seed, context.now, _NAME, wire.assumed_request())
    writer = wire.stream_writer(reply, Progress())
    blocks = Blocks(reply, writer, ExchangeState(wire, wire, reply.request, context))
    blocks.delta("text", 0, "Hello")
    blocks.finish("finished")
    return wire.frame(writer.events)


def _as_whole_reply(body: bytes, provider: Wire, *, client: Wire) -> bytes:
    reply = Exchange(client.name, provider.name, None, new_context()).reply(stream=False)
    reply.feed(body)
    return reply.end()


def _open_an_envelope() -> None:
    """A conversation that is resumed has these in its first request."""
    sealed = envelope.seal(_NAME, _NAME, {})
    envelope.unseal(sealed, _NAME, _NAME)
    envelope.unbundle(envelope.bundle([], labelled_like=sealed), _NAME, _NAME)


def _load_profiles_and_logins(services: Services) -> None:
    """This compiles the presets' patterns, and imports each way to send a key. No token is fetched."""
    for provider in services.config.providers.values():
        destination = destination_of(Choice(provider), _NAME, provider.protocol, "")
        services.logins.get(destination, None)
