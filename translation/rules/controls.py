"""Sampling, limits and structured output, where two pairs treat them alike.

A pair pops each control that it maps from the validated request. What is left over is a listed loss.
"""

from collections.abc import Mapping
from typing import Any, cast

from crosswire.protocol import Json
from crosswire.protocol import anthropic_messages as anthropic
from crosswire.protocol import openai_chat_completions as chat
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import schemas

ONLY_JSON = "Reply with one JSON object and nothing else."
SAMPLING = ("temperature", "top_p")
# OpenAI's two protocols spell these alike.
OPENAI_HINTS = (
    "user",
    "safety_identifier",
    "moderation",
    "service_tier",
    "prompt_cache_retention",
    "prompt_cache_options",
)


def carry(request: Mapping[str, Any], body: Json, *names: str) -> None:
    for name in names:
        put(body, name, cast(Json, request).pop(name, None))


def put(body: Json, name: str, value: Any) -> None:
    if value is not None:
        body[name] = value


def update(request: Mapping[str, Any], name: str, changes: Mapping[str, Any]) -> None:
    """A control that is set again in mid-conversation. The latest value wins, and a null changes nothing."""
    given = {key: value for key, value in changes.items() if value is not None}
    cast(Json, request)[name] = (request.get(name) or {}) | given


def chat_limit(request: chat.Request) -> int | None:
    older = request.pop("max_tokens", None)
    return request.pop("max_completion_tokens", None) or older


def ask_chat_for_usage(body: Json) -> None:
    if body.get("stream"):
        body["stream_options"] = {"include_usage": True}


def limit_responses(body: Json, limit: int | None, exchange: ExchangeState) -> None:
    if limit is not None:
        body["max_output_tokens"] = max(limit, 16)
        if limit < 16:
            exchange.losses.add("max_tokens", "the limit was raised to 16, the least that Responses takes")


def openai_to_anthropic(request: Mapping[str, Any], body: Json, limit: int | None, exchange: ExchangeState) -> None:
    body["max_tokens"] = exchange.target.default_max_tokens if limit is None else limit
    carry(request, body, *SAMPLING)
    if body.get("temperature", 0) > 1:
        body["temperature"] = 1
        exchange.losses.add("temperature", "it was lowered to 1, the most that Anthropic takes")
    left = cast(Json, request)
    if exchange.target.prompt_caching:
        left.pop("prompt_cache_key", None)  # Breakpoints do its work.
    if user := left.pop("safety_identifier", None) or left.pop("user", None):
        body["metadata"] = {"user_id": user}


def format_for_anthropic(body: Json, kind: str, spec: Mapping[str, Any], path: str, exchange: ExchangeState) -> None:
    if kind == "json_schema" and (schema := spec.get("schema")):
        described = {"description": spec["description"]} if spec.get("description") else {}
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": described | schema}
    elif kind != "text":
        body.setdefault("system", []).append({"type": "text", "text": ONLY_JSON})
        exchange.losses.add(path, "Anthropic has no JSON mode without a schema, so the system prompt asks for JSON")


def schema_for_openai(
    request: anthropic.Request, config: anthropic.OutputConfig, exchange: ExchangeState
) -> Json | None:
    older = request.pop("output_format", None)
    if not (wanted := config.get("format") or older):
        return None
    strict = schemas.keeps_strict(wanted["schema"], "output_config.format", exchange)
    return {"name": "output", "schema": wanted["schema"], "strict": strict}


def schema_fields(spec: Mapping[str, Any]) -> Json:
    fields = {name: spec[name] for name in ("name", "description", "schema", "strict") if spec.get(name) is not None}
    return {"name": "output", "schema": {"type": "object"}} | fields
