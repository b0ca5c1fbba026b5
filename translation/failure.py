"""An error in no protocol's terms. `error_reader.py` reads one from whatever a provider sends."""

import re
from dataclasses import dataclass

from crosswire.protocol import Json

OVERFLOW = "context_length_exceeded"
NO_CREDIT = "insufficient_quota"
BAD_KEY = "invalid_api_key"
BAD_TOOL_CALL = "tool_use_failed"  # Groq's code for a malformed call. Another try may well succeed.

_UP_TO_LAST_GAP = re.compile(r""".*[\s"'<>]""", re.DOTALL)


@dataclass
class Failure(Exception):
    status: int
    message: str
    code: str | None = None
    param: str | None = None
    retry_after: float | None = None
    # The provider's own error object, so that a client of the same protocol keeps its other fields.
    original: Json | None = None
    names: tuple[str, ...] = ()  # The provider's codes and types for it. Failover reads the cause from them.

    def __str__(self) -> str:
        return self.message


def bad_request(path: str, reason: str) -> Failure:
    """Refuse a part of a request that cannot be carried, and would change the answer if it were dropped."""
    return Failure(400, f"{path}: {reason}", param=path)


def broken_reply(reason: object) -> Failure:
    """The message has the status in it, since OpenCode retries an error in a stream only if it finds one there."""
    return Failure(502, f"The provider's reply is broken (502): {reason}")


def bad_tool_call(reason: str) -> Failure:
    failure = broken_reply(f"a tool call cannot be repaired: {reason}")
    failure.code = BAD_TOOL_CALL
    return failure


def shorten(text: str, limit: int) -> str:
    """Cut between words only, since half of an API key would escape redaction."""
    if len(text) <= limit:
        return text
    whole_words = _UP_TO_LAST_GAP.match(text, 0, limit + 1)
    if not whole_words:
        return "..."
    return f"{whole_words[0].rstrip()} ..."
