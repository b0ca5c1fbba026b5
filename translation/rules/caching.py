"""Prompt caching with no set-up: a key that stays the same on every turn of a conversation."""

from typing import TYPE_CHECKING

from crosswire.protocol import Json, jsonio
from crosswire.protocol.openai_shared import Hints
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import ids

if TYPE_CHECKING:
    from crosswire.translation.wire import Wire

MARKER = b'"cache_control":{'  # As it stands in JSON that was written here.


def has_markers(body: Json) -> bool:
    return MARKER in jsonio.dumps(body)  # Many times quicker than walking.


def put_cache_key(body: Hints, client_key: str | None, exchange: ExchangeState) -> None:
    """For a provider of either OpenAI protocol. The client's own key is used if it gave one."""
    if exchange.target.prompt_caching:
        body["prompt_cache_key"] = client_key or conversation_key(exchange.client, exchange.payload)
    elif client_key:
        exchange.losses.add("prompt_cache_key", "this provider takes no cache key")


def conversation_key(wire: "Wire", payload: Json) -> str:
    """From the client's session if it names one, else from how the conversation opens."""
    name = _session_name(payload) or wire.opening_words(payload)
    return ids.digest(jsonio.dumps_text(name), 32)


def _session_name(payload: Json) -> object:
    """Codex names its session in the cache key, and Claude Code in the user id."""
    if payload.get("prompt_cache_key"):
        return payload["prompt_cache_key"]
    metadata = payload.get("metadata")
    if isinstance(metadata, dict):
        return metadata.get("user_id")
    return None
