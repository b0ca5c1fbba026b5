"""Separates calls from the text around them, as the text streams in. Text waits only while it may be markup."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from crosswire.translation.repair.cursor import Cursor, Unfinished, Unreadable
from crosswire.translation.repair.markup_reader import MarkupReader, WrittenCall
from crosswire.translation.repair.markups import CLOSERS, FORMS, WRAPPERS
from crosswire.translation.repair.quoting import Quoting
from crosswire.translation.repair.toolbox import Toolbox


@dataclass(frozen=True)
class BrokenCall:
    """The text that follows is markup for a declared tool, and cannot be read."""


type Found = str | WrittenCall | BrokenCall

_OPENERS = sorted({*WRAPPERS, *(form.start for form in FORMS)})
_OPENER = re.compile("|".join(map(re.escape, _OPENERS)))
_HALF_OPENERS = frozenset(opener[:length] for opener in _OPENERS for length in range(1, len(opener)))
_LONGEST_OPENER = max(map(len, _OPENERS))
# Text with none of these cannot begin markup. `RepairingBlocks.delta` spells them out, for speed.
_FIRST_CHARACTER = re.compile(r"[<\[\]]")
# Held text is read again from its start with each piece. To keep the cost linear, text longer than `_ALWAYS_READ` is
# read again only once it has grown by 1/`_GROWTH`.
_ALWAYS_READ = 512
_GROWTH = 8


class _Place(Enum):
    START = auto()  # Only white space has come. Here, and only here, a call needs no tag.
    TEXT = auto()
    AFTER_CALL = auto()


class Scanner:
    def __init__(self, toolbox: Toolbox, *, takes_bare_calls: bool) -> None:
        self.passed: list[str] = []  # Text that `_quoting` has yet to read. A caller that skips `feed` adds to it.
        self.removed: list[str] = []  # Each stretch of markup that became calls.
        self._toolbox = toolbox
        self._quoting = Quoting()
        self._place = _Place.TEXT
        if takes_bare_calls:
            self._place = _Place.START
        self._held: list[str] = []
        self._held_length = 0
        self._read_again_at = 0
        self._found: list[Found] = []

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    @property
    def is_in_plain_text(self) -> bool:
        return self._place is _Place.TEXT and not self._held

    def feed(self, text: str) -> list[Found]:
        self._held.append(text)
        self._held_length += len(text)
        if self._held_length < self._read_again_at:
            return []
        return self._scan(is_last=False)

    def end(self) -> list[Found]:
        """No more of this text will come."""
        return self._scan(is_last=True)

    def _scan(self, *, is_last: bool) -> list[Found]:
        cursor = Cursor("".join(self._held))
        self._found = []
        waiting = ""
        while not cursor.is_at_end:
            if self._place is _Place.TEXT and not self._pass_plain_text(cursor):
                break
            start = cursor.at
            try:
                self._step(cursor, is_last=is_last)
            except Unfinished:
                waiting = cursor.text[start:]
                break
        if is_last:
            self._give_up(waiting)
            waiting = ""
        self._hold(waiting)
        return self._found

    def _hold(self, text: str) -> None:
        self._held = []
        if text:
            self._held.append(text)
        self._held_length = len(text)
        self._read_again_at = 0
        if len(text) > _ALWAYS_READ:
            self._read_again_at = len(text) + len(text) // _GROWTH

    def _give_up(self, text: str) -> None:
        if self._place is _Place.AFTER_CALL and any(closer.startswith(text.strip()) for closer in CLOSERS):
            self.removed[-1] += text
        else:
            self._pass(text)

    def _pass_plain_text(self, cursor: Cursor) -> bool:
        """Goes to the next place where markup may begin, and says whether there is one."""
        text = cursor.text
        for first in _FIRST_CHARACTER.finditer(text, cursor.at):
            start = first.start()
            if not _OPENER.match(text, start) and text[start : start + _LONGEST_OPENER] not in _HALF_OPENERS:
                continue
            self._pass(text[cursor.at : start])
            cursor.at = start
            self._quoting.read("".join(self.passed))
            self.passed.clear()
            if not self._quoting.is_quoted:
                return True
        self._pass(text[cursor.at :])
        return False

    def _step(self, cursor: Cursor, *, is_last: bool) -> None:
        start = cursor.at
        if self._place is _Place.AFTER_CALL and cursor.take_any(CLOSERS):
            self.removed[-1] += cursor.text[start : cursor.at]
            return
        reader = MarkupReader(cursor, self._toolbox)
        try:
            calls = self._read_calls(reader, cursor, is_last=is_last)
        except Unfinished:
            if is_last and reader.reached_arguments:
                self._found.append(BrokenCall())
            raise
        except Unreadable:
            self._not_a_call(cursor, start, is_broken=reader.reached_arguments)
            return
        self.removed.append(cursor.text[start : cursor.at])
        self._found += calls
        self._place = _Place.AFTER_CALL

    def _read_calls(self, reader: MarkupReader, cursor: Cursor, *, is_last: bool) -> list[WrittenCall]:
        cursor.skip_space()
        if self._place is _Place.TEXT or _sees_opener(cursor):
            return reader.marked_calls()
        calls = reader.bare_calls()
        if self._place is _Place.START:
            self._check_nothing_is_said(cursor, is_last=is_last)
        return calls

    def _check_nothing_is_said(self, cursor: Cursor, *, is_last: bool) -> None:
        """JSON with no tag is an example if the reply goes on to talk."""
        after = Cursor(cursor.text, cursor.at)
        after.skip_space()
        if after.is_at_end and is_last:
            return
        if not after.take_any(("{", *CLOSERS)):
            raise Unreadable

    def _not_a_call(self, cursor: Cursor, start: int, *, is_broken: bool) -> None:
        if is_broken:
            self._found.append(BrokenCall())
        if self._place is _Place.TEXT:
            cursor.at = max(cursor.at, start + 1)
        elif not is_broken:
            cursor.at = start  # It is read again, as text.
        self._pass(cursor.text[start : cursor.at])
        self._place = _Place.TEXT

    def _pass(self, text: str) -> None:
        if text:
            self._found.append(text)
            self.passed.append(text)


def _sees_opener(cursor: Cursor) -> bool:
    is_plain_text = not cursor.is_at_end and not _FIRST_CHARACTER.match(cursor.text, cursor.at)
    if is_plain_text:  # As the start of most replies is.
        return False
    return any(cursor.sees(opener) for opener in _OPENERS)
