"""The routed models, as a client lists them. Loading their limits is slow: call this off the event loop."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import chain

from crosswire.addon.config import Config, Route
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.model_lists import Listing, can_list
from crosswire.addon.routing.routes import plan
from crosswire.translation.failure import Failure
from crosswire.translation.model_list import ListedModel, is_named_as_chat
from crosswire.translation.registry import WIRES
from crosswire.translation.wire import ModelInfo, Wire

# The names that clients know by themselves, by vendor. Patterns are tried on them. Codex's default comes first.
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
_USUAL_ORDER = {name: place for place, name in enumerate(chain(*USUAL_NAMES.values()))}
_PREFIX_PATTERN = re.compile(r"\^?([\w/:-]*)(\*|\(\.[+*]\))\$?")  # As in `anthropic/*` or `^anthropic/(.+)$`.


class Catalogue:
    """What the routes offer to a client of `wire`. `loaded_window` is the window that a local server last reported."""

    def __init__(
        self,
        config: Config,
        wire: Wire,
        loaded_window: Callable[[Destination], int | None] = lambda _: None,
        lists: Mapping[str, Listing] | None = None,
    ) -> None:
        self.config = config
        self._wire = wire
        self._loaded_window = loaded_window
        self._lists = lists or {}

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
        listed = self.listed(destination)
        if listed and not max_output_tokens:
            max_output_tokens = listed.max_output_tokens
        return ModelInfo(name, destination.provider.name, self.window(destination), max_output_tokens)

    def usable_names(self) -> list[str]:
        """The user's chat models, for a client's picker. The first is the best default."""
        names = []
        for name in self.routed_names():
            destination = self.destination(name, self._wire)
            if destination and not destination.provider.missing_variable and is_named_as_chat(destination.model):
                names.append(name)
        return names

    def routed_names(self) -> list[str]:
        """The names that the user chose or the routes spell out, then those that the patterns lead to."""
        names = [name for name in (self.config.default_model, self.config.fast_model) if name]
        names += [route.label for route in self.config.routes if route.exact]
        for prefix, provider in _open_prefixes(self.config):
            for model in self._chat_models(provider, prefix):
                destination = self._vendors_destination(prefix + model)
                # The pattern may not fit this name, or an earlier route may take it elsewhere.
                if destination and (destination.provider.name, destination.model) == (provider.name, model):
                    names.append(prefix + model)
        return list(dict.fromkeys(names))

    def listed(self, destination: Destination) -> ListedModel | None:
        """What the provider's own list says of the model."""
        listing = self._lists.get(destination.provider.name)
        if listing is None:
            return None
        return listing.models.get(destination.model)

    def window(self, destination: Destination) -> int | None:
        listed = self.listed(destination)
        if listed and listed.context_window and "context_window" not in destination.profile.explicit:
            window = destination.profile.input_limit(listed.context_window)
        else:
            window = context_window(destination)
        return min(filter(None, [window, self._loaded_window(destination)]), default=None)

    def _has_list(self, provider: Provider) -> bool:
        return provider.name in self._lists and bool(self._lists[provider.name].models)

    def _chat_models(self, provider: Provider, prefix: str) -> list[str]:
        """With no list to go by, a prefix leads to its vendor's usual models."""
        if self._has_list(provider):
            listed = self._lists[provider.name].models.values()
            return [model.name for model in sorted(listed, key=_rank) if model.is_chat]
        if prefix and provider.preset:
            return list(USUAL_NAMES.get(provider.preset.name, ()))
        return []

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
        if destination and destination.model == name:
            if self._has_list(destination.provider):
                return self.listed(destination) is not None
            if destination.provider.preset:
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


def providers_to_ask(config: Config) -> list[Provider]:
    """Those whose models a client can name. A preset that needs no key is asked only if the routes file names it."""
    chosen_names = [name for name in (config.default_model, config.fast_model) if name]
    chosen_prefixes = {name.lower().partition("/")[0] + "/" for name in chosen_names}
    found: dict[str, Provider] = {}
    for prefix, provider in _open_prefixes(config):
        is_set_up = provider.api_keys or provider.name in config.providers or prefix in chosen_prefixes
        if is_set_up and can_list(provider):
            found.setdefault(provider.name, provider)
    return list(found.values())


def _open_prefixes(config: Config) -> Iterator[tuple[str, Provider]]:
    """Each way to name a model by its provider's own name for it, with what comes before that name."""
    for route in config.routes:
        prefix = _prefix_of(route)
        provider = route.choices[0].provider
        if prefix is not None and isinstance(provider, Provider):
            yield prefix, provider
    for choice in config.defaults.values():
        if isinstance(choice.provider, Provider):
            yield "", choice.provider


def _prefix_of(route: Route) -> str | None:
    if route.exact or route.when:
        return None
    upstream_model = route.choices[0].upstream_model
    if upstream_model is None:
        return ""
    prefix = _PREFIX_PATTERN.fullmatch(route.label)
    if prefix and upstream_model == r"\1":
        return prefix[1]
    return None


def _rank(model: ListedModel) -> tuple[int, int]:
    """The vendors' usual models come first, then the newest."""
    vendors_name = model.name.rpartition("/")[2]
    return _USUAL_ORDER.get(vendors_name, len(_USUAL_ORDER)), -(model.created or 0)
