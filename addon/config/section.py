"""The base of the models. It matches the typed keys to fields, and gives each error its line."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from crosswire.addon.config.file import ConfigError, Entries, Scalar, needs_pairs
from crosswire.addon.config.names import find_name

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_THOUSANDS = re.compile(r"\d{3}")  # What is left of {context_window: 128,000} after the comma.


class Pairs(dict[str, Any]):
    """A mapping's values with its merge keys resolved, and the place of each key."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.places: dict[str, str] = {}

    def error(self, key: str | None, message: str) -> ConfigError:
        """Blame the key's line, or without one the mapping's first line."""
        return ConfigError(f"{self.places.get(key or '', self.place)}: {message}")

    def entry_error(self, key: str, name: str, message: str) -> ConfigError:
        """Blame one entry of the mapping under `key`."""
        if isinstance(self[key], Entries):
            return resolve_entries(self[key]).error(name, message)
        return self.error(key, message)


def resolve_entries(entries: Entries, known_keys: Collection[str] | None = None) -> Pairs:
    pairs = Pairs(entries.place)
    for typed, value in entries.pairs:
        try:
            key = read_text(typed, "a name")
            if known_keys and value is None and _THOUSANDS.fullmatch(key):
                raise ValueError("inside { } a comma ends the value; write the number without one, or in quotes")
            if known_keys:
                key = find_name(key, known_keys, "key")
        except ValueError as error:
            raise ConfigError(f"{typed.place}: {error}") from None
        if key in pairs.places:
            line = pairs.places[key].rpartition(", ")[2]
            raise ConfigError(f"{typed.place}: this key is already set at {line}")
        pairs.places[key] = typed.place
        if value is not None or not known_keys:  # A known key with nothing after it is as if absent.
            pairs[key] = value
    for inherited in entries.inherited:
        parent = resolve_entries(inherited, known_keys)
        pairs.update(parent | pairs)
        pairs.places = parent.places | pairs.places
    return pairs


class Section(BaseModel):
    """A mapping with fixed keys, which may be spelt in any letter case and with any separators."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    _typed: Pairs

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, value: Any, validate: Callable[[Any], Self], info: ValidationInfo) -> Self:
        if isinstance(value, Entries):
            pairs = resolve_entries(value, sorted(cls.model_fields))
        elif isinstance(value, Pairs):
            pairs = value
        elif isinstance(value, dict):  # Built by code, so it has no lines.
            pairs = Pairs(cls.__name__)
            pairs.update(value)
        else:
            raise ValueError(needs_pairs(f"`{info.field_name}`"))
        try:
            section = validate(pairs)
        except ValidationError as error:
            raise _explain(error.errors()[0], pairs) from None
        section._typed = pairs
        return section

    def error(self, key: str | None, message: str) -> ConfigError:
        return self._typed.error(key, message)

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Turn a ValueError into a ConfigError at the key's line. Its message must not quote the value."""
        try:
            yield
        except ValueError as error:
            raise self.error(key, str(error)) from None

    def entry_error(self, key: str, name: str, message: str) -> ConfigError:
        return self._typed.entry_error(key, name, message)


def _explain(details: ErrorDetails, pairs: Pairs) -> ConfigError:
    key = str(details["loc"][0])
    if details["type"] == "missing":
        return pairs.error(key, f"`{key}` is missing")
    if details["type"] == "value_error":
        message = str(details["ctx"]["error"])
    else:
        message = f"`{key}`: {details['msg']}"
    if isinstance(details["input"], Scalar | Entries):
        return ConfigError(f"{details['input'].place}: {message}")
    if len(details["loc"]) > 1:  # An empty value has no line of its own.
        return pairs.entry_error(key, str(details["loc"][1]), message)
    return pairs.error(key, message)


def about(description: str, default: Any = None) -> Any:
    """An optional key, with the sentence that editors show for it."""
    return Field(default, description=description)


def read_text(value: Any, subject: str) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f"{subject} needs one value")
    text = str(value).strip()
    if isinstance(value, Scalar) and not value.is_quoted and text[0] in _CURLY_QUOTES:
        raise ValueError(f"{subject} is in curly quotes; type straight ones")
    return text
