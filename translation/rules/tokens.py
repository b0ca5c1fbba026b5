"""A token count for when the provider gives none. It needs no tokeniser, and errs high.

The constants are fitted to recorded traffic; docs/translation.md has the method and the error.
"""

from collections.abc import Callable
from functools import cache
from string import ascii_lowercase, ascii_uppercase, digits
from typing import TYPE_CHECKING, Any
from zlib import adler32

from crosswire.protocol import Json
from crosswire.translation.settled import Settled

if TYPE_CHECKING:
    from crosswire.translation.wire import Wire

_PER_REQUEST = 80  # A chat template's own text.
_PER_FORMAT = 150
_PER_IMAGE = 2_500
_PER_DOCUMENT = 3_000
_OPAQUE_IN_DATA = ("redacted_thinking", "reasoning.encrypted")


def _tenths_of_a_token(byte: int) -> int:
    """Words merge into few tokens. Capitals and digits, as in base64, hardly do."""
    if byte >= 128:
        return 5
    for characters, tenths in ((ascii_lowercase, 3), (" ", 2), (ascii_uppercase, 13), (digits, 10)):
        if chr(byte) in characters:
            return tenths
    return 7


_TENTHS = bytes(_tenths_of_a_token(byte) for byte in range(256))


def estimate_request(wire: "Wire", payload: Json) -> int:
    estimate_key = cache(estimate_text)  # Every message repeats the same few.
    content = [payload.get(name) for name in (wire.system_field, wire.history_field, "tools") if name]
    total = _PER_REQUEST + _estimate(content, wire, estimate_key)
    if payload.get("tools"):
        total += wire.tool_prompt_tokens
    output_format = wire.output_format(payload)
    if output_format:
        total += _PER_FORMAT + _estimate(output_format, wire, estimate_key)
    return total


def estimate_text(text: str) -> int:
    weights = text.encode().translate(_TENTHS)
    if len(weights) < 100:
        tenths = sum(weights)
    else:
        # The low half of Adler-32 is the bytes' sum, many times quicker than `sum`. In these pieces it cannot wrap.
        tenths = 0
        for start in range(0, len(weights), 4096):
            tenths += adler32(weights[start : start + 4096], 0) & 0xFFFF
    return (tenths + 9) // 10


def _estimate(value: Any, wire: "Wire", estimate_key: Callable[[str], int]) -> int:
    if isinstance(value, str):
        return estimate_text(value)
    if isinstance(value, list):
        return sum([_estimate(item, wire, estimate_key) for item in value])
    if not isinstance(value, dict):
        return int(value is not None)
    if type(value) is not Settled:
        return _estimate_object(value, wire, estimate_key)
    if value.tokens is None:
        value.tokens = _estimate_object(value, wire, estimate_key)
    return value.tokens


def _estimate_object(value: Json, wire: "Wire", estimate_key: Callable[[str], int]) -> int:
    kind = wire.media_kind(value)
    if kind == "image":
        return _PER_IMAGE
    if kind in ("document", "other"):
        return _estimate_file(value)
    total = 0
    for key, item in value.items():
        if not isinstance(item, str):
            total += estimate_key(key) + _estimate(item, wire, estimate_key)
        elif key in wire.opaque_fields or (key == "data" and value.get("type") in _OPAQUE_IN_DATA):
            total += len(item) // 4  # The model reads the reasoning that a blob holds, not its ciphertext.
        else:
            total += estimate_key(key) + estimate_text(item)
    return total


def _estimate_file(part: Json) -> int:
    encoded = str(part)
    if "data:text/" in encoded:
        return len(encoded) // 3
    return _PER_DOCUMENT + len(encoded) // 20
