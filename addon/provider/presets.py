"""Reads presets.toml, which holds what each vendor's API takes."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from crosswire.protocol import Json, Protocol


@dataclass(frozen=True, slots=True)
class Rule:
    protocol: Protocol | None  # None for any.
    model: str  # A regular expression, searched for in the lower-case name.
    settings: Json

    def fits(self, protocol: Protocol, model: str) -> bool:
        return self.protocol in (None, protocol) and re.search(self.model, model.lower()) is not None


@dataclass(frozen=True, slots=True, eq=False)  # Each is read once, so identity is equality.
class Preset:
    name: str
    urls: Mapping[Protocol, str]  # The first is the default. Empty text where each user has an address of their own.
    hosts: tuple[str, ...]  # Globs over `authority`.
    key_variable: str | None
    rules: tuple[Rule, ...]

    def serves(self, base_url: str) -> bool:
        return any(fnmatchcase(authority(base_url), host) for host in self.hosts)


def settings_for(preset: Preset | None, protocol: Protocol, model: str) -> Iterator[Json]:
    """Yield the settings of each rule that fits, in the order in which they apply."""
    rules = _DEFAULT_RULES
    if preset:
        rules += preset.rules
    for rule in rules:
        if rule.fits(protocol, model):
            yield rule.settings


def authority(base_url: str) -> str:
    """Return the lower-case host, with its port unless that is the scheme's own."""
    url = urlsplit(base_url)
    host = url.hostname or ""
    if url.port is None or (url.scheme, url.port) in (("https", 443), ("http", 80)):
        return host
    return f"{host}:{url.port}"


def _read_rules(name: str) -> tuple[Rule, ...]:
    table = _TABLES[name]
    rules: list[Rule] = []
    if "like" in table:
        rules += _read_rules(table["like"])
    for row in table["rules"]:
        settings = dict(row)
        protocol = settings.pop("protocol", None)
        model = settings.pop("model", "")
        rules.append(Rule(protocol, model, settings))
    return tuple(rules)


def _read_preset(name: str) -> Preset:
    table = _TABLES[name]
    return Preset(
        name=name,
        urls=table["urls"],
        hosts=tuple(table.get("hosts", ())),
        key_variable=table.get("key_variable"),
        rules=_read_rules(name),
    )


_TABLES = tomllib.loads(Path(__file__).with_name("presets.toml").read_text(encoding="utf-8"))
_DEFAULT_RULES = _read_rules("defaults")
PRESETS = {name: _read_preset(name) for name in _TABLES if name != "defaults"}
