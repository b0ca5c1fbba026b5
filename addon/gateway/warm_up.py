"""Work that the first request would otherwise wait for, done once the proxy listens."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from crosswire.addon.config import Config
from crosswire.addon.gateway.services import Services
from crosswire.addon.provider import transport
from crosswire.addon.routing.routes import plan
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import Protocol, WireError
from crosswire.protocol.validation import validate
from crosswire.translation import Exchange, Failure, new_context, registry
from crosswire.translation.wire import Wire

_PAUSE_SECONDS = 0.01  # Between steps, so that a request which is already here waits for one at most.


async def warm_up(services: Services) -> None:
    """Build the validators, which are made on first use, and open the store."""
    steps: tuple[Callable[[Wire], None], ...] = (_check_a_request, _read_a_stream, _read_a_whole_reply)
    for step in steps:
        for wire in registry.WIRES.values():
            await asyncio.sleep(_PAUSE_SECONDS)
            step(wire)
    with suppress(Failure):  # A request that needs the store will say what is wrong with it.
        await services.state.recall_reasoning("", ["warm-up"])  # Any look-up opens it.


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


def _read_a_stream(wire: Wire) -> None:
    _read_reply(wire, b"data: {}\n\n")


def _read_a_whole_reply(wire: Wire) -> None:
    _read_reply(wire, b"{}")


def _read_reply(provider: Wire, body: bytes) -> None:
    """An empty reply is enough: it fails only after its validator has been built."""
    client = registry.another_than(provider.name)
    reply = Exchange(client.name, provider.name, None, new_context()).reply(stream=True)
    reply.feed(body)
    reply.end()
