"""Chat has no official reasoning, so each provider has its own. This is the state that covers them all:

field    the name that the text came by, or `think` for tags in the content
details  OpenRouter's `reasoning_details`
message  Gemini's `extra_content` on the message
calls    Gemini's `extra_content` on tool calls, by their place in the turn
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

from crosswire.protocol import Json
from crosswire.translation.conversation import Reasoning
from crosswire.translation.exchange_state import ExchangeState

TEXT_FIELDS = ("reasoning_content", "reasoning")
_GROWING = ("text", "summary")


def merged(fragments: Iterable[Json]) -> list[Json]:
    """A signature covers a whole detail, which is streamed in pieces. Each encrypted one stands alone."""
    details: list[Json] = []
    for (kind, _), group in groupby(fragments, lambda piece: (piece.get("type"), piece.get("index"))):
        pieces = list(group)
        if kind == "reasoning.encrypted":
            details += pieces
            continue
        detail = pieces[0] | {name: value for piece in pieces for name, value in piece.items() if value}
        for name in _GROWING:
            if detail.get(name):
                detail[name] = "".join(str(piece.get(name) or "") for piece in pieces)
        details.append(detail)
    return details


def echo(message: Json, reasoning: Sequence[Reasoning], exchange: ExchangeState) -> None:
    """Puts reasoning on an assistant's message, where the message does not have it already."""
    calls, policy = message.get("tool_calls") or [], exchange.target.reasoning_echo
    if details := merged(detail for part in reasoning for detail in part.state.get("details", ())):
        message.setdefault("reasoning_details", details)
    for part in reasoning:
        if extra := part.state.get("message"):
            message.setdefault("extra_content", extra)
        for place, call in enumerate(calls):
            if extra := part.state.get("calls", {}).get(str(place)):
                calls[place] = {"extra_content": extra} | call
    field = next((part.state["field"] for part in reasoning if "field" in part.state), None)
    text = "".join(part.text for part in reasoning)
    if policy == "never":
        for name in TEXT_FIELDS:
            message.pop(name, None)
    elif field in TEXT_FIELDS and text:
        message[field] = message.get(field) or text
    elif field == "think" and text and not exchange.same_protocol:
        message["content"] = f"<think>{text}</think>\n\n{message['content'] or ''}"
    if policy == "always" and calls and message.get("reasoning_content") is None:
        message["reasoning_content"] = text
