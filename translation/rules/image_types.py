"""An image's type is taken from its first bytes. Tools mislabel it, and Anthropic then rejects every later turn."""

import re
from base64 import b64decode
from collections.abc import Callable
from typing import Any

from crosswire.protocol import Json

_SIGNATURES = (
    (re.compile(rb"\xff\xd8\xff"), "image/jpeg"),
    (re.compile(rb"\x89PNG"), "image/png"),
    (re.compile(rb"GIF8"), "image/gif"),
    (re.compile(rb"RIFF.{4}WEBP", re.DOTALL), "image/webp"),
)
_START_LENGTH = 16  # In base64, this holds the longest signature.
_DATA_URL = re.compile(r"data:([^;,]{0,200});base64,")


def true_type(label: str, data: str, start: int = 0) -> str:
    """`data` is in base64 from `start` on. Bytes of no known kind keep their label."""
    try:
        first_bytes = b64decode(data[start : start + _START_LENGTH])
    except ValueError:
        return label
    return next((name for signature, name in _SIGNATURES if signature.match(first_bytes)), label)


def with_true_type(url: Any) -> Any:
    """The same object, unless it is a data URL with the wrong label."""
    header = isinstance(url, str) and _DATA_URL.match(url)
    if not header:
        return url
    media_type = true_type(header[1], url, header.end())
    if media_type == header[1]:
        return url
    return f"data:{media_type};base64,{url[header.end() :]}"


def relabel_parts(holder: Json, field: str, relabel: Callable[[Json], Json]) -> Json:
    """For a request that is relayed. The holder is copied only if `relabel` changes one of the parts in that field."""
    parts = holder.get(field)
    if type(parts) is not list:
        return holder
    changed = None
    for place, part in enumerate(parts):
        if not isinstance(part, dict):
            continue
        relabelled = relabel(part)
        if relabelled is not part:
            changed = changed or list(parts)
            changed[place] = relabelled
    if changed:
        return holder | {field: changed}
    return holder
