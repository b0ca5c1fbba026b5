"""A Chat request's controls. `take_` pops one from a client's request, and `put_` writes one for a provider."""

from typing import Literal, NamedTuple

from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import openai_messages, openai_shared, stops
from crosswire.translation.rules.controls import ONLY_JSON, OutputFormat, effort_for_budget, output_limit

from . import editor_messages

OTHER_REASONING_FIELDS: tuple[Literal["reasoning", "thinking", "enable_thinking"], ...] = (
    "reasoning",
    "thinking",
    "enable_thinking",
)


def take_stream_options(request: wire.Request) -> None:
    """No provider needs them: the reply's writer honours them."""
    request.pop("stream_options", None)


def take_limit(request: wire.Request) -> int | None:
    """Zero too means "no limit" to the apps that send it."""
    older = output_limit(request.pop("max_tokens", None))
    return output_limit(request.pop("max_completion_tokens", None)) or older or None


def take_reasoning(request: wire.Request, exchange: ExchangeState) -> tuple[str | None, bool]:
    """The effort, and whether the client expects to read the reasoning.

    Many apps send another vendor's control here in place of `reasoning_effort`.
    """
    given = [_read_other_control(name, request.pop(name, None), exchange) for name in OTHER_REASONING_FIELDS]
    other = next((each for each in given if each), None)
    effort = request.pop("reasoning_effort", None)
    if not other:
        return effort, False
    if other.effort == "none":
        return "none", False
    return effort or other.effort, other.shows_text


class _Reasoning(NamedTuple):
    effort: str
    shows_text: bool = True


def _read_other_control(name: str, given: object, exchange: ExchangeState) -> _Reasoning | None:
    match given:
        case None:
            return None
        case False | {"type": "disabled"} | {"enabled": False}:
            return _Reasoning("none")
        case {"effort": str(effort), **rest}:
            return _Reasoning(effort, shows_text=not rest.get("exclude"))
        case {"budget_tokens": int(tokens), **rest} | {"max_tokens": int(tokens), **rest} if tokens > 0:
            return _Reasoning(effort_for_budget(tokens, name, exchange.losses), shows_text=not rest.get("exclude"))
        case {"type": "enabled" | "adaptive", **rest} | {"enabled": True, **rest}:
            return _Reasoning("medium", shows_text=not rest.get("exclude"))
        case True:
            return _Reasoning("medium")
    exchange.losses.add(name, "this is not a reasoning control that is known")
    return None


def take_stops(request: wire.Request) -> list[str]:
    return stops.checked(request.pop("stop", None), "stop")


def take_format(request: wire.Request) -> OutputFormat | None:
    wanted = request.pop("response_format", None)
    if not wanted:
        return None
    return openai_shared.read_format("response_format", wanted["type"], wanted.get("json_schema", {}))


def put_limit(body: wire.Request, limit: int | None) -> None:
    if limit is not None:
        body["max_completion_tokens"] = limit


def put_stops(body: wire.Request, wanted: list[str], exchange: ExchangeState) -> None:
    """Stop sequences past the number that the provider takes are enforced in the reply."""
    most = exchange.target.max_stop_sequences
    if wanted[:most]:
        body["stop"] = wanted[:most]
    exchange.stops = wanted[most:]


def put_effort(body: wire.Request, effort: str | None) -> None:
    """No summary is asked for: Chat providers send whatever reasoning they have."""
    if effort:
        body["reasoning_effort"] = effort


def put_format(body: wire.Request, wanted: OutputFormat | None) -> None:
    if not wanted or wanted.kind == "text":
        return
    response_format: wire.ResponseFormat = {"type": wanted.kind}
    if wanted.kind == "json_schema":
        response_format["json_schema"] = openai_shared.write_schema(wanted)
    elif not openai_messages.opening_mentions_json(body["messages"]):
        body["messages"] = editor_messages.with_instruction(body["messages"], ONLY_JSON)
    body["response_format"] = response_format
