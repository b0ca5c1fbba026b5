"""Takes configured keys out of what is shown or saved, and never out of what is sent."""

import re
from collections.abc import Sequence

from mitmproxy import http

from crosswire.addon.ingress import endpoints
from crosswire.addon.telemetry import redaction
from crosswire.protocol import WireError
from crosswire.protocol.compression import decoder_for

_DELTAS = [
    re.compile(rb'("%b": ?")([^"\\]*(?:\\.[^"\\]*)*)' % name)
    for name in b"delta text content thinking reasoning reasoning_content refusal arguments partial_json".split()
]


def without_keys(body: bytes, secrets: Sequence[str]) -> bytes:
    """A model that repeats a key streams it in several pieces, none of which holds it."""
    body = redaction.scrub(body, secrets)
    for field in _DELTAS if b"data:" in body else ():
        said = b"".join([piece for _, piece in field.findall(body)])
        for secret in secrets:
            if redaction.scrub(said, [secret]) != said:
                body = _blank_pieces(body, field, said := said.replace(secret.encode(), b"\0" * len(secret.encode())))
    return body


def _blank_pieces(body: bytes, field: re.Pattern[bytes], said: bytes) -> bytes:
    """Each piece keeps its length, with `*` for its share of the key."""
    end = 0

    def blanked(match: re.Match[bytes]) -> bytes:
        nonlocal end
        start, end = end, end + len(match[2])
        return match[1] + said[start:end].replace(b"\0", b"*")

    return field.sub(blanked, body)


def plain_body(message: http.Message) -> bytes:
    """mitmproxy's own decoding has no limit."""
    body = message.raw_content or b""
    try:
        decoder = decoder_for(message.headers.get("content-encoding", "").encode(), endpoints.MAX_REQUEST_BYTES)
        return decoder.feed(body) if decoder else body
    except (WireError, UnicodeError):
        return body


def hidden_copy[M: (http.Request, http.Response)](message: M, secrets: Sequence[str]) -> M:
    shown = message.copy()
    shown.headers.fields = tuple((name, redaction.scrub(value, secrets)) for name, value in shown.headers.fields)
    body = plain_body(message)
    if isinstance(shown, http.Request):
        shown.data.path = redaction.scrub(shown.data.path, secrets)
        clean = redaction.scrub(body, secrets)
    else:
        clean = without_keys(body, secrets)
    if clean != body:
        shown.headers.pop("content-encoding", None)
        shown.content = clean
    return shown
