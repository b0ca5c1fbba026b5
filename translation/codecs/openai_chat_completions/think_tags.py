"""Some providers leave reasoning in the answer, between `<think>` tags at its start."""

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    def __init__(self, *, expected: bool) -> None:
        self.settled = not expected  # From here on, all is answer.
        self._inside = False
        self._closed = False
        self._held = ""

    def feed(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer that are certain so far."""
        text, self._held = self._held + text, ""
        thought = ""
        if not self._inside and not self._closed:
            start = text.lstrip()
            if start.startswith(_OPEN):
                self._inside, text = True, start[len(_OPEN) :]
            elif _OPEN.startswith(start) and len(text) < 256:
                self._held = text
                return "", ""
        if self._inside:
            thought, tag, text = text.partition(_CLOSE)
            if not tag:
                start_of_tag = thought.rfind("<", -len(_CLOSE))
                if start_of_tag >= 0 and _CLOSE.startswith(thought[start_of_tag:]):
                    thought, self._held = thought[:start_of_tag], thought[start_of_tag:]
                return thought, ""
            self._inside, self._closed = False, True
        text = text.lstrip() if self._closed else text
        self.settled = bool(text)
        return thought, text

    def release(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        return (held, "") if self._inside else ("", held)
