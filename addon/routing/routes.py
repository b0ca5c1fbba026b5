"""From a model's name to the providers that may answer it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from crosswire.addon.config import Choice, Config
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.profile import Profile, build_profile, issuer
from crosswire.protocol import ANTHROPIC, CHAT, Protocol
from crosswire.translation.context import Target
from crosswire.translation.failure import Failure

MAX_MODEL_LENGTH = 256  # Bounds the cache, and the time that patterns take.


@dataclass(frozen=True, slots=True)
class Plan:
    route: str
    destinations: tuple[Destination, ...]  # The primary, then its fallbacks.


@lru_cache(maxsize=1024)
def plan(config: Config, model: str, protocol: Protocol, addressed: str | None) -> Plan:
    """`addressed` is the base URL that an intercepted client used, or None at the proxy's own address."""
    if len(model) > MAX_MODEL_LENGTH:
        raise Failure(400, f"model: the name is longer than {MAX_MODEL_LENGTH} characters", param="model")
    label, choices, match = _choose(config, model, protocol)
    reachable = None if config.offline else addressed
    destinations = tuple(
        _destination(choice, _upstream_model(choice, match) or model, protocol, reachable or "")
        for choice in choices
        if reachable or choice.provider != "original"
    )
    if not destinations:
        reason = "`offline: true` forbids that" if config.offline else "this request came to the proxy's own address"
        raise Failure(400, f"The route `{label}` goes on to the client's own vendor (`original`), but {reason}.")
    return Plan(label, destinations)


def _choose(config: Config, model: str, protocol: Protocol) -> tuple[str, tuple[Choice, ...], re.Match[str] | None]:
    is_demo = model.lower() == "demo"  # The wiring check must never cost money, so no pattern catches it.
    mismatched = None
    for route in config.routes:
        if (route.exact or not is_demo) and (match := route.pattern.fullmatch(model)):
            if route.request_protocol in (None, protocol):
                return route.label, route.choices, match
            mismatched = mismatched or route
    if mismatched:
        raise Failure(
            400,
            f"Configuration error in {config.path.name}: the route `{mismatched.label}` has `request_protocol: "
            f"{mismatched.request_protocol}`, but this request for `{model}` is {protocol}.",
        )
    if is_demo:
        return "demo", (Choice("demo"),), None
    if protocol in config.defaults:
        return "default", (config.defaults[protocol],), None
    known = ", ".join(dict.fromkeys((*(route.label for route in config.routes), "demo")))
    message = f"{config.path.name} has no route for the model `{model}`, and no default_provider. Its routes: {known}"
    raise Failure(404, message, "model_not_found", "model")


def _upstream_model(choice: Choice, match: re.Match[str] | None) -> str | None:
    return match.expand(choice.upstream_model) if match and choice.upstream_model else None


def _destination(choice: Choice, model: str, protocol: Protocol, addressed: str) -> Destination:
    provider = choice.provider
    if isinstance(provider, Provider):
        profile = build_profile(provider.preset, provider.protocol, provider.base_url, model)
        profile = profile.overlaid(provider.settings).overlaid(choice.settings)
        return Destination(provider, model, profile, "configured", provider.protocol != protocol)
    if provider == "original":
        profile = Profile(Target(issuer(addressed))).overlaid(choice.settings)
        return Destination(Provider("original", protocol, addressed), model, profile, "original", False)
    demo = Provider("demo", ANTHROPIC if protocol == CHAT else CHAT, "http://demo.invalid/v1")
    return Destination(demo, model, build_profile(None, demo.protocol, demo.base_url, model), "demo", True)
