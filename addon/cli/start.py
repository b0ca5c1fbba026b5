"""How a program is about to be started. Each known client's module changes that to suit it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from crosswire.addon.config import Config
from crosswire.protocol import Json, jsonio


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
        values = self.option_values(*names)
        if not values:
            return ""
        return values[-1]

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
