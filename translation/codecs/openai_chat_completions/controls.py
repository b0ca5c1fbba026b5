"""A Chat request's controls. `take_` pops one from a client's request, and `put_` writes one for a provider."""

from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import caching, openai_shared, stops
from crosswire.translation.rules.controls import OutputFormat


def take_stream_options(request: wire.Request) -> None:
    """No provider needs them: the reply's writer honours them."""
    request.pop("stream_options", None)


def take_limit(request: wire.Request) -> int | None:
    older = request.pop("max_tokens", None)
    return request.pop("max_completion_tokens", None) or older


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
    """Those beyond what the provider takes are enforced in the reply."""
    most = exchange.target.max_stop_sequences
    if wanted[:most]:
        body["stop"] = wanted[:most]
    exchange.stops = wanted[most:]


def put_effort(body: wire.Request, effort: str | None) -> None:
    """A summary needs no asking for: Chat providers send whatever reasoning they have."""
    if effort:
        body["reasoning_effort"] = effort


def put_format(body: wire.Request, wanted: OutputFormat | None) -> None:
    if not wanted or wanted.kind == "text":
        return
    response_format: wire.ResponseFormat = {"type": wanted.kind}
    if wanted.kind == "json_schema":
        response_format["json_schema"] = openai_shared.write_schema(wanted)
    body["response_format"] = response_format


def put_cache_key(body: wire.Request, client_key: str | None, exchange: ExchangeState) -> None:
    key = caching.cache_key(client_key, exchange)
    if key:
        body["prompt_cache_key"] = key
