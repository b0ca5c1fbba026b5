"""A token count for when the provider gives none. It needs no tokeniser, and errs high."""

from typing import Any

_PER_REQUEST = 10
_PER_TOOL_LIST = 500  # Vendors add a prompt of their own about tools.
_PER_IMAGE = 2_500
_PER_DOCUMENT = 3_000


def estimate_request(payload: Any) -> int:
    """Of a request in any of the protocols."""
    content = [payload.get(name) for name in ("system", "instructions", "messages", "input", "tools")]
    return _PER_REQUEST + _PER_TOOL_LIST * bool(payload.get("tools")) + _estimate(content)


def estimate_text(text: str) -> int:
    return -(-len(text.encode()) * 2 // 5)


def _estimate(value: Any) -> int:
    if isinstance(value, str):
        return estimate_text(value)
    if isinstance(value, list):
        return sum(map(_estimate, value))
    if not isinstance(value, dict):
        return int(value is not None)
    if value.get("type") in ("image", "image_url", "input_image"):
        return _PER_IMAGE
    if value.get("type") in ("base64", "url", "file", "input_file"):
        return _PER_DOCUMENT + len(str(value)) // 20
    return sum(estimate_text(key) + _estimate(item) for key, item in value.items())
