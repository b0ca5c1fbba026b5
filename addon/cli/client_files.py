"""Reads the files in which clients keep their settings and their state. Any value in them may be of the wrong type."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from crosswire.protocol import Json, WireError, jsonio

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


def parse_settings(text: str) -> Json | None:
    """Read a JSON object, in which some clients allow comments and trailing commas. None if it is not one."""
    with suppress(WireError):
        settings = jsonio.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
        if isinstance(settings, dict):
            return settings
    return None


def read_settings(path: Path) -> Json:
    """A file that is missing or broken is empty here. The client that it belongs to will report it."""
    try:
        return parse_settings(path.read_text("utf-8-sig", errors="replace")) or {}
    except OSError:
        return {}


def section(settings: Json, *keys: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in keys:
        inner = settings.get(key)
        if not isinstance(inner, dict):
            return {}
        settings = inner
    return settings


def listed(settings: Json, key: str) -> list[object]:
    """A copy of the list under this key, or an empty one."""
    items = settings.get(key)
    if not isinstance(items, list):
        return []
    return list(items)


def is_running(process_id: object) -> bool:
    """For a process id that a client wrote down."""
    if not isinstance(process_id, int) or process_id <= 0:
        return False
    if sys.platform == "win32":
        return True  # There, signal 0 is Ctrl-C.
    try:
        os.kill(process_id, 0)
    except (OSError, OverflowError):
        return False
    return True
