"""The config as the rest of the addon sees it, with presets, variables and patterns resolved."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from crosswire.addon.provider.auth.logins import recent_tokens
from crosswire.addon.provider.destination import Provider
from crosswire.addon.provider.presets import PRESETS
from crosswire.addon.telemetry.budgets import Account
from crosswire.protocol import Json, Protocol

type BuiltIn = Literal["original", "demo"]
type Role = Literal["main", "subagent", "background", "classifier", "compaction"]
type Content = Literal["images", "documents", "web_search", "tools", "reasoning"]

_ANY_NAME = re.compile(r"\^?(\(?\.[*+]\)?)+\$?")


def _vendor_hosts() -> frozenset[str]:
    hosts = {"chatgpt.com"}  # Where Codex goes when it is logged in.
    for preset in PRESETS.values():
        hosts.update(host for host in preset.hosts if "*" not in host and ":" not in host)
    return frozenset(hosts)


VENDOR_HOSTS = _vendor_hosts()


@dataclass(frozen=True, slots=True)
class Choice:
    """A route's provider, or one of its fallbacks."""

    provider: Provider | BuiltIn
    upstream_model: str | None = None
    settings: Json = field(default_factory=dict, repr=False)

    @property
    def provider_name(self) -> str:
        if isinstance(self.provider, Provider):
            return self.provider.name
        return self.provider


class Conditions(NamedTuple):
    """A route's `when`. All must hold."""

    roles: tuple[Role, ...] = ()  # The request has one of these.
    has: tuple[Content, ...] = ()  # It has each of these.
    min_input_tokens: int | None = None

    def __str__(self) -> str:
        """A clause that can follow "when"."""
        clauses = []
        if self.roles:
            clauses.append(f"its role is {' or '.join(self.roles)}")
        if self.has:
            clauses.append(f"it has {' and '.join(self.has)}")
        if self.min_input_tokens:
            clauses.append(f"it has at least {self.min_input_tokens:,} input tokens")
        return " and ".join(clauses)

    @property
    def label(self) -> str:
        """The same in one word, for the log."""
        words: list[str] = [*self.roles, *self.has]
        if self.min_input_tokens:
            words.append(f"{self.min_input_tokens}+")
        return ",".join(words)


@dataclass(frozen=True, slots=True, eq=False)
class Route:
    label: str  # Its `model` or `model_regex`, as typed.
    pattern: re.Pattern[str]
    exact: bool  # It names one model, with no wildcard.
    request_protocol: Protocol | None
    choices: tuple[Choice, ...]
    when: Conditions | None = None
    implied: bool = False  # It comes from `presets: true`, and has no line in the file.

    @property
    def is_catch_all(self) -> bool:
        return self.when is None and _ANY_NAME.fullmatch(self.pattern.pattern) is not None


@dataclass(frozen=True, eq=False)
class Config:
    path: Path
    providers: Mapping[str, Provider]  # Those that the file defines, and the presets that it names as providers.
    routes: tuple[Route, ...]
    defaults: Mapping[Protocol, Choice]
    intercept: tuple[tuple[str, int | None], ...]  # A host or glob, and a port or None for any.
    default_model: str | None
    fast_model: str | None
    offline: bool
    allowed_origins: frozenset[str]  # As browsers send them, in lower case.
    access_keys: Mapping[str, str] = field(repr=False)  # Each key, and its name.
    budgets: Mapping[Account, float]  # In US dollars a day.
    store: str | None = field(repr=False)
    store_days: float
    store_bytes: int
    prefix_cache_bytes: int
    file_secrets: tuple[str, ...] = field(repr=False)  # The longest first, as one may hold another.

    @property
    def secrets(self) -> tuple[str, ...]:
        """All that must never be shown. Ask anew for each use, as logins add their tokens."""
        return (*recent_tokens(), *self.file_secrets)

    @property
    def presets(self) -> dict[str, Provider]:
        """The providers that PRESET/MODEL leads to, by that prefix."""
        found = {}
        for route in self.routes:
            provider = route.choices[0].provider
            if route.implied and isinstance(provider, Provider):
                found[route.label.partition("/")[0]] = provider
        return found

    def decrypts(self, host: str, port: int) -> bool:
        host = host.lower().rstrip(".")
        if host in VENDOR_HOSTS:
            return True
        return any(listed_port in (port, None) and fnmatchcase(host, glob) for glob, listed_port in self.intercept)

    def sends_to(self, host: str) -> bool:
        """Whether some route may lead to this host. `original` may lead to any."""
        hosts = (urlsplit(each.base_url).hostname for each in self._providers_in_use() if isinstance(each, Provider))
        return self.uses_original or host.lower().rstrip(".") in hosts

    @property
    def uses_original(self) -> bool:
        return "original" in self._providers_in_use()

    def _providers_in_use(self) -> list[Provider | BuiltIn]:
        choices = list(self.defaults.values())
        for route in self.routes:
            choices += route.choices
        return [choice.provider for choice in choices]
