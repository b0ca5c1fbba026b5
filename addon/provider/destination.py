"""A provider as the user set it up, and one of its models as the place that a request goes to."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from crosswire.addon.provider.presets import Preset
from crosswire.addon.provider.profile import Profile
from crosswire.protocol import Json, Protocol
from crosswire.translation.registry import WIRES
from crosswire.translation.wire import Wire


@dataclass(frozen=True, slots=True)
class Timeouts:
    connect: float = 10
    first_byte: float = 600
    idle: float = 600
    tool_call: float = 300
    content: float = 1800  # A reply may go this long with no text, reasoning or arguments, whatever else arrives.


class Api(NamedTuple):
    """One of a cloud's APIs."""

    models: str  # A regular expression, searched for in a model's lower-case name.
    protocol: Protocol
    base_url: str


@dataclass(frozen=True, slots=True)
class TokenSource:
    """Where a provider that has no fixed key gets its tokens."""

    login: str  # Names a file in auth/logins/.
    region: str = ""
    scope: str = ""
    command: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class Provider:
    name: str
    protocol: Protocol
    base_url: str
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    missing_variable: str | None = None
    timeouts: Timeouts = Timeouts()
    preset: Preset | None = field(default=None, repr=False)
    # Compared, as every field must be for a cache to be keyed by a provider, but a dict cannot be hashed.
    settings: Json = field(default_factory=dict, repr=False, hash=False)
    token_source: TokenSource | None = None
    apis: tuple[Api, ...] = ()  # Where the protocol and the address depend on the model.

    def for_model(self, model: str) -> "Provider":
        for api in self.apis:
            if re.search(api.models, model.lower()):
                return replace(self, protocol=api.protocol, base_url=api.base_url)
        return self


@dataclass(frozen=True, slots=True)
class Destination:
    provider: Provider
    model: str
    profile: Profile
    kind: Literal["configured", "original", "demo"]
    translated: bool  # The client speaks another protocol.

    @property
    def wire(self) -> Wire:
        return WIRES[self.provider.protocol]

    @property
    def state_holder(self) -> str | None:
        """The provider's issuer tag, if it holds responses itself and compacts them."""
        target = self.profile.target
        if self.wire.stored_history is None or not target.full_dialect:
            return None
        return target.issuer
