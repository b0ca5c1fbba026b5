"""What the routes offer to a client of one protocol: which names work, and with what window."""

from functools import cached_property

from crosswire.addon.cli.models_lookup import catalogue_for_start
from crosswire.addon.cli.output import tell
from crosswire.addon.config import Choice, Config
from crosswire.addon.gateway.catalogue import Catalogue
from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing.routes import missing_key, plan
from crosswire.translation import Failure
from crosswire.translation.wire import Wire

ANY_VENDOR = "https://vendor.invalid"  # Stands for the address that a client will use.


class Offered:
    def __init__(self, config: Config, wire: Wire) -> None:
        self._config = config
        self._wire = wire

    @cached_property
    def names(self) -> list[str]:
        """The user's models, for a client's picker. The first is the default."""
        return self._catalogue.usable_names()

    @property
    def may_reach_original(self) -> bool:
        choices: list[Choice] = []
        for route in self._config.routes:
            if route.request_protocol in (None, self._wire.name):
                choices += route.choices
        if self._wire.name in self._config.defaults:
            choices.append(self._config.defaults[self._wire.name])
        return any(choice.provider == "original" for choice in choices)

    def destination(self, model: str) -> Destination | None:
        try:
            return self._first_destination(model)
        except Failure:
            return None

    def is_usable(self, model: str) -> bool:
        destination = self.destination(model)
        return destination is not None and not destination.provider.missing_variable

    def window(self, model: str) -> int | None:
        destination = self.destination(model)
        if destination and destination.kind == "configured":
            return self._catalogue.window(destination)
        return None

    def describe(self, model: str) -> str:
        destination = self._first_destination(model)
        description = f"{destination.model} at {destination.provider.name}"
        window = self.window(model)
        if window:
            description += f", {window:,} tokens"
        return description

    def warn_if_unusable(self, model: str) -> None:
        """Clients hide the message of a 404. This only warns, since the user may yet pick another model."""
        try:
            destination = self._first_destination(model)
        except Failure as failure:
            tell(str(failure))
            return
        if destination.provider.missing_variable:
            tell(str(missing_key(destination)))

    def usable_default(self, model: str) -> str:
        """`model` is what the client would start on by itself. If that cannot work, the user's first model does."""
        if self.is_usable(model) or not self.names:
            self.warn_if_unusable(model)
            return model
        tell(f"`{model}` has no route or key, so {self.names[0]} is the default; `crosswire use MODEL` sets another.")
        return self.names[0]

    @cached_property
    def _catalogue(self) -> Catalogue:
        return catalogue_for_start(self._config, self._wire)

    def _first_destination(self, model: str) -> Destination:
        return plan(self._config, model, self._wire.name, self._wire.vendor_url).destinations[0]
