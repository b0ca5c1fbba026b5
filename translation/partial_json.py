"""A tool call's arguments, which are JSON that arrives in pieces."""

import re

from crosswire.protocol import Json, WireError, jsonio

_ESCAPE = re.compile(r"\\.", re.DOTALL)


class Braces:
    """Tells whether a growing JSON object has reached its end. Each piece is read once, however often it is asked."""

    def __init__(self) -> None:
        self._pieces_read = 0
        self._depth = 0
        self._unclosed = ""  # The opening quote and the backslash that the next piece goes on from.

    def are_closed(self, pieces: list[str]) -> bool:
        text = _ESCAPE.sub("", self._unclosed + "".join(pieces[self._pieces_read :]))
        self._pieces_read = len(pieces)
        runs = text.split('"')
        outside_strings = "".join(runs[::2])
        self._depth += outside_strings.count("{") - outside_strings.count("}")
        self._unclosed = ""
        if len(runs) % 2 == 0:
            self._unclosed += '"'
        if text.endswith("\\"):
            self._unclosed += "\\"
        if not pieces or not pieces[0].startswith("{"):
            return False
        return self._depth == 0 and not self._unclosed


def object_in(text: str) -> Json | None:
    try:
        value = jsonio.loads(text)
    except WireError:
        return None
    if isinstance(value, dict):
        return value
    return None
