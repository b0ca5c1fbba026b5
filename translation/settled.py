"""An item of a history that comes again on every turn, and so keeps what has been worked out about it."""

from collections.abc import Mapping
from typing import Any

from crosswire.protocol import Json, jsonio


class Settled(dict[str, Any]):
    """Requests share it, so neither it nor anything in it may be changed. An edit makes a plain copy, with no slots."""

    __slots__ = ("official", "text", "tokens")

    def __init__(self, item: Mapping[str, object]) -> None:
        super().__init__(item)
        self.text: bytes | None = None  # As JSON.
        self.tokens: int | None = None  # An estimate.
        self.official: Settled | None = None  # Respelled, where the protocol takes several spellings.


def settled_count(history: list[Any], *, known: int) -> int:
    """How many settled items the history begins with. The first `known` are not looked at again."""
    count = known
    while count < len(history) and type(history[count]) is Settled:
        count += 1
    return count


def text_of(item: object) -> bytes:
    if type(item) is not Settled:
        return jsonio.dumps(item)
    if item.text is None:
        item.text = jsonio.dumps(item)
    return item.text


def dumps_request(body: Json, history_field: str) -> bytes:
    """The same bytes as `jsonio.dumps` gives."""
    history = body.get(history_field)
    if not isinstance(history, list) or Settled not in map(type, history):
        return jsonio.dumps(body)
    fields = list(body.items())
    place = list(body).index(history_field)
    # Each half is written with an empty history, which is then cut open.
    empty: Json = {history_field: []}
    opening = jsonio.dumps(dict(fields[:place]) | empty).removesuffix(b"]}")
    closing = jsonio.dumps(empty | dict(fields[place + 1 :])).partition(b"[")[2]
    pieces = [(type(item) is Settled and item.text) or text_of(item) for item in history]  # Most need no call.
    pieces[0] = opening + pieces[0]
    pieces[-1] += closing
    return b",".join(pieces)
