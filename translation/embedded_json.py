"""Bounds the JSON that a request holds inside its strings: its calls' arguments, and our envelopes.

A limit on the request's own values does not see it, and parsed, it can take 40 times its length.
"""

from collections.abc import Callable

from crosswire.protocol import jsonio
from crosswire.translation.failure import Failure

MAX_VALUES = 500_000


class EmbeddedJson:
    """Counts for one request. Nothing is scanned while the texts together are too short to pass the limit."""

    def __init__(self, values: int = 0) -> None:
        self._values = values
        self._uncounted: list[tuple[str, Callable[[str], bytes]]] = []
        self._uncounted_length = 0

    def add(self, text: str, decode: Callable[[str], bytes] = str.encode) -> None:
        """Call this before parsing `text`, whose JSON `decode` gives. Raises `Failure` past the limit."""
        self._uncounted.append((text, decode))
        self._uncounted_length += len(text)
        if self._values + self._uncounted_length > MAX_VALUES and self.count() > MAX_VALUES:
            message = f"The request's tool arguments and reasoning hold more than {MAX_VALUES:,} JSON values"
            raise Failure(413, f"{message}, the most that Crosswire takes.")

    def count(self) -> int:
        for text, decode in self._uncounted:
            self._values += jsonio.count_values(decode(text), MAX_VALUES)
        self._uncounted = []
        self._uncounted_length = 0
        return self._values
