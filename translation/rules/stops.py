"""Stop sequences, enforced in the reply for a provider that cannot be told of them."""

import re

from crosswire.translation.failure import refusal

MAX_TOTAL_LENGTH = 4096


def checked(stops: str | list[str] | None, path: str) -> list[str]:
    wanted = [stop for stop in ([stops] if isinstance(stops, str) else stops or []) if stop]
    if sum(map(len, wanted)) > MAX_TOTAL_LENGTH:
        raise refusal(path, f"stop sequences may hold {MAX_TOTAL_LENGTH} characters in all")
    return wanted


class StopFinder:
    """Holds back only text that may yet turn out to begin a stop sequence."""

    def __init__(self, stops: list[str]) -> None:
        self._stops = stops
        self._longest = max(map(len, stops))
        self._beginnings = re.compile("|".join({re.escape(stop[0]) for stop in stops}))
        self._held = ""
        self.found: str | None = None

    def feed(self, text: str) -> str:
        text = self._held + text
        # The one that is whole first wins, as it would have while the model wrote.
        matches = [(start + len(stop), start, stop) for stop in self._stops if (start := text.find(stop)) >= 0]
        if matches:
            _, start, self.found = min(matches)
            self._held = ""
            return text[:start]
        for beginning in self._beginnings.finditer(text, max(0, len(text) - self._longest)):
            tail = text[beginning.start() :]
            if any(stop.startswith(tail) for stop in self._stops):
                self._held = tail
                return text[: beginning.start()]
        self._held = ""
        return text

    def release(self) -> str:
        held, self._held = self._held, ""
        return held
