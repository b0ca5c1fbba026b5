"""Opaque state in a client's history. Clients save these strings, so the two forms are stored formats.

An envelope holds one piece of reasoning:

    crosswire.<version>.<kind>.<issuer>.<base64 of a JSON object>

A bundle holds all the reasoning of a turn. It is for Gemini's clients, which keep one base64 blob a turn:

    base64 of  crosswire.<version>.<kind>.<issuer>.{"reasoning": [{"calls_before": 0, "text": "", "state": {}}]}

The kind is the issuer's protocol, or `compaction`. Nothing here is encrypted.
"""

from base64 import urlsafe_b64decode
from binascii import a2b_base64, b2a_base64
from typing import Any, TypedDict

from crosswire.protocol import Json, jsonio
from crosswire.protocol.validation import validate

PREFIX = "crosswire."
VERSION = 1

_LABEL_PARTS = 4
_BUNDLE_PREFIX = "Y3Jvc3N3aXJl"  # `crosswire` in either base64 alphabet.


class _Content(TypedDict, total=False):
    """It comes back from a client, so it is checked like any other input."""

    blocks: list[Json]  # Anthropic Messages.
    encrypted_content: str  # Responses, with `summary`.
    content: list[Json]
    summary: list[Json] | str  # A compaction's is text.
    call_signature: str  # These three are Gemini's; see its `signatures`.
    text_signature: str
    part: Json
    field: str  # This and the rest are Chat's; see its `reasoning_state`.
    details: list[Json]
    message: Json
    calls: Json


class Piece(TypedDict):
    calls_before: int  # Its place in the turn.
    text: str
    state: Json


class _Bundle(TypedDict):
    reasoning: list[Piece]


def seal(kind: str, issuer: str, content: Json) -> str:
    return _label(kind, issuer) + b2a_base64(jsonio.dumps(content), newline=False).decode()


def is_ours(blob: Any) -> bool:
    return isinstance(blob, str) and blob.startswith(PREFIX)


def unseal(blob: str, kind: str, issuer: str) -> Json | None:
    """None for another issuer's envelope, and for a damaged one."""
    label = _label(kind, issuer)
    if not blob.startswith(label):
        return None
    try:
        content: Json = jsonio.loads(a2b_base64(blob[len(label) :]))
        validate(_Content, content, strict=True)
    except ValueError:
        return None
    return content


def bundle(pieces: list[Piece], *, labelled_like: str) -> str:
    """The bundle gets the kind and the issuer of `labelled_like`, which is an envelope."""
    label = labelled_like[: labelled_like.rindex(".") + 1]
    content: _Bundle = {"reasoning": pieces}
    return b2a_base64(label.encode() + jsonio.dumps(content), newline=False).decode()


def is_bundle(blob: Any) -> bool:
    return isinstance(blob, str) and blob.startswith(_BUNDLE_PREFIX)


def unbundle(blob: str, kind: str, issuer: str) -> list[Piece] | None:
    """None for another issuer's bundle, and for a damaged one."""
    label = _label(kind, issuer).encode()
    try:
        data = urlsafe_b64decode(blob + "==")  # Clients encode it afresh, in either alphabet and with any padding.
        if not data.startswith(label):
            return None
        pieces = validate(_Bundle, jsonio.loads(data[len(label) :]), strict=True)["reasoning"]
        for piece in pieces:
            validate(_Content, piece["state"], strict=True)
    except ValueError:
        return None
    return pieces


def json_within(blob: str) -> bytes:
    """What an envelope or a bundle encodes, unparsed. Empty if it is damaged."""
    try:
        if is_bundle(blob):
            return urlsafe_b64decode(blob + "==")
        return a2b_base64(blob.split(".", _LABEL_PARTS)[-1])
    except ValueError:
        return b""


def _label(kind: str, issuer: str) -> str:
    return f"{PREFIX}{VERSION}.{kind}.{issuer}."
