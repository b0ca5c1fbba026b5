"""The types that the models are made of. Each turns what a person typed into a value, or says what is wrong with it."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, core_schema

from crosswire.addon.config.file import Entries, Scalar, needs_pairs
from crosswire.addon.config.names import find_name
from crosswire.addon.config.section import Pairs, read_text, resolve_entries
from crosswire.protocol import Json, WireError, jsonio

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_SWITCHES = _BOOLEANS | {"on": True, "off": False}
_BILLION = 10**9
# Commas only between thousands, and no `128.000k`: much of the world uses the two marks the other way round.
_SIZE = re.compile(r"[1-9]\d{0,2}(,\d{3})+|\d+(\.\d{1,2})? ?[kK]|\d+(\.\d{1,6})? ?[mM]")
_MULTIPLIERS = {"k": 1000, "m": 1_000_000}


def _reads(parse: Callable[[str], Any], wanted: str = "") -> BeforeValidator:
    """A validator for one scalar. `parse` raises KeyError or ValueError for text that is not what is `wanted`."""

    def read(value: Any, info: ValidationInfo) -> Any:
        text = read_text(value, f"`{info.field_name}`")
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


def _parse_dollars(text: str) -> float:
    dollars = float(text.removeprefix("$"))
    if not 0 <= dollars < _BILLION:
        raise ValueError
    return dollars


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
        return resolve_entries(value)
    if isinstance(value, dict):
        return value
    raise ValueError(needs_pairs(f"`{info.field_name}`"))


def _read_json(value: Any) -> Any:
    """No model says what these values are, so their spelling decides: `no` is false, and 'no' is text."""
    if isinstance(value, Entries):
        return {name: _read_json(item) for name, item in resolve_entries(value).items()}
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


class OneOf:
    """Marks text that must be one of `names`, spelt in any letter case and with any separators."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_before_validator_function(self._find, core_schema.literal_schema([*self.names]))

    def _find(self, value: Any, info: ValidationInfo) -> str:
        return find_name(read_text(value, f"`{info.field_name}`"), self.names, str(info.field_name))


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


class ShortFor:
    """Marks a `Section` for which one piece of text may stand. That text is then the value of each of `keys`."""

    def __init__(self, keys: tuple[str, ...]) -> None:
        self.keys = keys

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_before_validator_function(self._expand, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        return {"anyOf": [handler(schema), {"type": "string"}]}

    def _expand(self, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, Entries | dict):
            return value
        pairs = Pairs(getattr(value, "place", ""))
        pairs.update(dict.fromkeys(self.keys, read_text(value, f"`{info.field_name}`")))
        return pairs


_SIZE_SCHEMA = {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "string", "pattern": f"^({_SIZE.pattern})$"}]}

T = TypeVar("T")

Text = Annotated[str, _reads(str)]
Switch = Annotated[bool, _reads(_parse_switch, "true or false")]
Number = Annotated[float, Field(gt=0), _reads(_parse_number, "a positive number, in digits alone, below a billion")]
Dollars = Annotated[float, Field(ge=0), _reads(_parse_dollars, "an amount of dollars, such as 5 or 0.25")]
Count = Annotated[int, Field(ge=0), _reads(_parse_count, "0 or a positive integer, in digits alone, below a billion")]
Size = Annotated[
    int,
    _reads(_parse_size, "a positive integer below a billion, such as 128000, 128k or 1M"),
    WithJsonSchema(_SIZE_SCHEMA),
]
ListOf = Annotated[list[T], _OneOrMore()]
ByName = Annotated[dict[str, T], BeforeValidator(_read_mapping)]
AnyJson = Annotated[Any, BeforeValidator(_read_json)]
