"""What a response repeats of its request, with the defaults filled in. The request may be unchecked."""

from typing import Any

from crosswire.protocol import Json
from crosswire.protocol.openai_responses_written import Echo

_FUNCTION_DEFAULTS: Json = {"description": None, "parameters": None, "strict": False}


def write(request: Json) -> Echo:
    given = {name: value for name, value in request.items() if value is not None}
    return {
        "previous_response_id": given.get("previous_response_id"),
        "instructions": given.get("instructions"),
        "tools": [_with_defaults(tool, "function", _FUNCTION_DEFAULTS) for tool in given.get("tools", ())],
        "tool_choice": _with_defaults(given.get("tool_choice", "auto"), "allowed_tools", {"mode": "auto"}),
        "parallel_tool_calls": given.get("parallel_tool_calls", True),
        "max_output_tokens": given.get("max_output_tokens"),
        "max_tool_calls": given.get("max_tool_calls"),
        "temperature": given.get("temperature", 1),
        "top_p": given.get("top_p", 1),
        "presence_penalty": given.get("presence_penalty", 0),
        "frequency_penalty": given.get("frequency_penalty", 0),
        "top_logprobs": given.get("top_logprobs", 0),
        "reasoning": _reasoning(given.get("reasoning")),
        "text": _text(given.get("text")),
        "truncation": given.get("truncation", "disabled"),
        "store": given.get("store", True),
        "background": False,  # A response that is written here is never left running.
        "service_tier": given.get("service_tier", "default"),
        "safety_identifier": given.get("safety_identifier"),
        "prompt_cache_key": given.get("prompt_cache_key"),
        "metadata": given.get("metadata", {}),
    }


def _with_defaults(value: Any, kind: str, defaults: Json) -> Any:
    """Fills in an object of the given `type`, and leaves anything else alone."""
    if not isinstance(value, dict) or value.get("type") != kind:
        return value
    return value | {name: default for name, default in defaults.items() if value.get(name) is None}


def _reasoning(given: object) -> Json | None:
    if not isinstance(given, dict):
        return None
    return {"effort": None, "summary": None, **given}


def _text(given: object) -> Json:
    text: Json = {}
    if isinstance(given, dict):
        text = {name: value for name, value in given.items() if value is not None}
    output_format = text.get("format", {"type": "text"})
    text["format"] = _with_defaults(output_format, "json_schema", {"description": None, "strict": False})
    return text
