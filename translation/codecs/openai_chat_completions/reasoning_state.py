"""Chat has no official reasoning, so each provider has its own. This is the state that covers them all:

field    the name that the text came by, or `think` for tags in the content
details  OpenRouter's `reasoning_details`
message  Gemini's `extra_content` on the message
calls    Gemini's `extra_content` on tool calls, by their place in the turn
"""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

from crosswire.protocol import Json
from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.conversation import Reasoning
from crosswire.translation.exchange_state import ExchangeState

TEXT_FIELDS: tuple[Literal["reasoning_content", "reasoning"], ...] = ("reasoning_content", "reasoning")
_STREAMED_FIELDS = ("text", "summary")  # Of a detail.


def merged(fragments: Iterable[Json]) -> list[Json]:
    """A signature covers a whole detail, which is streamed in pieces. Each encrypted one stands alone."""
    details: list[Json] = []
    for (kind, _), group in groupby(fragments, lambda piece: (piece.get("type"), piece.get("index"))):
        pieces = list(group)
        if kind == "reasoning.encrypted":
            details += pieces
            continue
        detail = pieces[0] | {name: value for piece in pieces for name, value in piece.items() if value}
        for name in _STREAMED_FIELDS:
            if detail.get(name):
                detail[name] = "".join(str(piece.get(name) or "") for piece in pieces)
        details.append(detail)
    return details


def read(message: wire.Message) -> Reasoning | None:
    """The reasoning that a client itself kept on an assistant's message."""
    state: Json = {}
    text = ""
    for field in TEXT_FIELDS:
        text = message.get(field) or ""
        if text:
            state["field"] = field
            break
    if message.get("reasoning_details"):
        state["details"] = message["reasoning_details"]
    if message.get("extra_content"):
        state["message"] = message["extra_content"]
    for place, call in enumerate(message.get("tool_calls") or ()):
        if call.get("extra_content"):
            state.setdefault("calls", {})[str(place)] = call["extra_content"]
    if not state:
        return None
    return Reasoning(text, state)


def echo(message: wire.Message | Json, reasoning: Sequence[Reasoning], exchange: ExchangeState) -> None:
    """Puts reasoning on an assistant's message, ours or a relayed one, where that does not have it already."""
    details = merged(detail for part in reasoning for detail in part.state.get("details", ()))
    if details:
        message.setdefault("reasoning_details", details)
    for part in reasoning:
        _echo_extra_content(message, part.state)
    _echo_text(message, reasoning, exchange)


def _echo_extra_content(message: wire.Message | Json, state: Json) -> None:
    if state.get("message"):
        message.setdefault("extra_content", state["message"])
    by_place = state.get("calls")
    if not by_place:
        return
    calls: list[wire.ToolCall] = message.get("tool_calls") or []
    for place, call in enumerate(calls):
        extra = by_place.get(str(place))
        if extra:
            calls[place] = {"extra_content": extra, **call}  # A copy, since a relayed call is the client's own.


def _echo_text(message: wire.Message | Json, reasoning: Sequence[Reasoning], exchange: ExchangeState) -> None:
    policy = exchange.target.reasoning_echo
    if policy == "never":
        for name in TEXT_FIELDS:
            message.pop(name, None)
        return
    text = "".join(part.text for part in reasoning)
    if text:
        field = next((part.state["field"] for part in reasoning if "field" in part.state), None)
        if field == "reasoning_content":
            message["reasoning_content"] = message.get("reasoning_content") or text
        elif field == "reasoning":
            message["reasoning"] = message.get("reasoning") or text
        elif field == "think" and not exchange.same_protocol:
            message["content"] = f"<think>{text}</think>\n\n{message['content'] or ''}"
    if policy == "always" and message.get("tool_calls") and message.get("reasoning_content") is None:
        message["reasoning_content"] = text
