"""A Chat client has no field for reasoning state, so the caller keeps it, under the id of the call that it led to."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from crosswire.protocol import CHAT, Json, jsonio
from crosswire.translation import envelope
from crosswire.translation.conversation import Reasoning
from crosswire.translation.events import Block, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import ids


def keep(reply: Reply, exchange: ExchangeState) -> dict[str, str]:
    """A stored format: for each call, its fingerprint and the [text, envelope] pairs that came before it."""
    calls: dict[Block, list[tuple[str, str]]] = {}
    waiting: list[tuple[str, str]] = []
    for block in reply.blocks:
        if block.kind == "call":
            calls[block], waiting = waiting, []
        elif block.kind == "reasoning" and _is_needed(block.state, exchange):
            text = block.text if exchange.provider == CHAT else ""  # The others' state holds its own text.
            waiting.append((text, envelope.seal(exchange.provider, exchange.target.issuer, block.state)))
    if calls:
        next(iter(calls.values())).extend(waiting)
    return {
        call.call_id: jsonio.dumps_text({"call": _fingerprint(call.tool.name, call.arguments), "reasoning": reasoning})
        for call, reasoning in calls.items()
        if reasoning
    }


def recall(call_id: str, name: str, arguments: Json, exchange: ExchangeState) -> Iterator[Reasoning]:
    record = jsonio.loads(exchange.context.recalled[call_id])
    # A relayed `call_0` may by now name another conversation's call.
    if ids.is_distinctive(call_id) or record["call"] == _fingerprint(name, arguments):
        for text, blob in record["reasoning"]:
            if state := envelope.unseal(blob, exchange.provider, exchange.target.issuer):
                yield Reasoning(text, state)


def call_ids_in(payload: Json) -> list[str]:
    """What to recall for a Chat request, which has not been validated yet."""
    messages = payload.get("messages")
    return [
        call["id"]
        for message in (messages if isinstance(messages, list) else ())
        if isinstance(message, dict) and isinstance(calls := message.get("tool_calls"), list)
        for call in calls
        if isinstance(call, dict) and isinstance(call.get("id"), str)
    ]


def _is_needed(state: Json, exchange: ExchangeState) -> bool:
    """Unsigned reasoning is conversation text, and is kept only for a provider that demands it back."""
    return bool(state.keys() - {"field", "summary", "content"}) or exchange.target.reasoning_echo == "always"


def _fingerprint(name: str, arguments: Json) -> str:
    return sha256(jsonio.dumps([name, _sorted(arguments)])).hexdigest()[:16]


def _sorted(value: Any) -> Any:
    """Clients serialise arguments afresh, in an order of their own."""
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
