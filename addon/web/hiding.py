"""Takes keys out of what is shown or saved, and never out of what is sent."""

import copy
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress

from mitmproxy import http

from crosswire.addon.ingress import credentials
from crosswire.addon.ingress.body import MAX_REQUEST_BYTES
from crosswire.addon.telemetry import redaction
from crosswire.protocol import Header, WireError
from crosswire.protocol.compression import decoder_for
from crosswire.translation import envelope

# The names under which any stream's events carry a piece of text.
_DELTAS = [
    re.compile(rb'("%b": ?")([^"\\]*(?:\\.[^"\\]*)*)' % name)
    for name in b"delta text content thinking reasoning reasoning_content refusal arguments partial_json".split()
]
_ENVELOPE = re.compile(rb"(%b\d+\.\w{1,40}\.\w{1,40}\.)([A-Za-z0-9+/]+=*)" % re.escape(envelope.PREFIX.encode()))
# OAuth's credentials, as a member of a JSON object or as a field of a form.
_LOGIN_NAMES = rb"(?:(?:access|refresh|id|subject)_token|client_secret|code_verifier|(?:client_)?assertion|password)"
_LOGIN_VALUE = re.compile(rb'"%b"\s*:\s*"((?:[^"\\]|\\.)++)|(?:^|&)%b=([^&\s]+)' % (_LOGIN_NAMES, _LOGIN_NAMES))
_MAX_LOGIN_BYTES = 64 << 10
_MAX_LOGIN_VALUES = 16  # Each is searched for in the whole flow.


def login_secrets(message: http.Message) -> list[str]:
    """The credentials in a body that is only passed on, as when a client refreshes its login."""
    values = _LOGIN_VALUE.findall(plain_body(message)[:_MAX_LOGIN_BYTES])
    return [(in_json or in_form).decode(errors="replace") for in_json, in_form in values[:_MAX_LOGIN_VALUES]]


def redact_body(body: bytes, secrets: Sequence[str]) -> bytes:
    """Envelopes are opened and sealed again, so that they stay readable. In other base64, the key is cut out."""

    def resealed(match: re.Match[bytes]) -> bytes:
        with suppress(ValueError):
            content = b64decode(match[2])
            redacted = redaction.scrub(content, secrets)
            if redacted != content:
                return match[1] + b64encode(redacted)
        return match[0]

    if envelope.PREFIX.encode() in body:  # Several times as fast as the pattern.
        body = _ENVELOPE.sub(resealed, body)
    return redaction.scrub_base64(redaction.scrub(body, secrets), secrets)


def redact_reply(body: bytes, secrets: Sequence[str]) -> bytes:
    """A model that repeats a key streams it in several pieces, none of which holds all of it."""
    body = redact_body(body, secrets)
    is_stream = b"data:" in body or body[:100].lstrip().startswith(b"[")  # Of events, or one JSON array.
    if not is_stream:
        return body
    spellings = redaction.spellings(secrets)
    for field in _DELTAS:
        joined = b"".join([piece for _, piece in field.findall(body)])
        blanked = joined
        for spelling in spellings:
            blanked = blanked.replace(spelling, b"*" * len(spelling))
        if blanked != joined:
            body = _put_pieces_back(body, field, blanked)
    return body


def _put_pieces_back(body: bytes, field: re.Pattern[bytes], joined: bytes) -> bytes:
    """Each piece keeps its length."""
    end = 0

    def next_piece(match: re.Match[bytes]) -> bytes:
        nonlocal end
        start = end
        end += len(match[2])
        return match[1] + joined[start:end]

    return field.sub(next_piece, body)


def plain_body(message: http.Message) -> bytes:
    """The body, decompressed up to a limit. mitmproxy's own decoding has none."""
    body = message.raw_content or b""
    with suppress(WireError, UnicodeError):
        decoder = decoder_for(message.headers.get("content-encoding", "").encode(), MAX_REQUEST_BYTES)
        if decoder:
            return decoder.feed(body)
    return body


def _hidden_headers(headers: Sequence[Header], secrets: Sequence[str]) -> Sequence[Header]:
    hidden = credentials.hide_headers(headers)
    values = b"\n".join([value for _, value in hidden])
    if redaction.scrub(values, secrets) == values:
        return hidden
    return [(name, redaction.scrub(value, secrets)) for name, value in hidden]


def hidden_copy[M: (http.Request, http.Response)](message: M, secrets: Sequence[str]) -> M:
    shown = copy.copy(message)  # Its own `copy` checks every field's type.
    shown.data = copy.copy(message.data)
    shown.headers = http.Headers(_hidden_headers(message.headers.fields, secrets))
    body = plain_body(message)
    if isinstance(shown, http.Request):
        shown.data.path = redaction.scrub(shown.data.path, secrets)
        redacted = redact_body(body, secrets)
    else:
        redacted = redact_reply(body, secrets)
    if redacted != body:
        shown.headers.pop("content-encoding", None)
        shown.content = redacted
    return shown
