"""What each client's file gives, and how it reads a request that has not been checked yet."""

from collections.abc import Mapping
from typing import NamedTuple

from crosswire.addon.config.resolved import Role
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

type Headers = Mapping[bytes, bytes]  # By their names in lower case.


class Purpose(NamedTuple):
    role: Role | None  # None if the client does not show it.
    session: str = ""
    chosen_model: str = ""  # The model that the user chose. It answers if the request's own model has no route.


def header(headers: Headers, name: bytes) -> str:
    return headers.get(name, b"").decode("latin-1")


def last_words(wire: Wire, payload: Json) -> str:
    """The last text of the last user message, or empty text."""
    for message in reversed(wire.history(payload)):
        if message.get("role") == "user":
            return _last_text(wire.parts_within(message))
    return ""


def _last_text(content: object) -> str:
    if isinstance(content, list) and content and isinstance(content[-1], dict):
        content = content[-1].get("text")
    if isinstance(content, str):
        return content
    return ""
