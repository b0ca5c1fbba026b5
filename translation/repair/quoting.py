"""Tracks whether Markdown is inside code or a quotation, where markup is an example and not a call."""

import re

_MARKS = re.compile(r'`+|~{3,}|["“”]|\n|[^`~"“”\n]+|~')
_FENCE_LENGTH = 3


class Quoting:
    def __init__(self) -> None:
        self._code = ""  # The backticks or tildes that opened the code that is under way.
        self._is_fenced = False  # That code has gone past the end of its first line.
        self._line_is_blank = True
        self._line_is_quotation = False
        self._has_open_quote = False
        self._follows_apostrophe = False

    @property
    def is_quoted(self) -> bool:
        return bool(self._code) or self._line_is_quotation or self._has_open_quote or self._follows_apostrophe

    def read(self, text: str) -> None:
        """The text must not end inside a run of backticks."""
        for mark in _MARKS.findall(text):
            self._follows_apostrophe = mark.endswith(("'", "\u2018"))
            if mark == "\n":
                self._end_line()
                continue
            if mark.startswith(("`", "~~~")):
                self._code_mark(mark)
            elif mark in ('"', "“", "”") and not self._code:
                self._has_open_quote = not self._has_open_quote
            elif self._line_is_blank and mark.lstrip().startswith(">"):
                self._line_is_quotation = True
            if not mark.isspace():
                self._line_is_blank = False

    def _code_mark(self, mark: str) -> None:
        if self._is_fenced:
            if self._line_is_blank and mark.startswith(self._code):
                self._code = ""
                self._is_fenced = False
        elif mark == self._code:
            self._code = ""
        elif not self._code and (mark.startswith("`") or self._line_is_blank):
            self._code = mark

    def _end_line(self) -> None:
        self._is_fenced = len(self._code) >= _FENCE_LENGTH
        if not self._is_fenced:
            self._code = ""
        self._line_is_blank = True
        self._line_is_quotation = False
        self._has_open_quote = False
