"""The answers by which a browser lets a page of `allowed_origins` use Crosswire (CORS)."""

import re

from crosswire.addon.config import Config
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.protocol import Header

_HEADER_NAMES = re.compile(rb"[\w.,\t -]*")


def is_allowed(request: Incoming, config: Config) -> bool:
    origin = request.named.get(b"origin")
    return origin is not None and origin.decode("latin-1").lower() in config.allowed_origins


def reply_headers(request: Incoming) -> list[Header]:
    return [
        (b"access-control-allow-origin", request.named[b"origin"]),
        (b"access-control-expose-headers", b"*"),  # The SDKs read `retry-after` and request ids.
        (b"vary", b"origin"),
    ]


def is_preflight(request: Incoming) -> bool:
    return request.method == "OPTIONS" and b"access-control-request-method" in request.named


def preflight_answer(request: Incoming) -> Answer:
    headers = [
        *reply_headers(request),
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-private-network", b"true"),  # Chrome asks before a public page reaches loopback.
        (b"access-control-max-age", b"600"),
    ]
    wanted = request.named.get(b"access-control-request-headers", b"")
    if wanted and _HEADER_NAMES.fullmatch(wanted):
        headers.append((b"access-control-allow-headers", wanted))  # A `*` would not cover Authorization.
    return Answer(200, headers=headers, content_type=b"text/plain")
