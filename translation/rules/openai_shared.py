"""What OpenAI's two protocols do alike: errors, model lists and hints."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from crosswire.protocol import Json
from crosswire.protocol.openai_shared import Error, Hints, JsonSchema
from crosswire.translation.failure import Failure
from crosswire.translation.rules.controls import OutputFormat

if TYPE_CHECKING:
    from crosswire.translation.wire import ModelInfo

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_TEXT_HINTS: tuple[Literal["user", "safety_identifier", "service_tier", "prompt_cache_retention"], ...] = (
    "user",
    "safety_identifier",
    "service_tier",
    "prompt_cache_retention",
)
_OBJECT_HINTS: tuple[Literal["moderation", "prompt_cache_options"], ...] = ("moderation", "prompt_cache_options")


def openai_error(failure: Failure) -> Json:
    original = failure.original or {}
    error: Error = {
        "message": failure.message,
        "type": _error_type(failure, original),
        "param": failure.param,
        "code": failure.code,
    }
    if failure.status == 429 and not failure.code:
        error["code"] = "rate_limit_exceeded"
    return {"error": original | error}


def _error_type(failure: Failure, original: Json) -> str:
    if isinstance(original.get("type"), str):
        return str(original["type"])
    if failure.status >= 500:
        return "server_error"
    return _ERROR_TYPES.get(failure.status, "invalid_request_error")


def write_model(model: "ModelInfo") -> Json:
    return {
        "id": model.name,
        "object": "model",
        "created": 0,
        "owned_by": model.provider,
        "context_window": model.context_window,
        "max_output_tokens": model.max_output_tokens,
    }


def write_model_list(models: Sequence["ModelInfo"]) -> Json:
    return {"object": "list", "data": [write_model(model) for model in models]}


def carry_hints(request: Hints, body: Hints) -> None:
    for name in _TEXT_HINTS:
        text = request.pop(name, None)
        if text is not None:
            body[name] = text
    for object_name in _OBJECT_HINTS:
        value = request.pop(object_name, None)
        if value is not None:
            body[object_name] = value


def take_user(request: Hints) -> str | None:
    return request.pop("safety_identifier", None) or request.pop("user", None)


def read_format(path: str, kind: Literal["text", "json_object", "json_schema"], spec: JsonSchema) -> OutputFormat:
    return OutputFormat(path, kind, spec.get("name"), spec.get("description"), spec.get("schema"), spec.get("strict"))


def write_schema(wanted: OutputFormat) -> JsonSchema:
    spec: JsonSchema = {"name": wanted.name or "output", "schema": wanted.schema}
    if wanted.schema is None:
        spec["schema"] = {"type": "object"}
    if wanted.description is not None:
        spec["description"] = wanted.description
    if wanted.strict is not None:
        spec["strict"] = wanted.strict
    return spec
