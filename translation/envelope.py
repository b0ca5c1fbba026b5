"""Opaque state in a client's history. Clients save these strings, so the format is a stored one:

crosswire.<version>.<kind>.<issuer>.<base64 of a JSON object>

The kind is the issuer's protocol, or `compaction`. An envelope is a label, not a secret.
"""

from binascii import a2b_base64, b2a_base64
from typing import Any, TypedDict

from crosswire.protocol import Json, jsonio
from crosswire.protocol.validation import validate

PREFIX = "crosswire."
VERSION = 1


class _Content(TypedDict, total=False):
    """It comes back from a client, so it is checked like any other input."""

    blocks: list[Json]  # Anthropic Messages.
    encrypted_content: str  # Responses, with `summary`.
    content: list[Json]
    summary: list[Json] | str  # A compaction's is text.
    field: str  # This and the rest are Chat's; see its `reasoning_state`.
    details: list[Json]
    message: Json
    calls: Json


def seal(kind: str, issuer: str, content: Json) -> str:
    return f"{PREFIX}{VERSION}.{kind}.{issuer}.{b2a_base64(jsonio.dumps(content), newline=False).decode()}"


def is_ours(blob: Any) -> bool:
    return isinstance(blob, str) and blob.startswith(PREFIX)


def unseal(blob: str, kind: str, issuer: str) -> Json | None:
    """None for another issuer's envelope, and for a damaged one."""
    label = f"{PREFIX}{VERSION}.{kind}.{issuer}."
    if not blob.startswith(label):
        return None
    try:
        content: Json = jsonio.loads(a2b_base64(blob[len(label) :]))
        validate(_Content, content, strict=True)
    except ValueError:
        return None
    return content
