"""A client's credentials: where they are in a request, and how they are kept out of its flow."""

import re
from collections.abc import Iterable, Sequence

from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.addon.ingress.request import Incoming
from crosswire.addon.telemetry.redaction import HIDDEN
from crosswire.protocol import Header

_SECRET_HEADER = re.compile(rb"(?i).*(authorization|api-?key|-token|secret|cookie)")
_SECRET_PARAMETER = re.compile(rb"(?i)([?&](?:key|api[-_]?key|(?:access_)?token)=)[^&]*")


def api_keys(request: Incoming) -> tuple[bytes, ...]:
    """Empty where absent. Claude Code sends two when both its key and its token are set."""
    named = request.named
    bearer = named.get(b"authorization", b"").rpartition(b" ")[2]
    return named.get(b"x-api-key", b""), named.get(b"api-key", b""), bearer


def has_only_placeholder(request: Incoming) -> bool:
    values = [value for name, value in request.headers if _SECRET_HEADER.fullmatch(name) and name.lower() != b"cookie"]
    return bool(values) and all(value.endswith(PLACEHOLDER_KEY.encode()) for value in values)


def hide_headers(headers: Iterable[Header]) -> tuple[Header, ...]:
    return tuple([(name, HIDDEN if _SECRET_HEADER.fullmatch(name) else value) for name, value in headers])


def restore_headers(shown: Iterable[Header], real: Sequence[Header]) -> list[Header]:
    """Whatever another addon or the user has changed in the meantime stays changed."""
    left = list(real)
    restored = []
    for header in shown:
        if header[1] == HIDDEN and (match := next((each for each in left if each[0] == header[0]), None)):
            left.remove(header := match)
        restored.append(header)
    return restored


def hide_query(target: bytes) -> bytes:
    return _SECRET_PARAMETER.sub(rb"\1hidden", target) if b"=" in target else target
