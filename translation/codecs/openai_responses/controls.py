"""A Responses request's controls. `take_` pops one from a client's request, and `put_` writes one for a provider."""

from crosswire.protocol import openai_responses as wire
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import openai_messages, openai_shared
from crosswire.translation.rules.controls import ONLY_JSON, OutputFormat, output_limit

_LEAST_LIMIT = 16


def take_limit(request: wire.Request) -> int | None:
    return output_limit(request.pop("max_output_tokens", None))


def take_reasoning(request: wire.Request) -> tuple[str | None, bool]:
    """The effort, and whether a summary is wanted."""
    wanted = request.pop("reasoning", None) or {}
    summary = wanted.get("summary") or wanted.get("generate_summary")
    return wanted.get("effort"), summary in ("auto", "concise", "detailed")


def take_text(request: wire.Request) -> tuple[OutputFormat | None, str | None]:
    """The format and the verbosity."""
    text = request.pop("text", None) or {}
    wanted = text.get("format")
    if not wanted:
        return None, text.get("verbosity")
    return openai_shared.read_format("text.format", wanted["type"], wanted), text.get("verbosity")


def put_limit(body: wire.Request, limit: int | None, exchange: ExchangeState) -> None:
    if limit is None:
        return
    body["max_output_tokens"] = max(limit, _LEAST_LIMIT)
    if limit < _LEAST_LIMIT:
        exchange.losses.add("max_tokens", f"the limit was raised to {_LEAST_LIMIT}, the least that Responses takes")


def put_stops(wanted: list[str], exchange: ExchangeState) -> None:
    """Responses has no stop sequences, so all are enforced in the reply."""
    exchange.stops = wanted


def put_reasoning(body: wire.Request, effort: str | None, *, with_summary: bool = False) -> None:
    reasoning: wire.ReasoningConfig = {}
    if effort:
        reasoning["effort"] = effort
    if with_summary:
        reasoning["summary"] = "auto"
    if reasoning:
        body["reasoning"] = reasoning


def put_text(body: wire.Request, wanted: OutputFormat | None, verbosity: str | None = None) -> None:
    text: wire.TextConfig = {}
    if verbosity is not None:
        text["verbosity"] = verbosity
    if wanted and wanted.kind == "json_schema":
        # Left out, `strict` would mean true here.
        text["format"] = {"type": "json_schema", "strict": False, **openai_shared.write_schema(wanted)}
    elif wanted:
        text["format"] = {"type": wanted.kind}
    if wanted and wanted.kind == "json_object":
        _say_json_in_a_message(body)
    if text:
        body["text"] = text


def _say_json_in_a_message(body: wire.Request) -> None:
    """The word must be in a message, and `instructions` do not count as one."""
    items = body.get("input")
    if isinstance(items, list) and not openai_messages.opening_mentions_json(items):
        body["input"] = [{"type": "message", "role": "developer", "content": ONLY_JSON}, *items]
