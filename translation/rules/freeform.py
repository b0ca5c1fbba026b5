"""A freeform tool takes raw text. The provider sees a function of one string, which is unwrapped as it streams."""

import re

from crosswire.protocol import Json, jsonio
from crosswire.translation.conversation import Call, Tool

_OPENING = re.compile(r'\{\s*"input"\s*:\s*"')
# The longest run that can be decoded now: no half of an escape, nor of a surrogate pair.
_DECODABLE = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}(?:\\u[dD][c-fC-F]\w\w|(?=[^\\]|\\[^u]|\\u\w{4})))*+'
)
_LONGEST_OPENING = 64
_LONGEST_ESCAPE = 12  # A surrogate pair.


def schema() -> Json:
    return {
        "type": "object",
        "properties": {"input": {"type": "string", "description": "The tool's whole input, as raw text."}},
        "required": ["input"],
        "additionalProperties": False,
    }


def tool(name: str, description: str | None, syntax: str | None, grammar: str | None) -> Tool:
    notes = [description, "Pass the raw text as the string `input`."]
    if grammar:
        notes.append(f"That text must follow this {syntax} grammar:\n{grammar}")
    return Tool(name, "\n\n".join(filter(None, notes)), kind="freeform")


def call(call_id: str | None, name: str, text: str | None) -> Call:
    return Call(call_id or "", name, {"input": text or ""})


def input_of(arguments: Json) -> str:
    """Models also call the one argument `patch` or `code`."""
    text = arguments.get("input")
    if isinstance(text, str):
        return text
    values = list(arguments.values()) or [""]
    if len(values) == 1 and isinstance(values[0], str):
        return values[0]
    return jsonio.dumps_text(arguments)


class Unwrapper:
    """Gives the text of `{"input": "..."}` as it arrives. Any other shape waits for `input_of`."""

    def __init__(self) -> None:
        self._pending = ""
        self._inside = False
        self._over = False
        self.given: list[str] = []

    def feed(self, piece: str) -> str:
        if self._over:
            return ""
        pending = self._pending + piece
        if not self._inside:
            opening = _OPENING.match(pending)
            if not opening:
                self._pending = pending
                self._over = len(pending) > _LONGEST_OPENING
                return ""
            pending = pending[opening.end() :]
            self._inside = True
        run = _DECODABLE.match(pending)
        assert run  # It matches the empty string too.
        self._pending = pending[run.end() :]
        self._over = self._pending.startswith('"') or len(self._pending) > _LONGEST_ESCAPE
        text: str = jsonio.loads(f'"{run[0]}"')
        self.given.append(text)
        return text
