"""Questions about a list of Chat messages or Responses items. Both keep `role` and `content` in the same way."""

from collections.abc import Iterable
from typing import Any

from crosswire.translation.editable import objects

SYSTEM_ROLES = ("system", "developer")


def has_late_system_message(messages: Iterable[Any]) -> bool:
    has_begun = False
    for message in messages:
        if message.get("role") not in SYSTEM_ROLES:
            has_begun = True
        elif has_begun:
            return True
    return False


def opening_mentions_json(messages: Iterable[Any]) -> bool:
    """OpenAI rejects a request for JSON mode unless a message has the word.

    Nothing after the first user message is read, so that the answer is the same on every turn and prompt caches hold.
    """
    for message in messages:
        if any("json" in text.lower() for text in _texts(message.get("content"))):
            return True
        if message.get("role") == "user":
            break
    return False


def _texts(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in objects(content) if "text" in part]
