"""What Google would refuse in the body of a generateContent request, were it for Gemini 3."""

import json
import re
from collections import Counter
from itertools import groupby

from google.genai import types
from pydantic import ValidationError

from tests.support import gemini_transcript

_REQUEST_FIELDS = {
    *("model", "contents", "systemInstruction", "tools", "toolConfig", "generationConfig", "safetySettings"),
    *("cachedContent", "labels", "serviceTier", "store", "modelArmorConfig"),
}
_NOT_IN_OPENAPI = ("additionalProperties", "$schema")


def broken_rules(request, issued=None):
    body = gemini_transcript.respelled(request)
    broken = [f'Unknown name "{name}": Cannot find field.' for name in body if name not in _REQUEST_FIELDS]
    broken += _shapes(body)
    if broken:
        return broken
    return [*_controls(body), *_functions(body), *_turns(body.get("contents", ())), *_signatures(body, issued)]


def _shapes(body):
    checks = [
        *((types.Content, content) for content in body.get("contents", ())),
        *((types.Tool, tool) for tool in body.get("tools", ())),
        (types.Content, body.get("systemInstruction", {})),
        (types.ToolConfig, body.get("toolConfig", {})),
        (types.GenerationConfig, body.get("generationConfig", {})),
    ]
    for shape, value in checks:
        try:
            shape.model_validate_json(json.dumps(value))  # From JSON, so that bytes must be base64.
        except ValidationError as error:
            yield from (f"Invalid value at {shape.__name__} {each['loc']}: {each['msg']}" for each in error.errors())


def _controls(body):
    config = body.get("generationConfig", {})
    thinking = config.get("thinkingConfig", {})
    if "thinkingBudget" in thinking and "thinkingLevel" in thinking:
        yield "thinkingConfig: only one of the budget and the level may be set"
    if len(config.get("stopSequences", ())) > 5:
        yield "stopSequences: at most 5"


def _functions(body):
    declared = gemini_transcript.declarations(body)
    for function in declared:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}", function.get("name", "")):
            yield f"Invalid function name {function.get('name')!r}"
        if "parameters" in function and "parametersJsonSchema" in function:
            yield "parameters and parametersJsonSchema exclude each other"
        yield from (
            f'parameters: Unknown name "{key}"' for key in _NOT_IN_OPENAPI if key in function.get("parameters", ())
        )
    counts = Counter(function.get("name") for function in declared)
    yield from (f"Duplicate function declaration found: {name}" for name, count in counts.items() if count > 1)


def _turns(contents):
    if not contents:
        yield "contents is not specified"
    for content in contents:
        if content.get("role", "user") not in ("user", "model"):
            yield "Please use a valid role: user, model."
        if not content.get("parts"):
            yield "contents.parts must not be empty"
    unanswered = Counter()
    unsigned_steps = 0  # Since the user last spoke.
    for place, (role, run) in enumerate(groupby(contents, lambda content: content.get("role", "user"))):
        parts = [part for content in run for part in content.get("parts", ())]
        calls = [part for part in parts if "functionCall" in part]
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        if Counter(response.get("name") for response in responses) != unanswered:
            yield f"turn {place}: the function responses must match the calls of the turn before"
        if any('"$ref":' in json.dumps(response.get("response")) for response in responses):
            yield f"turn {place}: a function response refers to a part that it does not have"
        if calls and place == 0:
            yield "A function call turn must come after a user turn or a function response turn."
        if role == "user" and not responses:
            unsigned_steps = 0
        if calls and not calls[0].get("thoughtSignature"):
            unsigned_steps += 1
        unanswered = Counter(call["functionCall"].get("name") for call in calls)
    if unanswered:
        yield "The last function calls have no responses."
    if unsigned_steps:
        yield "Function call is missing a thought_signature in functionCall parts."


def _signatures(body, issued):
    for signature in gemini_transcript.signatures(body):
        if issued is not None and signature not in issued:
            yield "Corrupted thought signature."
