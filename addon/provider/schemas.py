"""Cuts JSON Schemas down to the subset that a provider takes. A lost constraint moves into the description."""

import re
from functools import partial
from typing import Any

from crosswire.addon.provider import strict_schemas
from crosswire.addon.provider.profile import Profile
from crosswire.addon.provider.schema_tree import edited, moved_to_description
from crosswire.protocol import Json, jsonio
from crosswire.translation.editor import RequestEditor

_UNICODE_CLASS = re.compile(r"\\[pP]\{")
_REPEAT_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_GRAMMAR_REPEATS = 2000  # llama.cpp rejects a rule that repeats this often.
_TYPING_KEYWORDS = {"type", "$ref", "anyOf", "oneOf", "allOf"}
_LOSS = "schema keywords that the provider rejects were moved into descriptions"
_STRICT_LOSS = "constraints beyond Anthropic's limits on strict tools are not enforced"


def fit(editor: RequestEditor, profile: Profile, *, translated: bool) -> None:
    fit_schema = partial(_fit_schema, profile)
    if _may_need_edits(editor.tools, profile):
        editor.edit_tool_schemas(fit_schema, _LOSS)
    editor.edit_output_schema(fit_schema, _LOSS)
    if profile.schema_subset == "anthropic" and translated:  # Anthropic's own clients know its limits.
        editor.edit_strict_tool_schemas(strict_schemas.StrictAllowance().admit, _STRICT_LOSS)
        editor.edit_output_schema(strict_schemas.compilable, _LOSS)


def _may_need_edits(value: object, profile: Profile) -> bool:
    if not value:
        return False
    if profile.schema_subset in _SUBSETS:
        return True
    if profile.unicode_patterns:
        return False
    text = jsonio.dumps(value)  # Many times quicker than walking.
    return rb"\p{" in text or rb"\P{" in text


def _fit_schema(profile: Profile, schema: Any) -> Any:
    if not _may_need_edits(schema, profile):
        return schema
    return edited(schema, partial(_fit_node, profile))


def _fit_node(profile: Profile, node: Json) -> Json:
    if not profile.unicode_patterns and "pattern" in node and _UNICODE_CLASS.search(str(node["pattern"])):
        node = moved_to_description(node, ["pattern"])
    if profile.schema_subset in _SUBSETS:
        node = _SUBSETS[profile.schema_subset](node)
    return node


def _for_gemini(node: Json) -> Json:
    unsupported = [keyword for keyword in ("patternProperties", "propertyNames") if keyword in node]
    return moved_to_description(node, unsupported)


def _for_grammar(node: Json) -> Json:
    bounds = [keyword for keyword in _REPEAT_BOUNDS if isinstance(node.get(keyword), int)]
    return moved_to_description(node, [keyword for keyword in bounds if node[keyword] >= _GRAMMAR_REPEATS])


def _for_moonshot(node: Json) -> Json:
    """A reference stands alone, and each property has a type."""
    if "$ref" in node:
        return {keyword: node[keyword] for keyword in ("$ref", "$defs") if keyword in node}
    if not isinstance(node.get("properties"), dict):
        return node
    return node | {"properties": {name: _with_type(each) for name, each in node["properties"].items()}}


def _with_type(node: Any) -> Any:
    if not isinstance(node, dict) or not _TYPING_KEYWORDS.isdisjoint(node):
        return node
    return node | {"type": _implied_type(node)}


def _implied_type(node: Json) -> str:
    if "properties" in node:
        return "object"
    if "items" in node:
        return "array"
    example = node.get("const")
    if isinstance(node.get("enum"), list) and node["enum"]:
        example = node["enum"][0]
    if isinstance(example, bool):
        return "boolean"
    if isinstance(example, int | float):
        return "number"
    return "string"


_SUBSETS = {"gemini": _for_gemini, "grammar": _for_grammar, "moonshot": _for_moonshot}
