"""JSON as models write it: raw newlines in strings, trailing commas, bare keys, Python's quotes and constants.

Nothing that is missing is supplied. Numbers keep their spelling, so that writing a value again loses no digit.
"""

import re
from dataclasses import dataclass
from typing import Any

from crosswire.protocol import Json, WireError, jsonio
from crosswire.translation.repair.cursor import Cursor, Unfinished, Unreadable

NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")

_MAX_DEPTH = 100
_GEMMA_QUOTE = '<|"|>'
_CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}
_BARE_KEY = re.compile(r"[\w$-]+")
_BARE_VALUE = re.compile(r"[\w.+-]+")
_STRINGS = {quote: re.compile(rf"((?:[^{quote}\\]++|\\.)*+){quote}", re.DOTALL) for quote in "\"'"}
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_NEEDS_ESCAPING = re.compile(r'\\.|["\x00-\x1f]', re.DOTALL)


@dataclass(frozen=True, slots=True)
class Number:
    text: str


def loads(text: str) -> Any:
    """Reads text that is one value. Raises `Unfinished` or `Unreadable`."""
    cursor = Cursor(f"{text} ")  # The space ends a last number or constant.
    value = read(cursor)
    cursor.skip_space()
    if not cursor.is_at_end:
        raise Unreadable
    return value


def dumps(value: Any) -> str:
    if isinstance(value, Number):
        return value.text
    if isinstance(value, list):
        return "[" + ",".join(map(dumps, value)) + "]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{dumps(key)}:{dumps(inner)}" for key, inner in value.items()) + "}"
    return jsonio.dumps_text(value)


def read(cursor: Cursor, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise Unreadable
    if cursor.take("{"):
        return read_members(cursor, separator=":", end="}", depth=depth)
    if cursor.take("["):
        return _read_items(cursor, depth)
    text = _read_string(cursor)
    if text is not None:
        return text
    word = cursor.word(_BARE_VALUE)
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if NUMBER.fullmatch(word):
        return Number(word)
    raise Unreadable


def read_members(cursor: Cursor, *, separator: str, end: str, depth: int = 0) -> Json:
    """Reads the inside of an object, or the keyword arguments of a call in Python."""
    members: Json = {}
    while not cursor.take(end):
        key = _read_string(cursor)
        if key is None:
            key = cursor.word(_BARE_KEY)
        cursor.expect(separator)
        value = read(cursor, depth + 1)
        if members.setdefault(key, value) != value:
            raise Unreadable
        if not cursor.take(",") and not cursor.sees(end):
            raise Unreadable
    return members


def _read_items(cursor: Cursor, depth: int) -> list[Any]:
    items = []
    while not cursor.take("]"):
        items.append(read(cursor, depth + 1))
        if not cursor.take(",") and not cursor.sees("]"):
            raise Unreadable
    return items


def _read_string(cursor: Cursor) -> str | None:
    for quote, pattern in _STRINGS.items():
        if not cursor.take(quote):
            continue
        match = pattern.match(cursor.text, cursor.at)
        if not match:
            raise Unfinished
        cursor.at = match.end()
        return _unescaped(match[1], quote)
    if cursor.take(_GEMMA_QUOTE):
        return cursor.until(_GEMMA_QUOTE)
    return None


def _unescaped(text: str, quote: str) -> str:
    escapes = set(_ESCAPE.findall(text))
    known = {escape for escape in escapes if len(escape) > 1 or escape in f'"\\/bfnrt{quote}'}
    if escapes != known:
        # In `\d+` the backslash is meant. In `C:\dir\new` or `it\'s`, there is no telling which of them are.
        if known - {quote} or "'" in escapes - known:
            raise Unreadable
        return text.replace(f"\\{quote}", quote)
    try:
        value: str = jsonio.loads(f'"{_NEEDS_ESCAPING.sub(_as_in_json, text)}"')
    except WireError:
        raise Unreadable from None
    return value


def _as_in_json(match: re.Match[str]) -> str:
    if match[0] == "\\'":
        return "'"
    if match[0].startswith("\\"):
        return match[0]
    return f"\\u{ord(match[0]):04x}"
