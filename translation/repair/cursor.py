"""A place in text that may not have arrived whole."""

import re
from collections.abc import Iterable

_SPACE = re.compile(r"\s*")
_LONGEST_TAG = 256


class Unfinished(Exception):
    """The text is valid so far, but it ends too soon."""


class Unreadable(Exception):
    """The text is invalid or ambiguous, whatever may follow."""


class Cursor:
    """A method that needs more text raises `Unfinished`, so that no result depends on how a stream was split."""

    def __init__(self, text: str, at: int = 0) -> None:
        self.text = text
        self.at = at

    @property
    def is_at_end(self) -> bool:
        return self.at == len(self.text)

    def skip_space(self) -> None:
        space = _SPACE.match(self.text, self.at)
        assert space  # It matches the empty string too.
        self.at = space.end()

    def sees(self, literal: str) -> bool:
        if self.text.startswith(literal, self.at):
            return True
        if len(self.text) - self.at < len(literal) and literal.startswith(self.text[self.at :]):
            raise Unfinished
        return False

    def take(self, literal: str) -> bool:
        """Steps over white space, and then over the literal if it is there."""
        self.skip_space()
        if not self.sees(literal):
            return False
        self.at += len(literal)
        return True

    def take_any(self, literals: Iterable[str]) -> bool:
        return any(self.take(literal) for literal in literals)

    def expect(self, literal: str) -> None:
        if not self.take(literal):
            raise Unreadable

    def word(self, pattern: re.Pattern[str]) -> str:
        self.skip_space()
        match = pattern.match(self.text, self.at)
        if self.is_at_end or (match and match.end() == len(self.text)):
            raise Unfinished
        if not match:
            raise Unreadable
        self.at = match.end()
        return match[0]

    def until(self, literal: str) -> str:
        """Gives the text before the literal, and steps over both."""
        end = self.text.find(literal, self.at)
        if end < 0:
            raise Unfinished
        passed = self.text[self.at : end]
        self.at = end + len(literal)
        return passed

    def rest_of_tag(self, end: str) -> str:
        """Like `until`, for what is short and on one line."""
        line, newline, _ = self.text[self.at : self.at + _LONGEST_TAG].partition("\n")
        if end not in line and (newline or len(line) == _LONGEST_TAG):
            raise Unreadable
        return self.until(end)
