"""Reads the TOML files beside this one, which hold what each host's API and each family of models takes.

A table at the top of a file is a `Preset`, and one under `families` is a `Family`. Later rules beat earlier ones, in
this order: the defaults, the preset's `assumed`, the family's `rules`, the preset's `rules`. A rule's keys are the
fields of `Profile` and `Target`, and the conditions of `Rule`. What no rule foresees may still be learned from a
rejection: see rejections.py.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from crosswire.addon.upstream.interface import USUAL_PORTS
from crosswire.protocol import Json, Protocol

# As in `glm-5p3` and `gpt-5-4-mini`, but not in the size of `qwen3-8b` or the date of `gpt-4-0613`.
_VERSION_WITHOUT_DOT = re.compile(r"^(\D+\d)[p_-](\d)(?![\da-z])")
_HOSTS_SUFFIX = re.compile(r"(-v\d+)?:.*|\[.*")  # As in `-v1:0`, `:free` and `[1m]`.


class ModelName(NamedTuple):
    text: str  # In lower case. For a model of a known family, as its vendor spells it.
    family: "Family | None" = None


class Rule(NamedTuple):
    protocol: Protocol | None  # None for any.
    host: str  # A glob over `authority`.
    family: str | None  # With this, `model` is tried on the vendor's spelling of the name, and not the host's.
    model: str  # A regular expression, searched for in the lower-case name.
    settings: Json

    def fits(self, protocol: Protocol, host: str, at_host: str, at_vendor: ModelName) -> bool:
        if self.protocol not in (None, protocol) or not fnmatchcase(host, self.host):
            return False
        if self.family is None:
            return re.search(self.model, at_host) is not None
        if at_vendor.family is None or at_vendor.family.name != self.family:
            return False
        return re.search(self.model, at_vendor.text) is not None


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    """What is true of some models wherever they are served. A window, a dialect and a field's name are the host's."""

    name: str
    starts: str  # A regular expression for the start of the vendor's names.
    open_weights: bool
    spellings: tuple[tuple[str, str], ...]  # Substitutions that turn a host's spelling into the vendor's.
    rules: tuple[Rule, ...]

    def vendors_name(self, model: str) -> str | None:
        """Return the name without the host's prefix, suffix and spelling, if the model is of this family."""
        last_step = model.rpartition("/")[2]
        start = re.search(rf"(?<![a-z\d])(?:{self.starts})", last_step)
        if not start:
            return None
        name = _HOSTS_SUFFIX.sub("", last_step[start.start() :]).replace("@", "-")
        name = _VERSION_WITHOUT_DOT.sub(r"\1.\2", name)
        for pattern, replacement in self.spellings:
            name = re.sub(pattern, replacement, name)
        return name


@dataclass(frozen=True, slots=True, eq=False)  # Each is read once, so identity is equality.
class Preset:
    name: str
    urls: Mapping[Protocol, str]  # The first is the default. Empty text where each user has an address of their own.
    hosts: tuple[str, ...]  # As `authority` gives them. One with a * is a glob.
    key_variable: str | None
    open_weights_only: bool  # A closed model's name, such as Claude's, can only be an alias here.
    assumed: tuple[Rule, ...]  # Of a model whose family does not say otherwise.
    rules: tuple[Rule, ...]
    cloud: Json  # How a cloud is addressed and logged in to: see config/clouds.py and provider/clouds.py.

    def serves(self, base_url: str) -> bool:
        host = authority(base_url)
        globs = [each for each in self.hosts if "*" in each]  # Each has to be compiled, which a plain name is spared.
        return host in self.hosts or any(fnmatchcase(host, glob) for glob in globs)


def settings_for(preset: Preset | None, protocol: Protocol, base_url: str, model: str) -> Iterator[Json]:
    """Yield the settings of each rule that fits, in the order in which they apply."""
    host = authority(base_url)
    at_host = model.lower()
    at_vendor = identify(preset, at_host)
    rules = _DEFAULT_RULES
    if preset:
        rules += preset.assumed
    if at_vendor.family:
        rules += at_vendor.family.rules
    if preset:
        rules += preset.rules
    for rule in rules:
        if rule.fits(protocol, host, at_host, at_vendor):
            yield rule.settings


def identify(preset: Preset | None, model: str) -> ModelName:
    """The family that is named first counts, as a distilled model is named after its teacher too."""
    found = []
    for family in FAMILIES.values():
        name = family.vendors_name(model)
        if name:
            found.append(ModelName(name, family))
    first = max(found, key=lambda each: len(each.text), default=ModelName(model))
    if first.family and not first.family.open_weights and preset and preset.open_weights_only:
        return ModelName(model)
    return first


def authority(base_url: str) -> str:
    """Return the lower-case host, with its port unless that is the scheme's own."""
    url = urlsplit(base_url)
    host = url.hostname or ""
    if url.port is None or url.port == USUAL_PORTS.get(url.scheme):
        return host
    return f"{host}:{url.port}"


def _read_files() -> tuple[Json, Json]:
    """Return the presets' tables and the families', by name."""
    presets: Json = {}
    families: Json = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        tables = tomllib.loads(path.read_text(encoding="utf-8"))
        families |= tables.pop("families", {})
        presets |= tables
    return presets, families


def _read_rule(row: Json, family: str | None = None) -> Rule:
    settings = dict(row)
    protocol = settings.pop("protocol", None)
    host = settings.pop("host", "*")
    family = settings.pop("family", family)
    model = settings.pop("model", "")
    return Rule(protocol, host, family, model, settings)


def _read_rules(name: str, key: str = "rules") -> tuple[Rule, ...]:
    table = _PRESET_TABLES[name]
    rules = tuple(_read_rule(row) for row in table.get(key, ()))
    if "like" in table:
        return _read_rules(table["like"], key) + rules
    return rules


def _read_preset(name: str) -> Preset:
    table = _PRESET_TABLES[name]
    return Preset(
        name=name,
        urls=table["urls"],
        hosts=tuple(table.get("hosts", ())),
        key_variable=table.get("key_variable"),
        open_weights_only=table.get("open_weights_only", False),
        assumed=_read_rules(name, "assumed"),
        rules=_read_rules(name),
        cloud=table.get("cloud", {}),
    )


def _read_family(name: str) -> Family:
    table = _FAMILY_TABLES[name]
    return Family(
        name=name,
        starts=table["starts"],
        open_weights=table["open_weights"],
        spellings=tuple(table.get("spellings", ())),
        rules=tuple(_read_rule(row, name) for row in table["rules"]),
    )


_PRESET_TABLES, _FAMILY_TABLES = _read_files()
_DEFAULT_RULES = _read_rules("defaults")
PRESETS = {name: _read_preset(name) for name in _PRESET_TABLES if name != "defaults"}
FAMILIES = {name: _read_family(name) for name in _FAMILY_TABLES}
