"""Work that the first request would otherwise wait for, done once the proxy listens."""

import asyncio
import math
from contextlib import suppress
from urllib.parse import urlsplit

from crosswire.addon.config import Config
from crosswire.addon.gateway.services import Services
from crosswire.addon.provider import demo, transport
from crosswire.addon.routing.routes import plan
from crosswire.addon.upstream.fetch import fetch
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import Protocol, WireError
from crosswire.protocol.validation import validate
from crosswire.translation import Exchange, Failure, new_context, registry
from crosswire.translation.wire import Wire

_HEAD_START_SECONDS = 0.1  # For a request that arrived while the addon was loading.
_PAUSE_SECONDS = 0.01  # Between steps, so that requests are served meanwhile.
_MAX_DEMO_BYTES = 1 << 20


async def warm_up(services: Services) -> None:
    """Build the validators, which are made on first use, and open the store."""
    await asyncio.sleep(_HEAD_START_SECONDS)
    for wire in registry.WIRES.values():
        await asyncio.sleep(_PAUSE_SECONDS)
        _check_a_request(wire)
    with suppress(Failure):  # A request that needs the store will say what is wrong with it.
        await services.state.recall_reasoning("", ["warm-up"])  # Any look-up opens it.
    await asyncio.gather(*map(_read_demo_replies, registry.WIRES.values()))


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


async def _read_demo_replies(provider: Wire) -> None:
    path = provider.provider_path("generate", model="demo", stream=True)
    endpoint = Endpoint(False, "demo.invalid", 80, urlsplit(path).path)
    streamed = await fetch(demo.send, endpoint, [], b"{}", seconds=math.inf, most_bytes=_MAX_DEMO_BYTES)
    whole = _as_whole_reply(streamed.body, provider, client=provider)
    for body in (streamed.body, whole):
        _as_whole_reply(body, provider, client=registry.another_than(provider.name))


def _as_whole_reply(body: bytes, provider: Wire, *, client: Wire) -> bytes:
    reply = Exchange(client.name, provider.name, None, new_context()).reply(stream=False)
    reply.feed(body)
    return reply.end()
