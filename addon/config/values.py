"""The types that the models are made of. Each turns what a person typed into a value, or says what is wrong with it."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from crosswire.addon.config.file import ConfigError, Entries, Scalar, needs_pairs
from crosswire.addon.config.names import find_name
from crosswire.protocol import Json, WireError, jsonio

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_SWITCHES = _BOOLEANS | {"on": True, "off": False}
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_BILLION = 10**9
# Commas only between thousands, and no `128.000k`: much of the world uses the two marks the other way round.
_SIZE = re.compile(r"[1-9]\d{0,2}(,\d{3})+|\d+(\.\d{1,2})? ?[kK]|\d+(\.\d{1,6})? ?[mM]")
_THOUSANDS = re.compile(r"\d{3}")  # What is left of {context_window: 128,000} after the comma.
_MULTIPLIERS = {"k": 1000, "m": 1_000_000}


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
            return _resolve(self[key]).error(name, message)
        return self.error(key, message)


def _resolve(entries: Entries, known_keys: Collection[str] | None = None) -> Pairs:
    pairs = Pairs(entries.place)
    for typed, value in entries.pairs:
        try:
            key = _text(typed, "a name")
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
        parent = _resolve(inherited, known_keys)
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
            pairs = _resolve(value, sorted(cls.model_fields))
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


def _text(value: Any, subject: str) -> str:
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise ValueError(f"{subject} needs one value")
    text = str(value).strip()
    if isinstance(value, Scalar) and not value.is_quoted and text[0] in _CURLY_QUOTES:
        raise ValueError(f"{subject} is in curly quotes; type straight ones")
    return text


def _reads(parse: Callable[[str], Any], wanted: str = "") -> BeforeValidator:
    """A validator for one scalar. `parse` raises KeyError or ValueError for text that is not what is `wanted`."""

    def read(value: Any, info: ValidationInfo) -> Any:
        text = _text(value, f"`{info.field_name}`")
        try:
            return parse(text)
        except (KeyError, ValueError):
            raise ValueError(f"`{info.field_name}` must be {wanted}") from None

    return BeforeValidator(read)


def _parse_switch(text: str) -> bool:
    return _SWITCHES[text.lower()]


def _parse_number(text: str) -> float:
    number = float(text)
    if not 0 < number < _BILLION:
        raise ValueError
    return number


def _parse_count(text: str) -> int:
    count = int(text)
    if not 0 <= count < _BILLION:
        raise ValueError
    return count


def _parse_size(text: str) -> int:
    if _SIZE.fullmatch(text):
        multiplier = _MULTIPLIERS.get(text[-1].lower(), 1)
        digits = text.rstrip("kKmM ").replace(",", "")
        size = int(Decimal(digits) * multiplier)
    else:
        size = int(text)
    if not 0 < size < _BILLION:
        raise ValueError
    return size


def _read_mapping(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, Entries):
        return _resolve(value)
    if isinstance(value, dict):
        return value
    raise ValueError(needs_pairs(f"`{info.field_name}`"))


def _read_json(value: Any) -> Any:
    """No model says what these values are, so their spelling decides: `no` is false, and 'no' is text."""
    if isinstance(value, Entries):
        return {name: _read_json(item) for name, item in _resolve(value).items()}
    if isinstance(value, list):
        return [_read_json(item) for item in value]
    if not isinstance(value, Scalar):
        return value
    text = str(value)
    if value.is_quoted:
        return text
    if value.is_float:
        with suppress(ValueError):
            return float(text)
    with suppress(WireError):
        return jsonio.loads(text)
    return _BOOLEANS.get(text.lower(), text)


@dataclass(frozen=True)
class OneOf:
    """Marks text that must be one of `names`, spelt in any letter case and with any separators."""

    names: tuple[str, ...]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_before_validator_function(self._find, core_schema.literal_schema([*self.names]))

    def _find(self, value: Any, info: ValidationInfo) -> str:
        return find_name(_text(value, f"`{info.field_name}`"), self.names, str(info.field_name))


@dataclass(frozen=True)
class _OneOrMore:
    """Marks a list for which a single item may stand."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._as_list, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        array = handler(schema)
        return {"anyOf": [array, array["items"]]}

    @staticmethod
    def _as_list(value: Any) -> list[Any]:
        if isinstance(value, list):
            return value
        return [value]


@dataclass(frozen=True)
class ShortFor:
    """Marks a `Section` for which one piece of text may stand. That text is then the value of each of `keys`."""

    keys: tuple[str, ...]

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_before_validator_function(self._expand, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        return {"anyOf": [handler(schema), {"type": "string"}]}

    def _expand(self, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, Entries | dict):
            return value
        pairs = Pairs(getattr(value, "place", ""))
        pairs.update(dict.fromkeys(self.keys, _text(value, f"`{info.field_name}`")))
        return pairs


_SIZE_SCHEMA = {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": f"^({_SIZE.pattern})$"}]}

T = TypeVar("T")

Text = Annotated[str, _reads(str)]
Switch = Annotated[bool, _reads(_parse_switch, "true or false")]
Number = Annotated[float, Field(gt=0), _reads(_parse_number, "a positive number, in digits alone, below a billion")]
Count = Annotated[int, Field(ge=0), _reads(_parse_count, "0 or a positive integer, in digits alone, below a billion")]
Size = Annotated[
    int,
    _reads(_parse_size, "a positive integer below a billion, such as 128000, 128k or 1M"),
    WithJsonSchema(_SIZE_SCHEMA),
]
ListOf = Annotated[list[T], _OneOrMore()]
ByName = Annotated[dict[str, T], BeforeValidator(_read_mapping)]
AnyJson = Annotated[Any, BeforeValidator(_read_json)]
