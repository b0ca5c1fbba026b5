"""A Messages request's controls. `take_` pops one from a client's request, and `put_` writes one for a provider."""

from crosswire.protocol import anthropic_messages as wire
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import schemas, stops
from crosswire.translation.rules.controls import ONLY_JSON, OutputFormat, effort_for_budget, output_limit

_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def take_limit(request: wire.Request) -> int | None:
    return output_limit(request.pop("max_tokens", None))


def take_stops(request: wire.Request) -> list[str]:
    return stops.checked(request.pop("stop_sequences", None), "stop_sequences")


def wants_summary(request: wire.Request) -> bool:
    """Ask before `take_effort`, which pops the same field."""
    thinking = request.get("thinking")
    if not thinking or thinking["type"] == "disabled":
        return False
    return thinking.get("display") not in (None, "omitted")


def take_effort(request: wire.Request, exchange: ExchangeState) -> str | None:
    """How much the model should think, as an effort: the other protocols have no budget."""
    effort = _pop_config_effort(request)
    thinking = request.pop("thinking", None)
    if not thinking:
        return effort
    if thinking["type"] == "disabled":
        return "none"
    if thinking["type"] not in ("enabled", "adaptive"):
        exchange.losses.add("thinking.type", "this provider has no such way of thinking")
    budget = thinking.get("budget_tokens")
    if budget is None:
        return effort
    if effort:
        exchange.losses.add("thinking.budget_tokens", "the budget was ignored, since an effort is given too")
        return effort
    return effort_for_budget(budget, "thinking.budget_tokens", exchange.losses)


def _pop_config_effort(request: wire.Request) -> str | None:
    config = request.get("output_config") or {}
    effort = config.pop("effort", None)
    if not config:
        request.pop("output_config", None)
    return effort


def take_format(request: wire.Request, exchange: ExchangeState) -> OutputFormat | None:
    config = request.get("output_config") or {}
    older = request.pop("output_format", None)
    wanted = config.pop("format", None) or older
    if not config:
        request.pop("output_config", None)
    if not wanted:
        return None
    path = "output_config.format"
    strict = schemas.keeps_strict(wanted["schema"], path, exchange)
    return OutputFormat(path, "json_schema", schema=wanted["schema"], strict=strict)


def drop_user_id(request: wire.Request, exchange: ExchangeState) -> None:
    """Claude Code's user id names its session, and is too long to be another vendor's user."""
    metadata = request.pop("metadata", None) or {}
    if metadata.get("user_id"):
        exchange.losses.add("metadata.user_id", "it is not sent; at most its digest is, as the cache key")


def put_limit(body: wire.Request, limit: int | None, exchange: ExchangeState) -> None:
    """Anthropic demands a limit."""
    if limit is None:
        limit = exchange.target.default_max_tokens
    body["max_tokens"] = limit


def cap_temperature(body: wire.Request, exchange: ExchangeState) -> None:
    if (body.get("temperature") or 0) > 1:
        body["temperature"] = 1
        exchange.losses.add("temperature", "it was lowered to 1, the most that Anthropic takes")


def put_user(body: wire.Request, user: str | None) -> None:
    if user:
        body["metadata"] = {"user_id": user}


def put_stops(body: wire.Request, wanted: list[str], exchange: ExchangeState) -> None:
    """Anthropic refuses a stop sequence of white space alone, so that is enforced in the reply."""
    accepted = [stop for stop in wanted if not stop.isspace()]
    if accepted:
        body["stop_sequences"] = accepted
    exchange.stops = [stop for stop in wanted if stop.isspace()]


def put_reasoning(
    body: wire.Request, effort: str | None, exchange: ExchangeState, *, path: str, with_summary: bool = False
) -> None:
    if effort in ("none", "minimal"):
        body["thinking"] = {"type": "disabled"}
        return
    if effort in _EFFORTS:
        _output_config(body)["effort"] = effort
    elif effort:
        exchange.losses.add(path, "Anthropic has no such effort")
    if with_summary:
        body["thinking"] = {"type": "adaptive", "display": "summarized"}


def put_format(body: wire.Request, wanted: OutputFormat | None, exchange: ExchangeState) -> None:
    if not wanted or wanted.kind == "text":
        return
    if wanted.kind == "json_schema" and wanted.schema:
        schema = dict(wanted.schema)
        if wanted.description:
            schema = {"description": wanted.description} | schema
        _output_config(body)["format"] = {"type": "json_schema", "schema": schema}
        return
    system = body.get("system") or []
    assert isinstance(system, list)  # As the request's writer leaves it.
    body["system"] = [*system, {"type": "text", "text": ONLY_JSON}]
    exchange.losses.add(wanted.path, "Anthropic has no JSON mode without a schema, so the system prompt asks for JSON")


def _output_config(body: wire.Request) -> wire.OutputConfig:
    config = body.get("output_config") or {}
    body["output_config"] = config
    return config
