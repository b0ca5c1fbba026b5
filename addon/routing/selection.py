"""Chooses among the routes that have a `when`, by what the request is."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from crosswire.addon.config import Config, Route
from crosswire.addon.config.resolved import Role
from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing import routes
from crosswire.addon.routing.estimates import Estimates
from crosswire.addon.routing.traits import Traits
from crosswire.translation import Failure


@dataclass(slots=True)
class Selection:
    config: Config
    estimates: Estimates
    traits: Traits
    role: Role  # A request whose client shows none is `main`.
    addressed: str | None
    may_have_tokens: Callable[[int], bool]  # A quick bound, which saves most estimates.

    def first_met(self, conditional: tuple[Route, ...]) -> Route | None:
        return next((route for route in conditional if self._meets(route)), None)

    def _meets(self, route: Route) -> bool:
        """The cheapest conditions are tested first."""
        when = route.when
        assert when
        if when.roles and self.role not in when.roles:
            return False
        if when.min_input_tokens and not self.may_have_tokens(when.min_input_tokens):
            return False
        if not all(self.traits.has(content) for content in when.has):
            return False
        return when.min_input_tokens is None or self._input_tokens(route) >= when.min_input_tokens

    def _input_tokens(self, route: Route) -> int:
        wire = self.traits.wire
        counter = self._model_that_counts(route)
        if counter is None:
            return wire.estimate_tokens(self.traits.payload)
        return self.estimates.tokens(counter, wire, self.traits.payload)

    def _model_that_counts(self, route: Route) -> Destination | None:
        """Tokenisers differ. The count that matters is that of the model which would otherwise get the request."""
        model = self.traits.payload["model"]
        for met in (None, route):
            with suppress(Failure):
                plan = routes.plan(self.config, model, self.traits.wire.name, self.addressed, met)
                if self.estimates.knows(plan.destinations[0]):
                    return plan.destinations[0]
        return None
