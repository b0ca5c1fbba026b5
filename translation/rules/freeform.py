"""A freeform tool takes raw text. The provider sees a function of one string, which is unwrapped as it streams."""

import re

from crosswire.protocol import Json, jsonio
from crosswire.translation.conversation import Call, Tool

SCHEMA: Json = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": ["input"],
    "additionalProperties": False,
}

_OPENING = re.compile(r'\{\s*"input"\s*:\s*"')
# The longest run that can be decoded now: no half of an escape, nor of a surrogate pair.
_DECODABLE = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}(?:\\u[dD][c-fC-F]\w\w|(?=[^\\]|\\[^u]|\\u\w{4})))*+'
)


def tool(name: str, description: str | None, syntax: str | None, grammar: str | None) -> Tool:
    notes = [description, "Pass the raw text as the string `input`."]
    if grammar:
        notes.append(f"That text must follow this {syntax} grammar:\n{grammar}")
    return Tool(name, "\n\n".join(filter(None, notes)), kind="freeform")


def call(call_id: str | None, name: str, text: str | None) -> Call:
    return Call(call_id or "", name, {"input": text or ""})


def input_of(arguments: Json) -> str:
    """Models also call the one argument `patch` or `code`."""
    if isinstance(text := arguments.get("input"), str):
        return text
    values = list(arguments.values()) or [""]
    return values[0] if len(values) == 1 and isinstance(values[0], str) else jsonio.dumps_text(arguments)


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
                self._pending, self._over = pending, len(pending) > 64
                return ""
            pending, self._inside = pending[opening.end() :], True
        run = _DECODABLE.match(pending)
        assert run  # It matches the empty string too.
        self._pending = pending[run.end() :]
        self._over = self._pending.startswith('"') or len(self._pending) > 12
        text: str = jsonio.loads(f'"{run[0]}"')
        self.given.append(text)
        return text
