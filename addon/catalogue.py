"""The routed models, as each kind of client lists them. Loading the limits is slow: call this off the event loop."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from crosswire.addon.config import Config
from crosswire.addon.routing import Destination, plan
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, Protocol
from crosswire.translation.failure import Failure

type Shape = Literal["openai", "anthropic", "codex"]

_PROTOCOLS: dict[Shape, tuple[Protocol, ...]] = {
    "openai": (RESPONSES, CHAT),
    "anthropic": (ANTHROPIC,),
    "codex": (RESPONSES,),
}


def list_models(config: Config, shape: Shape) -> Json:
    entries = [entry for name in _names(config) if (entry := describe_model(config, name, shape))]
    if shape == "codex":
        return {"models": []}
    if shape == "openai":
        return {"object": "list", "data": entries}
    ids = [entry["id"] for entry in entries] or [None]
    return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}


def describe_model(config: Config, name: str, shape: Shape) -> Json | None:
    for protocol in _PROTOCOLS[shape]:
        with suppress(Failure):
            destination = plan(config, name, protocol, None).destinations[0]
            return {"id": name, "object": "model", "created": 0, "owned_by": destination.provider.name}
    return None


def context_window(destination: Destination) -> int | None:
    return destination.profile.context_window


def _names(config: Config) -> Iterator[str]:
    yield from (route.label for route in config.routes if route.exact)
    yield "demo"
