"""The routed models, as a client lists them. Loading their limits is slow: call this off the event loop."""

import re
from collections.abc import Callable
from contextlib import suppress

from crosswire.addon.config import Config, Route
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.routing.routes import plan
from crosswire.translation.failure import Failure
from crosswire.translation.registry import WIRES
from crosswire.translation.wire import ModelInfo, Wire

# Patterns cannot be listed, so they are tried on these names, by vendor. Codex's default comes first.
USUAL_NAMES = {
    "openai": ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna", "gpt-5.5", "gpt-5.4", "gpt-5.4-mini"),
    "anthropic": ("claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "claude-sonnet-5", "claude-haiku-4-5"),
    "gemini": (
        "gemini-3.1-pro-preview",
        "gemini-3.8-flash",
        "gemini-3.5-flash-lite",
        "gemini-2.5-pro",
        "gemini-2.5-flash",
    ),
}
_PREFIX_PATTERN = re.compile(r"\^?([\w/:-]+)(\*|\(\.[+*]\))\$?")  # As in `anthropic/*` or `^anthropic/(.+)$`.


class Catalogue:
    """What the routes offer to a client of `wire`. `loaded_window` is the window that a local server last reported."""

    def __init__(self, config: Config, wire: Wire, loaded_window: Callable[[Destination], int | None]) -> None:
        self.config = config
        self._wire = wire
        self._loaded_window = loaded_window

    def models(self) -> list[ModelInfo]:
        names = self.routed_names()
        for vendor, usual_names in USUAL_NAMES.items():
            names += [name for name in usual_names if self._is_served(name, vendor)]
        names.append("demo")
        described = [self.model(name) for name in dict.fromkeys(names)]
        return [model for model in described if model]

    def model(self, name: str) -> ModelInfo | None:
        destination = self._vendors_destination(name)
        if destination is None:
            return None
        max_output_tokens = destination.profile.max_output_tokens
        return ModelInfo(name, destination.provider.name, self.window(destination), max_output_tokens)

    def routed_names(self) -> list[str]:
        """The names that the routes spell out or imply."""
        return [name for route in self.config.routes for name in _names_of(route)]

    def window(self, destination: Destination) -> int | None:
        windows = [context_window(destination), self._loaded_window(destination)]
        return min(filter(None, windows), default=None)

    def destination(self, name: str, wire: Wire) -> Destination | None:
        try:
            return plan(self.config, name, wire.name, wire.vendor_url).destinations[0]
        except Failure:
            return None

    def _vendors_destination(self, name: str) -> Destination | None:
        """One vendor's protocols share one list, and a request for it does not say which of them the client speaks."""
        for wire in WIRES.values():
            if wire.vendor == self._wire.vendor:
                destination = self.destination(name, wire)
                if destination:
                    return destination
        return None

    def _is_served(self, name: str, vendor: str) -> bool:
        """A pattern or default may hand a usual name, unchanged, to a vendor that has no such model."""
        destination = self._vendors_destination(name)
        if destination and destination.model == name and destination.provider.preset:
            return destination.provider.preset.name == vendor
        return vendor == self._wire.vendor


def context_window(destination: Destination) -> int | None:
    """Return as much of the window as the input may fill, which is what a client needs to know."""
    return destination.profile.input_limit(_whole_window(destination))


def _whole_window(destination: Destination) -> int | None:
    if destination.profile.context_window or destination.kind == "demo":
        return destination.profile.context_window
    from genai_prices.data_snapshot import get_snapshot

    # By address only: a local server or a gateway may give a well-known model a far smaller window.
    with suppress(LookupError):
        _, model = get_snapshot().find_provider_model(destination.model, None, None, destination.provider.base_url)
        if any(re.match(each.api_pattern, destination.provider.base_url) for each in get_snapshot().providers):
            return model.context_window
    return None


def _names_of(route: Route) -> list[str]:
    """A route that only strips a prefix leads to its vendor's usual models, under that prefix."""
    if route.exact:
        return [route.label]
    choice = route.choices[0]
    prefix = _PREFIX_PATTERN.fullmatch(route.label)
    if not prefix or choice.upstream_model != r"\1":
        return []
    if not isinstance(choice.provider, Provider) or not choice.provider.preset:
        return []
    return [prefix[1] + name for name in USUAL_NAMES.get(choice.provider.preset.name, ())]
