"""Stop sequences, enforced in the reply for a provider that cannot be told of them."""

from collections import deque
from dataclasses import dataclass, field

from crosswire.translation.failure import bad_request

MAX_TOTAL_LENGTH = 4096


def checked(stops: str | list[str] | None, path: str) -> list[str]:
    if isinstance(stops, str):
        stops = [stops]
    wanted = [stop for stop in stops or () if stop]
    if sum(map(len, wanted)) > MAX_TOTAL_LENGTH:
        raise bad_request(path, f"stop sequences may hold {MAX_TOTAL_LENGTH} characters in all")
    return wanted


@dataclass(slots=True, eq=False)
class _Prefix:
    length: int = 0
    longer: dict[str, "_Prefix"] = field(default_factory=dict)
    fallback: "_Prefix | None" = None  # Its longest ending that is also the prefix of a stop sequence.
    stop: str | None = None  # The longest stop sequence that it ends with.


class StopFinder:
    """Holds back only text that may yet turn out to begin a stop sequence. The one that is whole first wins.

    This is Aho and Corasick's automaton, so a character costs the same however many sequences there are.
    """

    def __init__(self, stops: list[str]) -> None:
        self._root = _Prefix()
        self._at = self._root
        self._held = ""
        self.found: str | None = None
        for stop in stops:
            prefix = self._root
            for character in stop:
                prefix = prefix.longer.setdefault(character, _Prefix(prefix.length + 1))
            prefix.stop = stop
        waiting = deque([self._root])
        while waiting:
            prefix = waiting.popleft()
            for character, longer in prefix.longer.items():
                longer.fallback = self._step(prefix.fallback, character)
                longer.stop = longer.stop or longer.fallback.stop
                waiting.append(longer)

    def feed(self, piece: str) -> str:
        if not self._held and self._root.longer.keys().isdisjoint(piece):
            return piece
        text = self._held + piece
        for end, character in enumerate(piece, len(self._held) + 1):
            self._at = self._step(self._at, character)
            stop = self._at.stop
            if stop:
                self.found = stop
                self._held = ""
                return text[: end - len(stop)]
        certain = len(text) - self._at.length
        self._held = text[certain:]
        return text[:certain]

    def release(self) -> str:
        held = self._held
        self._held = ""
        self._at = self._root
        return held

    def _step(self, prefix: _Prefix | None, character: str) -> _Prefix:
        while prefix and character not in prefix.longer:
            prefix = prefix.fallback
        if prefix:
            return prefix.longer[character]
        return self._root
