"""Anthropic caches a prompt only up to a marker, so a request that is written here is given markers."""

from collections.abc import Sequence
from typing import TypeGuard

from crosswire.protocol import anthropic_messages as wire
from crosswire.translation.exchange_state import ExchangeState

_MAX_MARKERS = 4

type _Piece = wire.Tool | wire.Block


def add_markers(
    preamble: Sequence[_Piece], contents: Sequence[Sequence[wire.Block]], roles: list[str], exchange: ExchangeState
) -> None:
    """The client's own markers come first. `contents` and `roles` have an entry for each message."""
    marked: list[wire.Cacheable] = []
    for pieces in (preamble, *contents):
        for piece in pieces:
            if "cache_control" in piece and _takes_a_marker(piece):
                marked.append(piece)
    # A marker on the request itself stays there when the request is only lowered, and takes one place.
    has_own_marker = exchange.same_protocol and bool(exchange.payload.get("cache_control"))
    room = _MAX_MARKERS - int(has_own_marker)
    if len(marked) > room:
        _remove_surplus(marked, len(marked) - room, exchange)
        return
    if has_own_marker or not exchange.target.prompt_caching:
        return
    places: list[_Piece] = [contents[-1][-1]]
    if not marked:
        places += preamble[-1:]
        places += _end_of_previous_request(contents, roles)
    for place in places[: room - len(marked)]:
        if _takes_a_marker(place):
            place.setdefault("cache_control", {"type": "ephemeral"})


def _takes_a_marker(piece: object) -> TypeGuard[wire.Cacheable]:
    return isinstance(piece, dict) and piece.get("type") not in ("thinking", "redacted_thinking")


def _remove_surplus(marked: list[wire.Cacheable], surplus: int, exchange: ExchangeState) -> None:
    """The first marker covers what never changes and the last ones what is new, so those in between go."""
    for block in marked[1 : 1 + surplus]:
        del block["cache_control"]
        exchange.losses.add("cache_control", f"Anthropic takes {_MAX_MARKERS} cache markers at most")


def _end_of_previous_request(contents: Sequence[Sequence[wire.Block]], roles: list[str]) -> Sequence[wire.Block]:
    """It ended before the last assistant turn, which may be further back than Anthropic looks for a cached prefix."""
    for place in range(len(roles) - 1, 0, -1):
        if roles[place] == "assistant":
            return contents[place - 1][-1:]
    return []
