"""Anthropic caches a prompt only up to a marker, so a request that is written here is given markers."""

from crosswire.protocol import Json
from crosswire.translation.exchange_state import ExchangeState

_MAX_MARKERS = 4
_UNMARKABLE = ("thinking", "redacted_thinking")


def add_breakpoints(body: Json, exchange: ExchangeState) -> None:
    """The client's own markers come first."""
    fixed = [*body.get("tools", ()), *body.get("system", ())]
    turns = [message["content"] for message in body["messages"]]
    marked = [block for blocks in (fixed, *turns) for block in blocks if "cache_control" in block]
    # A marker on the request itself stays there when the request is only lowered, and takes one place.
    has_own_marker = exchange.same_protocol and bool(exchange.payload.get("cache_control"))
    room = _MAX_MARKERS - int(has_own_marker)
    if len(marked) > room:
        _remove_surplus(marked, len(marked) - room, exchange)
        return
    if has_own_marker or not exchange.target.prompt_caching:
        return
    places = [turns[-1][-1]]
    if not marked:
        places += fixed[-1:] + _end_of_previous_request(body["messages"])
    for block in places[: room - len(marked)]:
        if block.get("type") not in _UNMARKABLE:
            block.setdefault("cache_control", {"type": "ephemeral"})


def _remove_surplus(marked: list[Json], surplus: int, exchange: ExchangeState) -> None:
    """The first marker covers what never changes and the last ones what is new, so those in between go."""
    for block in marked[1 : 1 + surplus]:
        del block["cache_control"]
        exchange.losses.add("cache_control", f"Anthropic takes {_MAX_MARKERS} cache markers at most")


def _end_of_previous_request(messages: list[Json]) -> list[Json]:
    """It ended before the last assistant turn, which may be further back than Anthropic looks for a cached prefix."""
    for place in range(len(messages) - 1, 0, -1):
        if messages[place]["role"] == "assistant":
            return list(messages[place - 1]["content"][-1:])
    return []
