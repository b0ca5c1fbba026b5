"""Prompt caching with no set-up: breakpoints for Anthropic, a stable key for OpenAI."""

from typing import Any

from crosswire.protocol import Json, jsonio
from crosswire.protocol import anthropic_messages as anthropic
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import ids

_MAX_BREAKPOINTS = 4
_UNMARKABLE = ("thinking", "redacted_thinking")


def add_breakpoints(body: Json, exchange: ExchangeState) -> None:
    """For an Anthropic request that was built here. The client's own markers come first."""
    fixed = [*body.get("tools", ()), *body.get("system", ())]
    turns = [message["content"] for message in body["messages"]]
    marked = [block for blocks in (fixed, *turns) for block in blocks if "cache_control" in block]
    room = _MAX_BREAKPOINTS - (exchange.client == exchange.provider and bool(exchange.payload.get("cache_control")))
    while len(marked) > room:
        del marked.pop(1)["cache_control"]
        exchange.losses.add("cache_control", f"Anthropic takes {_MAX_BREAKPOINTS} cache markers at most")
    if not exchange.target.prompt_caching or room < _MAX_BREAKPOINTS:
        return
    places = [turns[-1][-1]]
    if not marked:
        # The previous request ended before the last assistant turn, which may be beyond Anthropic's look-back.
        roles = [message["role"] for message in body["messages"]]
        previous = next((place for place in range(len(roles) - 1, 0, -1) if roles[place] == "assistant"), 0)
        places += fixed[-1:] + (turns[previous - 1][-1:] if previous else [])
    for block in places[: room - len(marked)]:
        if block.get("type") not in _UNMARKABLE:
            block.setdefault("cache_control", {"type": "ephemeral"})


def has_markers(body: Json) -> bool:
    return b'"cache_control":{' in jsonio.dumps(body)  # Many times quicker than walking.


def add_cache_key(body: Json, client_key: str | None, exchange: ExchangeState) -> None:
    if exchange.target.prompt_caching:
        body["prompt_cache_key"] = client_key or conversation_key(exchange.payload)
    elif client_key:
        exchange.losses.add("prompt_cache_key", "this provider takes no cache key")


def key_from_user_id(request: anthropic.Request, body: Json, exchange: ExchangeState) -> None:
    """Claude Code's user id names its session, and is too long to be OpenAI's `user`."""
    if (request.pop("metadata", None) or {}).get("user_id"):
        exchange.losses.add("metadata.user_id", "it is not sent; at most its digest is, as the cache key")
    add_cache_key(body, None, exchange)


def conversation_key(payload: Json) -> str:
    """The same on every turn: from the client's session if it names one, else from how the conversation opens."""
    metadata = payload.get("metadata")
    session = payload.get("prompt_cache_key") or (isinstance(metadata, dict) and metadata.get("user_id"))
    items = payload.get("messages") or payload.get("input")
    if not session and isinstance(items, list):
        users = (item for item in items if isinstance(item, dict) and item.get("role") == "user")
        session = _words(next(users, {}).get("content"))
    return ids.digest(jsonio.dumps_text(session or _words(items)), 32)


def _words(content: Any) -> list[Any]:
    """Clients flip content between a string and a list as their cache markers move."""
    if isinstance(content, list):
        return [part.get("text") for part in content if isinstance(part, dict)]
    return [content]
