"""The one place that reads and writes JSON. Big integers stay exact, and nesting stops at 200 levels."""

import json
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import SchemaSerializer, core_schema, from_json

from crosswire.protocol import WireError

# A whole pair and an escaped backslash match too, so that neither is taken for a lone half.
_ESCAPES = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_ALL_BUT_PUNCTUATION = bytes(byte for byte in range(256) if byte not in b'",[{')
_STRETCH_BYTES = 1 << 15

dumps: Callable[[Any], bytes] = SchemaSerializer(core_schema.any_schema()).to_json


class UnfinishedJson(WireError):
    """Valid as far as it goes."""


def loads(data: bytes | str) -> Any:
    try:
        return from_json(data, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        reason = str(error)
    # JavaScript clients send half of a surrogate pair after cutting a string.
    if "surrogate" in reason or "hex escape" in reason:
        if isinstance(data, str):
            data = data.encode()
        repaired = _ESCAPES.sub(_replace_lone_half, data)
        if repaired != data:
            return loads(repaired)
    if reason.startswith("recursion limit"):
        raise WireError("JSON is nested more than 200 levels deep")
    if reason.startswith("EOF"):
        raise UnfinishedJson(f"invalid JSON: {reason}")
    raise WireError(f"invalid JSON: {reason}")


def _replace_lone_half(escape: re.Match[bytes]) -> bytes:
    if escape[1]:
        return rb"\ufffd"
    return escape[0]


def count_values(text: bytes, limit: int) -> int:
    """The values in `text`, without parsing it. Past `limit`, the result may be any number that is past it too.

    Every value but the outermost follows a comma or an opening bracket, so those are counted.
    """
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")  # Without escapes, quotes come in pairs.
    punctuation = unescaped.translate(None, _ALL_BUT_PUNCTUATION)
    fewest_values = punctuation.count(b'"') // 4  # A member has at most two strings: its name and its value.
    if fewest_values > limit:
        return fewest_values
    outside_strings = punctuation.split(b'"')[::2]
    return sum(map(len, outside_strings))


def count_marks(text: bytes, marks: list[bytes], limit: int) -> int:
    """How often the one-byte marks occur. Past `limit`, the result may be any number that is past it too.

    `bytes.count` looks at every byte, but `replace` leaps from one mark to the next, and base64 has none.
    """
    count = 0
    for start in range(0, len(text), _STRETCH_BYTES):
        stretch = text[start : start + _STRETCH_BYTES]
        for mark in marks:
            count += len(stretch) - len(stretch.replace(mark, b""))
        if count > limit:
            break
    return count


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


def without_lone_surrogates(value: Any) -> Any:
    """For a payload that some other parser read."""
    try:
        dumps(value)
    except ValueError:
        return loads(json.dumps(value))
    return value
