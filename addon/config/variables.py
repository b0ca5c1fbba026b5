"""Expands ${NAME} from the environment, and collects the values that must never be shown."""

import re
from collections.abc import Mapping

from crosswire.addon.config.section import Section

PLACEHOLDER_KEY = "crosswire-placeholder"  # What `crosswire env` gives clients, so never a provider's key.
SECRET_NAME = re.compile("auth|key|token|secret|password|^(sig|code)$", re.IGNORECASE)

_VARIABLE = re.compile(r"\$\{\s*(\w+)\s*\}")
_MISWRITTEN_VARIABLE = re.compile(r"\$\{|^\$[A-Z_][A-Z0-9_]*$|^%\w+%$")
_PRINTABLE = re.compile(r"[ -~]*")


class Variables:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._secrets: set[str] = set()

    def first_unset(self, *texts: str) -> str | None:
        for text in texts:
            for name in _VARIABLE.findall(text):
                if not self._value(name):
                    return str(name)
        return None

    def expand(self, text: str, key: str) -> str:
        """Raises ValueError, with a message that names `key`."""
        if _MISWRITTEN_VARIABLE.search(_VARIABLE.sub("", text)):
            raise ValueError(f"in `{key}`, write a variable as ${{NAME}}")
        return _VARIABLE.sub(lambda match: self._value(match[1]), text)

    def expand_header(self, text: str, key: str) -> str:
        """Expand a value that goes into a header. Whatever came from the environment counts as a secret."""
        value = self.expand(text, key)
        if not _PRINTABLE.fullmatch(value):
            raise ValueError(f"the value of `{key}` holds a line break, or a character that is not plain ASCII")
        for name in _VARIABLE.findall(text):
            self.add_secret(self._value(name))
        return value

    def expand_keys(self, texts: list[str], section: Section, key: str) -> tuple[str, ...]:
        with section.blaming(key):
            values = tuple(self.expand_header(text, key) for text in texts)
        for value in values:
            self.add_secret(value)
        return values

    def add_secret(self, value: str) -> None:
        if value:
            self._secrets.add(value)

    def secrets(self) -> tuple[str, ...]:
        return tuple(sorted(self._secrets, key=lambda secret: (-len(secret), secret)))

    def _value(self, name: str) -> str:
        value = self._environ.get(name, "").strip()
        if value == PLACEHOLDER_KEY:
            return ""
        return value
