"""How a program is about to be started. Each known client's module changes that to suit it."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import click

from crosswire.addon.config import Config
from crosswire.protocol import Json, WireError, jsonio

_STRING = r'("(?:\\.|[^"\\])*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])")


@dataclass
class Start:
    config: Config
    program: str
    arguments: list[str]
    inherited: dict[str, str]  # The user's environment, less what the program must not see.
    added: dict[str, str]  # The variables that Crosswire sets.
    folder: Path  # For this run's files. It is private, and is deleted when the proxy ends.
    # Takes CLIENT_PROTOCOL:MODEL of the first request, so that its provider is connected to early.
    expect: Callable[[str], None] = lambda _: None

    def option_values(self, *names: str) -> list[str]:
        return [value for _, value in self._find(names)]

    def option(self, *names: str) -> str:
        """The option's last value, or empty text."""
        return ["", *self.option_values(*names)][-1]

    def remove_option(self, *names: str) -> None:
        for place, _ in reversed(self._find(names)):
            del self.arguments[place]

    def replace_option(self, *names: str, value: str) -> None:
        for place, _ in reversed(self._find(names)):
            self.arguments[place] = [names[0], value]

    def write(self, name: str, content: Json) -> Path:
        path = self.folder / name
        path.write_bytes(jsonio.dumps(content))
        return path

    def _find(self, names: tuple[str, ...]) -> list[tuple[slice, str]]:
        found = []
        for index, argument in enumerate(self.arguments):
            if argument == "--":
                break
            name, equals, value = argument.partition("=")
            if equals and name in names:
                found.append((slice(index, index + 1), value))
            elif argument in names and index + 1 < len(self.arguments):
                found.append((slice(index, index + 2), self.arguments[index + 1]))
        return found


def tell(message: str) -> None:
    click.echo(f"crosswire: {message}", err=True)


def is_running(process_id: object) -> bool:
    if not isinstance(process_id, int) or process_id <= 0:
        return False
    if sys.platform == "win32":
        return True  # There, signal 0 is Ctrl-C.
    try:
        os.kill(process_id, 0)
    except OSError:
        return False
    return True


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


def merged(base: Json, overrides: Json) -> Json:
    result = dict(base)
    for key, value in overrides.items():
        if isinstance(value, dict):
            result[key] = merged(section(base, key), value)
        else:
            result[key] = value
    return result
