"""Reasoning state for a client whose protocol has no field for it. The caller saves it by the id of the next call."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from crosswire.protocol import Json, jsonio
from crosswire.translation.conversation import Reasoning
from crosswire.translation.events import Block, Reply
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import ids, reasoning

_UNSIGNED_FIELDS = frozenset(("field", "summary", "content"))


def to_save(reply: Reply, exchange: ExchangeState) -> dict[str, str]:
    """A stored format: for each call, its fingerprint and the [text, envelope] pairs that came before it."""
    by_call: dict[Block, list[tuple[str, str]]] = {}
    waiting: list[tuple[str, str]] = []
    for block in reply.blocks:
        if block.kind == "call":
            by_call[block] = waiting
            waiting = []
        elif block.kind == "reasoning" and _is_needed(block.state, exchange):
            waiting.append(_text_and_envelope(block, exchange))
    if by_call:
        first_call = next(iter(by_call))
        by_call[first_call] += waiting
    return {
        call.call_id: jsonio.dumps_text({"call": _fingerprint(call.tool.name, call.arguments), "reasoning": pieces})
        for call, pieces in by_call.items()
        if pieces
    }


def recall(call_id: str, name: str, arguments: Json, exchange: ExchangeState) -> Iterator[Reasoning]:
    record = jsonio.loads(exchange.context.recalled[call_id])
    # A relayed `call_0` may by now name another conversation's call.
    if not ids.is_distinctive(call_id) and record["call"] != _fingerprint(name, arguments):
        return
    for text, blob in record["reasoning"]:
        state = reasoning.unwrap(blob, exchange)
        if state:
            yield Reasoning(text, state)


def _text_and_envelope(block: Block, exchange: ExchangeState) -> tuple[str, str]:
    blob = reasoning.wrap(block.state, exchange)
    if exchange.provider.reasoning_state_holds_text:
        return "", blob
    return block.text, blob


def _is_needed(state: Json, exchange: ExchangeState) -> bool:
    """Unsigned reasoning is conversation text, and is saved only for a provider that demands it back."""
    return bool(state.keys() - _UNSIGNED_FIELDS) or exchange.target.reasoning_echo == "always"


def _fingerprint(name: str, arguments: Json) -> str:
    return sha256(jsonio.dumps([name, _sorted(arguments)])).hexdigest()[:16]


def _sorted(value: Any) -> Any:
    """Clients serialise arguments afresh, in an order of their own."""
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_sorted(item) for item in value]
    return value
