"""Cuts JSON Schemas down to the subset that a provider takes. A lost constraint moves into the description."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from crosswire.addon.provider.draft import Draft, dig, objects, with_value
from crosswire.addon.provider.profile import Profile
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, jsonio

_TOOL_SCHEMA = {CHAT: "function.parameters", RESPONSES: "parameters", ANTHROPIC: "input_schema"}
_OUTPUT_SCHEMA = {
    CHAT: "response_format.json_schema.schema",
    RESPONSES: "text.format.schema",
    ANTHROPIC: "output_config.format.schema",
}
# Where schemas nest. Nothing else is entered, so a property or an example that is named `pattern` is safe.
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DIRECT = (
    "items", "prefixItems", "additionalProperties", "propertyNames", "contains",
    "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
)  # fmt: skip
_UNICODE_CLASS = re.compile(r"\\[pP]\{")
_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_GRAMMAR_REPEATS = 2000  # llama.cpp refuses a rule that repeats this often.
_NOT_STRICT = {
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    "minLength", "maxLength", "maxItems", "uniqueItems", "minProperties", "maxProperties",
}  # fmt: skip
_STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_STRICT_BUDGET = (20, 24, 16)  # Anthropic's most for one request: tools, optional parameters, union parameters.
_LOSS = "schema keywords that the provider refuses were moved into descriptions"


def fit(draft: Draft) -> None:
    profile, path = draft.profile, _OUTPUT_SCHEMA[draft.protocol]
    if _needs_walk(draft.body.get("tools"), profile):
        draft.edit_each("tools", lambda tool: _fit_tool(tool, _TOOL_SCHEMA[draft.protocol], profile), _LOSS)
    if _needs_walk(schema := draft.get(path), profile):
        draft.set(path, _walk(schema, partial(_fit_node, profile)), _LOSS)
    if profile.schema_subset == "anthropic" and draft.protocol == ANTHROPIC and draft.translated:
        _fit_strict(draft)


def _fit_tool(tool: Json, path: str, profile: Profile) -> Json:
    if not _needs_walk(tool, profile):
        return tool
    if isinstance(tool.get("tools"), list):  # A namespace, or an input item that reveals tools.
        return tool | {"tools": [_fit_tool(inner, path, profile) for inner in objects(tool["tools"])]}
    schema = dig(tool, path)
    return with_value(tool, path, _walk(schema, partial(_fit_node, profile))) if schema else tool


def _fit_node(profile: Profile, node: Json) -> Json:
    if not profile.unicode_patterns and _UNICODE_CLASS.search(str(node.get("pattern", ""))):
        node = _described(node, ["pattern"])
    subset = _SUBSETS.get(profile.schema_subset)
    return subset(node) if subset else node


def _needs_walk(value: object, profile: Profile) -> bool:
    has_subset = profile.schema_subset in _SUBSETS
    return bool(value and (has_subset or (not profile.unicode_patterns and _has_unicode_class(value))))


def _has_unicode_class(value: object) -> bool:
    text = jsonio.dumps(value)  # Many times quicker than walking.
    return rb"\p{" in text or rb"\P{" in text


def _walk(schema: Any, edit: Callable[[Json], Json]) -> Any:
    if isinstance(schema, list):
        return [_walk(each, edit) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for name, value in schema.items():
        if name in _DIRECT:
            copy[name] = _walk(value, edit)
        elif name in _BY_NAME and isinstance(value, dict):
            copy[name] = {key: _walk(each, edit) for key, each in value.items()}
    return edit(copy)


def _described(node: Json, names: list[str]) -> Json:
    if not names:
        return node
    lost = ", ".join(f"{name}: {jsonio.dumps_text(node[name])}" for name in names)
    kept = {name: value for name, value in node.items() if name not in names}
    return kept | {"description": f"{node.get('description') or ''} ({lost})".lstrip()}


def _for_gemini(node: Json) -> Json:
    return _described(node, [name for name in ("patternProperties", "propertyNames") if name in node])


def _for_grammar(node: Json) -> Json:
    return _described(
        node, [name for name in _BOUNDS if isinstance(node.get(name), int) and node[name] >= _GRAMMAR_REPEATS]
    )


def _for_moonshot(node: Json) -> Json:
    """A reference stands alone, and each property has a type."""
    if "$ref" in node:
        return {name: node[name] for name in ("$ref", "$defs") if name in node}
    if not isinstance(node.get("properties"), dict):
        return node
    return node | {"properties": {name: _typed(each) for name, each in node["properties"].items()}}


def _typed(node: Any) -> Any:
    if not isinstance(node, dict) or node.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf"}:
        return node
    example = node["enum"][0] if isinstance(node.get("enum"), list) and node["enum"] else node.get("const", "")
    kind = {bool: "boolean", int: "number", float: "number"}.get(type(example), "string")
    return node | {"type": "object" if "properties" in node else "array" if "items" in node else kind}


_SUBSETS = {"gemini": _for_gemini, "grammar": _for_grammar, "moonshot": _for_moonshot}


def _for_strict(node: Json) -> Json:
    node = _described(
        node,
        [
            name
            for name, value in node.items()
            if name in _NOT_STRICT
            or (name == "minItems" and value not in (0, 1))
            or (name == "format" and value not in _STRICT_FORMATS)
        ],
    )
    node = {"anyOf" if name == "oneOf" else name: value for name, value in node.items()}
    return node | {"additionalProperties": False} if "properties" in node or node.get("type") == "object" else node


def _nodes(schema: object) -> list[Json]:
    found: list[Json] = []

    def note(node: Json) -> Json:
        found.append(node)
        return node

    _walk(schema, note)
    return found


def _is_recursive(root: Json) -> bool:
    def references(target: str) -> Iterator[str]:
        schema = root if target == "#" else dig(root, target.removeprefix("#/").replace("/", "."))
        return (node["$ref"] for node in _nodes(schema) if isinstance(node.get("$ref"), str))

    # What is left after peeling off every definition that leads nowhere is a cycle.
    leads = {target: set(references(target)) for target in {"#", *references("#")}}
    while ends := [target for target, onward in leads.items() if not onward & leads.keys()]:
        for target in ends:
            del leads[target]
    return bool(leads)


def _fit_strict(draft: Draft) -> None:
    """Anthropic compiles strict schemas, within limits that OpenAI does not have. Earlier tools get the budget."""
    left = _STRICT_BUDGET

    def fit_tool(tool: Json) -> Json:
        nonlocal left
        if not tool.get("strict") or not isinstance(schema := tool.get("input_schema"), dict):
            return tool
        fields = [
            (name not in (node["required"] if isinstance(node.get("required"), list) else ()), each)
            for node in _nodes(schema)
            if isinstance(node.get("properties"), dict)
            for name, each in node["properties"].items()
        ]
        unions = sum(any(isinstance(dig(each, key), list) for key in ("type", "anyOf", "oneOf")) for _, each in fields)
        after = (left[0] - 1, left[1] - sum(optional for optional, _ in fields), left[2] - unions)
        if min(after) < 0 or _is_recursive(schema):
            return with_value(tool, "strict", None)
        left = after
        return tool | {"input_schema": _walk(schema, _for_strict)}

    draft.edit_each("tools", fit_tool, "constraints beyond Anthropic's limits on strict tools are not enforced")
    path = _OUTPUT_SCHEMA[ANTHROPIC]
    draft.set(path, _walk(draft.get(path), _for_strict), _LOSS)
