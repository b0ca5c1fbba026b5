"""From a model's name to the providers that may answer it."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from crosswire.addon.config import Choice, Config
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.profile import Profile, build_profile, issuer
from crosswire.addon.routing.advice import no_route
from crosswire.protocol import Protocol
from crosswire.translation import registry
from crosswire.translation.context import Target
from crosswire.translation.failure import Failure

MAX_MODEL_LENGTH = 256  # Bounds the cache, and the time that patterns take.


@dataclass(frozen=True, slots=True)
class Plan:
    route: str
    destinations: tuple[Destination, ...]  # The first choice, then its fallbacks.


class _Chosen(NamedTuple):
    label: str
    choices: tuple[Choice, ...]
    match: re.Match[str] | None = None  # Its groups fill in `upstream_model`.


@lru_cache(maxsize=1024)
def plan(config: Config, model: str, protocol: Protocol, addressed: str | None) -> Plan:
    """`addressed` is the base URL that an intercepted client used, or None at the proxy's own address."""
    if len(model) > MAX_MODEL_LENGTH:
        raise Failure(400, f"model: the name is longer than {MAX_MODEL_LENGTH} characters", param="model")
    label, choices, match = _choose(config, model, protocol)
    destinations = []
    for choice in choices:
        if choice.provider == "original" and (config.offline or not addressed):
            continue
        upstream_model = model
        if match and choice.upstream_model:
            upstream_model = match.expand(choice.upstream_model) or model
        destinations.append(_destination(choice, upstream_model, protocol, addressed or ""))
    if not destinations:
        reason = "this request came to the proxy's own address"
        if config.offline:
            reason = "`offline: true` forbids that"
        raise Failure(400, f"The route `{label}` goes on to the client's own vendor (`original`), but {reason}.")
    return Plan(label, tuple(destinations))


def missing_key(destination: Destination) -> Failure:
    """A 400, since clients retry a 401 or a 500 and then hide its message."""
    provider = destination.provider
    return Failure(
        400,
        f"The provider `{provider.name}` needs the environment variable {provider.missing_variable}: "
        "set it where Crosswire runs, and start Crosswire again.",
    )


def _choose(config: Config, model: str, protocol: Protocol) -> _Chosen:
    is_demo = model.lower() == "demo"  # The wiring check must never cost money, so no pattern catches it.
    for_another_protocol = None
    for route in config.routes:
        if is_demo and not route.exact:
            continue
        match = route.pattern.fullmatch(model)
        if not match:
            continue
        if route.request_protocol in (None, protocol):
            return _Chosen(route.label, route.choices, match)
        if for_another_protocol is None:
            for_another_protocol = route
    if for_another_protocol:
        raise Failure(
            400,
            f"Configuration error in {config.path.name}: the route `{for_another_protocol.label}` has "
            f"`request_protocol: {for_another_protocol.request_protocol}`, "
            f"but this request for `{model}` is {protocol}.",
        )
    if is_demo:
        return _Chosen("demo", (Choice("demo"),))
    if protocol in config.defaults:
        return _Chosen("default", (config.defaults[protocol],))
    raise no_route(config, model)


def _destination(choice: Choice, model: str, protocol: Protocol, addressed: str) -> Destination:
    provider = choice.provider
    if isinstance(provider, Provider):
        provider = provider.for_model(model)
        profile = build_profile(provider.preset, provider.protocol, provider.base_url, model)
        profile = profile.overlaid(provider.settings).overlaid(choice.settings)
        return Destination(provider, model, profile, "configured", provider.protocol != protocol)
    if provider == "original":
        profile = Profile(Target(issuer(addressed))).overlaid(choice.settings)
        return Destination(Provider("original", protocol, addressed), model, profile, "original", False)
    demo = Provider("demo", registry.another_than(protocol).name, "http://demo.invalid/v1")
    return Destination(demo, model, build_profile(None, demo.protocol, demo.base_url, model), "demo", True)
