"""A Gemini request's controls. `take` pops them from a client's request, and `put_` writes one for a provider."""

from dataclasses import dataclass

from crosswire.protocol import gemini_generate_content as wire
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import stops
from crosswire.translation.rules.controls import OutputFormat, Sampling, output_limit
from crosswire.translation.rules.schemas import keeps_strict

from . import schemas

EFFORT_PATH = "generationConfig.thinkingConfig.thinkingLevel"
# Google's own table for the models that take no level.
BUDGETS = {"none": 0, "minimal": 1_024, "low": 1_024, "medium": 8_192, "high": 24_576}

_LEVELS = ("minimal", "low", "medium", "high", "xhigh")
_JSON = "application/json"
_MAX_STOP_SEQUENCES = 5


@dataclass(frozen=True, slots=True)
class Controls:
    """What a client's `generationConfig` asks for."""

    limit: int | None
    sampling: Sampling
    stops: list[str]
    effort: str | None
    wants_summary: bool
    output_format: OutputFormat | None


def take(request: wire.Request, exchange: ExchangeState) -> Controls:
    request.pop("alt", None)  # The reply's writer honours it.
    config = request.pop("generationConfig", {})
    if config.get("candidateCount", 1) > 1:
        raise bad_request("generationConfig.candidateCount", "this provider gives one candidate for each request")
    if set(config.get("responseModalities", ())) - {"TEXT", "MODALITY_UNSPECIFIED"}:
        raise bad_request("generationConfig.responseModalities", "this provider answers in text only")
    thinking = config.get("thinkingConfig", {})
    return Controls(
        limit=output_limit(config.get("maxOutputTokens")),
        sampling={"temperature": config.get("temperature"), "top_p": config.get("topP")},
        stops=stops.checked(config.get("stopSequences"), "generationConfig.stopSequences"),
        effort=_read_effort(thinking, exchange),
        wants_summary=thinking.get("includeThoughts", False) and thinking.get("thinkingBudget") != 0,
        output_format=_read_format(config, exchange),
    )


def _read_effort(thinking: wire.ThinkingConfig, exchange: ExchangeState) -> str | None:
    level = thinking.get("thinkingLevel", "").lower()
    if level in _LEVELS:
        return level
    if level not in ("", "thinking_level_unspecified"):
        exchange.losses.add(EFFORT_PATH, "this provider has no such level")
    budget = thinking.get("thinkingBudget", -1)
    if budget < 0:
        return None
    if budget == 0:
        return "none"
    effort = next((effort for effort in ("low", "medium") if budget <= BUDGETS[effort]), "high")
    exchange.losses.add("generationConfig.thinkingConfig.thinkingBudget", f"the budget became the effort {effort}")
    return effort


def _read_format(config: wire.GenerationConfig, exchange: ExchangeState) -> OutputFormat | None:
    path = "generationConfig.responseMimeType"
    media_type = config.get("responseMimeType") or None
    if media_type not in (None, "text/plain", _JSON):
        raise bad_request(path, f"this provider answers in text/plain or {_JSON} only")
    schema = schemas.read(config.get("responseJsonSchema"), config.get("responseSchema"))
    if schema:
        path = "generationConfig.responseJsonSchema"
        strict = schemas.is_closed(schema) and keeps_strict(schema, path, exchange)
        return OutputFormat(path, "json_schema", schema=schema, strict=strict)
    if media_type == _JSON:
        return OutputFormat(path, "json_object")
    return None


def put_limit(body: wire.Request, limit: int | None) -> None:
    if limit is not None:
        _config(body)["maxOutputTokens"] = limit


def put_sampling(body: wire.Request, request: Sampling) -> None:
    """The values are popped from the client's request."""
    temperature = request.pop("temperature", None)
    if temperature is not None:
        _config(body)["temperature"] = temperature
    top_p = request.pop("top_p", None)
    if top_p is not None:
        _config(body)["topP"] = top_p


def put_stops(body: wire.Request, wanted: list[str], exchange: ExchangeState) -> None:
    """Stop sequences past the number that Google takes are enforced in the reply."""
    if wanted:
        _config(body)["stopSequences"] = wanted[:_MAX_STOP_SEQUENCES]
    exchange.stops = wanted[_MAX_STOP_SEQUENCES:]


def put_reasoning(
    body: wire.Request, effort: str | None, exchange: ExchangeState, *, path: str, with_summary: bool
) -> None:
    """A provider's profile turns the level into the nearest that its model has, or into a budget."""
    thinking: wire.ThinkingConfig = {}
    if effort == "none":
        thinking["thinkingBudget"] = 0
    elif effort in _LEVELS:
        thinking["thinkingLevel"] = effort.upper()
    elif effort == "max":
        thinking["thinkingLevel"] = "XHIGH"
        exchange.losses.add(path, "Gemini has no effort max; xhigh is the nearest")
    elif effort:
        exchange.losses.add(path, "Gemini has no such effort")
    if with_summary and effort != "none":
        thinking["includeThoughts"] = True
    if thinking:
        _config(body)["thinkingConfig"] = thinking


def put_format(body: wire.Request, wanted: OutputFormat | None) -> None:
    if not wanted or wanted.kind == "text":
        return
    config = _config(body)
    config["responseMimeType"] = _JSON
    if wanted.schema and wanted.description:
        config["responseJsonSchema"] = {"description": wanted.description} | wanted.schema
    elif wanted.schema:
        config["responseJsonSchema"] = wanted.schema


def _config(body: wire.Request) -> wire.GenerationConfig:
    return body.setdefault("generationConfig", {})
