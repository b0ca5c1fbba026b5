"""From a model's name to the providers that may answer it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from crosswire.addon.config import Choice, Config, Route
from crosswire.addon.config.resolved import Conditions
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.profile import Profile, build_profile, issuer
from crosswire.addon.routing.advice import no_route
from crosswire.protocol import Protocol
from crosswire.translation import registry
from crosswire.translation.context import Target
from crosswire.translation.failure import Failure

MAX_MODEL_LENGTH = 256  # Bounds the cache, and the time that patterns take.
_CLIENTS_OWN = re.compile(r"(claude-|gpt-\d|gemini-)[^/:]*", re.IGNORECASE)
_SMALL = re.compile(r"-(haiku|mini|nano|luna|flash-lite)\b", re.IGNORECASE)


class Chosen(NamedTuple):
    label: str
    choices: tuple[Choice, ...]  # Each `upstream_model` is the whole name that its provider is sent.


class Plan(NamedTuple):
    route: str
    destinations: tuple[Destination, ...]  # The first choice, then its fallbacks.


@lru_cache(maxsize=1024)
def plan(config: Config, model: str, protocol: Protocol, addressed: str | None, met: Route | None = None) -> Plan:
    """`addressed` is the base URL that an intercepted client used, or None at the proxy's own address.

    `met` is the one of `conditional_routes` whose conditions the request meets, if any.
    """
    label, choices = choose(config, model, protocol, met)
    destinations = []
    for choice in choices:
        if choice.provider == "original" and (config.offline or not addressed):
            continue
        destinations.append(destination_of(choice, choice.upstream_model or model, protocol, addressed or ""))
    if not destinations:
        reason = "this request came to the proxy's own address"
        if config.offline:
            reason = "`offline: true` forbids that"
        raise Failure(400, f"The route `{label}` goes on to the client's own vendor (`original`), but {reason}.")
    return Plan(label, tuple(destinations))


def choose(config: Config, model: str, protocol: Protocol, met: Route | None) -> Chosen:
    """The route that takes a request, with `met` as for `plan`. Raises `Failure` if there is none."""
    if len(model) > MAX_MODEL_LENGTH:
        raise Failure(400, f"model: the name is longer than {MAX_MODEL_LENGTH} characters", param="model")
    if met is None or not met.pattern.fullmatch(model):
        model = stand_in(config, model)
    for_another_protocol = None
    for route in matching_routes(config, model):
        if route.when:
            if route is met:
                return Chosen(f"{route.label}[{route.when.label}]", with_model_names(route, model))
            continue
        if route.request_protocol in (None, protocol):
            return Chosen(route.label, with_model_names(route, model))
        if for_another_protocol is None:
            for_another_protocol = route
    if for_another_protocol:
        raise Failure(
            400,
            f"Configuration error in {config.path.name}: the route `{for_another_protocol.label}` has "
            f"`request_protocol: {for_another_protocol.request_protocol}`, "
            f"but this request for `{model}` is {protocol}.",
        )
    if model.lower() == "demo":
        return Chosen("demo", (Choice("demo", model),))
    if protocol in config.defaults:
        return Chosen("default", (Choice(config.defaults[protocol].provider, model),))
    raise no_route(config, model)


def with_model_names(route: Route, model: str) -> tuple[Choice, ...]:
    """The route's choices, each with the name that its provider is sent for `model`."""
    match = route.pattern.fullmatch(model)
    assert match
    choices = []
    for choice in route.choices:
        upstream_model = match.expand(choice.upstream_model or "") or model
        choices.append(Choice(choice.provider, upstream_model, choice.settings))
    return tuple(choices)


@lru_cache(maxsize=1024)
def conditional_routes(config: Config, model: str, protocol: Protocol) -> tuple[Route, ...]:
    """The routes with a `when` that get a look at a request for this model, in order."""
    found = []
    for name in (model, stand_in(config, model)):
        for route in matching_routes(config, name):
            if route.request_protocol not in (None, protocol):
                continue
            if route.when is None:
                break
            found.append(route)
    return tuple(dict.fromkeys(found))


def stand_in(config: Config, model: str) -> str:
    """The `default_model` or `fast_model` that replaces a client's built-in name, unless that has an exact route."""
    chosen = config.default_model
    if config.fast_model and _SMALL.search(model):
        chosen = config.fast_model
    if not chosen or not _CLIENTS_OWN.fullmatch(model):
        return model
    if any(route.exact and not route.when for route in matching_routes(config, model)):
        return model
    return chosen


def conditional_plans(
    config: Config, model: str, protocol: Protocol, addressed: str | None
) -> list[tuple[Conditions, Plan]]:
    """For explaining a choice: the first of these whose conditions hold is taken, and else what `plan` gives."""
    conditional = conditional_routes(config, model, protocol)
    return [(route.when, plan(config, model, protocol, addressed, route)) for route in conditional if route.when]


def has_route(config: Config, model: str, protocol: Protocol) -> bool:
    """A route with a `when` does not count, since it takes only some requests."""
    matches = matching_routes(config, stand_in(config, model[:MAX_MODEL_LENGTH]))
    return protocol in config.defaults or any(route.when is None for route in matches)


def matching_routes(config: Config, model: str) -> Iterator[Route]:
    is_demo = model.lower() == "demo"  # The wiring check must never cost money, so no pattern catches it.
    for route in config.routes:
        if route.pattern.fullmatch(model) and (route.exact or not is_demo):
            yield route


def missing_key(destination: Destination) -> Failure:
    """A 400, since clients retry a 401 or a 500 and then hide its message."""
    provider = destination.provider
    return Failure(
        400,
        f"The provider `{provider.name}` needs the environment variable {provider.missing_variable}: "
        "set it where Crosswire runs, and start Crosswire again.",
    )


def destination_of(choice: Choice, model: str, protocol: Protocol, addressed: str) -> Destination:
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
