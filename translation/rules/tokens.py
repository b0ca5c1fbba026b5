"""A token count for when the provider gives none. It needs no tokeniser, and errs high.

The constants are fitted to recorded traffic; docs/translation.md has the method and the error.
"""

from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any
from zlib import adler32

_PER_REQUEST = 80  # A chat template's own text.
_PER_TOOL_LIST = 650  # Anthropic and most chat templates add a prompt about tools.
_PER_RESPONSES_TOOL_LIST = 250
_PER_FORMAT = 150
_PER_IMAGE = 2_500
_PER_DOCUMENT = 3_000
_OPAQUE = ("signature", "encrypted_content", "thought_signature")

# Tenths of a token for each UTF-8 byte. Words merge into few tokens; capitals and digits, as in base64, hardly do.
_WEIGHTS = ((ascii_lowercase, 3), (" ", 2), (ascii_uppercase, 13), (digits, 10))
_PUNCTUATION, _BEYOND_ASCII = 7, 5
_TENTHS = bytes(
    next((weight for group, weight in _WEIGHTS if chr(byte) in group), _PUNCTUATION if byte < 128 else _BEYOND_ASCII)
    for byte in range(256)
)


def estimate_request(payload: Any) -> int:
    """Of a request in any of the protocols."""
    content = [payload.get(name) for name in ("system", "instructions", "messages", "input", "tools")]
    total = _PER_REQUEST + _estimate(content)
    if payload.get("tools"):
        total += _PER_TOOL_LIST if "messages" in payload else _PER_RESPONSES_TOOL_LIST
    holders = [holder for name in ("text", "output_config") if isinstance(holder := payload.get(name), dict)]
    formats = [payload.get("response_format"), payload.get("output_format"), *(h.get("format") for h in holders)]
    return total + sum(_PER_FORMAT + _estimate(shape) for shape in formats if shape)


def estimate_text(text: str) -> int:
    weights = text.encode().translate(_TENTHS)
    if len(weights) < 100:
        return -(-sum(weights) // 10)
    # The low half of Adler-32 is the bytes' sum, many times quicker than `sum`. In these pieces it cannot wrap.
    return -(-sum(adler32(weights[at : at + 4096], 0) & 0xFFFF for at in range(0, len(weights), 4096)) // 10)


def _estimate(value: Any) -> int:
    if isinstance(value, str):
        return estimate_text(value)
    if isinstance(value, list):
        return sum(map(_estimate, value))
    if not isinstance(value, dict):
        return int(value is not None)
    kind = value.get("type")
    if kind in ("image", "image_url", "input_image"):
        return _PER_IMAGE
    if kind in ("base64", "url", "file", "input_file", "document_url", "input_audio", "video_url"):
        encoded = str(value)
        return len(encoded) // 3 if "data:text/" in encoded else _PER_DOCUMENT + len(encoded) // 20
    opaque = ("data",) if kind in ("redacted_thinking", "reasoning.encrypted") else _OPAQUE
    # The model reads the reasoning that a blob holds, not its ciphertext.
    return sum(
        len(item) // 4 if key in opaque and isinstance(item, str) else estimate_text(key) + _estimate(item)
        for key, item in value.items()
    )
