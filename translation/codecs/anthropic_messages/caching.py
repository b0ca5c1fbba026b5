"""Anthropic caches a prompt only up to a marker, so a request that is written here is given markers."""

from collections.abc import Sequence
from typing import NamedTuple, TypeGuard, cast

from crosswire.protocol import anthropic_messages as wire
from crosswire.translation.exchange_state import ExchangeState

_MAX_MARKERS = 4

type _Piece = wire.Tool | wire.Block


class _Place(NamedTuple):
    message: int | None  # None in the preamble.
    piece: int


def add_markers(preamble: Sequence[_Piece], messages: list[wire.Message], exchange: ExchangeState) -> None:
    """The client's own markers come first."""
    prompt = _Prompt(preamble, messages)
    first_to_search = len(exchange.prefix.written)
    if exchange.prefix.has_cache_markers:
        first_to_search = 0
    marked = prompt.marked_places(first_to_search)
    # A marker on the request itself stays there when the request is only lowered, and takes one place.
    has_own_marker = exchange.same_protocol and bool(exchange.payload.get("cache_control"))
    room = _MAX_MARKERS - int(has_own_marker)
    if len(marked) > room:
        # The first marker covers what never changes and the last ones what is new, so those in between go.
        surplus = len(marked) - room
        for place in marked[1 : 1 + surplus]:
            prompt.unmark(place)
            exchange.losses.add("cache_control", f"Anthropic takes {_MAX_MARKERS} cache markers at most")
        return
    if has_own_marker or not exchange.target.prompt_caching:
        return
    places = [_Place(len(messages) - 1, -1)]
    if not marked:
        if preamble:
            places.append(_Place(None, -1))
        places += _end_of_previous_request(messages)
    for place in places[: room - len(marked)]:
        prompt.mark(place)


def blocks_of(message: wire.Message) -> list[wire.Block]:
    """For a message that was written here, whose content is never a string."""
    return cast("list[wire.Block]", message["content"])


def _end_of_previous_request(messages: list[wire.Message]) -> list[_Place]:
    """It ended before the last assistant turn, which may be further back than Anthropic looks for a cached prefix."""
    for number in range(len(messages) - 1, 0, -1):
        if messages[number]["role"] == "assistant":
            return [_Place(number - 1, -1)]
    return []


def _takes_a_marker(piece: object) -> TypeGuard[wire.Cacheable]:
    return isinstance(piece, dict) and piece.get("type") not in ("thinking", "redacted_thinking")


class _Prompt:
    def __init__(self, preamble: Sequence[_Piece], messages: list[wire.Message]) -> None:
        self._preamble = preamble
        self._messages = messages
        self._copied: set[int] = set()

    def marked_places(self, first_message: int) -> list[_Place]:
        places = _marked_among(self._preamble, None)
        for number, message in enumerate(self._messages[first_message:], start=first_message):
            for block in message["content"]:
                if "cache_control" in block:
                    places += _marked_among(blocks_of(message), number)
                    break
        return places

    def mark(self, place: _Place) -> None:
        pieces = self._own_pieces(place.message)
        if not pieces:
            return
        piece = pieces[place.piece]
        if _takes_a_marker(piece):
            piece.setdefault("cache_control", {"type": "ephemeral"})

    def unmark(self, place: _Place) -> None:
        piece = self._own_pieces(place.message)[place.piece]
        if _takes_a_marker(piece):
            del piece["cache_control"]

    def _own_pieces(self, number: int | None) -> Sequence[_Piece]:
        """A message may be shared with the conversation's other requests, so it is copied before it is changed."""
        if number is None:
            return self._preamble
        message = self._messages[number]
        if number not in self._copied:
            self._copied.add(number)
            message = {"role": message["role"], "content": [block.copy() for block in blocks_of(message)]}
            self._messages[number] = message
        return blocks_of(message)


def _marked_among(pieces: Sequence[_Piece], message: int | None) -> list[_Place]:
    return [
        _Place(message, place)
        for place, piece in enumerate(pieces)
        if "cache_control" in piece and _takes_a_marker(piece)
    ]
