"""Some providers leave reasoning in the answer, between `<think>` tags at its start."""

from typing import Literal

_OPEN = "<think>"
_CLOSE = "</think>"
_MAX_HELD = 256  # Of white space that may yet be followed by the opening tag.


class ThinkTags:
    """Its methods give the reasoning and the answer that are certain so far. What may be half a tag is held back."""

    def __init__(self, *, expected: bool) -> None:
        self.settled = not expected  # From here on, all is answer.
        self._place: Literal["before", "inside", "after"] = "before"
        self._held = ""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, text: str) -> tuple[str, str]:
        text = self._held + text
        self._held = ""
        if self._place == "before":
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._place = "inside"
                text = start.removeprefix(_OPEN)
            elif _OPEN.startswith(start) and len(text) < _MAX_HELD:
                self._held = text
                return "", ""
        reasoning = ""
        if self._place == "inside":
            reasoning, closing_tag, text = text.partition(_CLOSE)
            if not closing_tag:
                return self._hold_half_a_tag(reasoning), ""
            self._place = "after"
        if self._place == "after":
            text = text.lstrip()
        self.settled = bool(text)
        return reasoning, text

    def release(self) -> tuple[str, str]:
        held = self._held
        self._held = ""
        if self._place == "inside":
            return held, ""
        return "", held

    def _hold_half_a_tag(self, reasoning: str) -> str:
        start = reasoning.rfind("<", -len(_CLOSE))
        if start < 0 or not _CLOSE.startswith(reasoning[start:]):
            return reasoning
        self._held = reasoning[start:]
        return reasoning[:start]
