"""Cuts JSON Schemas down to the subset that a provider takes. A lost constraint moves into the description."""

import re
from functools import partial
from typing import Any, NamedTuple

from crosswire.addon.provider import strict_schemas
from crosswire.addon.provider.profile import Profile
from crosswire.addon.provider.schema_drafts import modernised
from crosswire.addon.provider.schema_tree import edited, moved_to_description, referenced, without_booleans
from crosswire.protocol import Json, jsonio
from crosswire.translation.editor import RequestEditor

_UNICODE_CLASS = re.compile(r"\\[pP]\{")
_REPEAT_BOUNDS = ("minLength", "maxLength", "minItems", "maxItems")
_GRAMMAR_REPEATS = 2000  # llama.cpp rejects a rule that repeats this often.
# Classes such as \d, look-arounds, inner anchors and long repeats. Builds differ in which of these they reject.
_BEYOND_A_GRAMMAR = re.compile(r"\\[dDwWsSbB/-]|\(\?|\$\||\|\^|\d{4},?\}")
_ANY_VALUE = {"type": ["string", "number", "boolean", "object", "array", "null"]}  # llama.cpp reads `{}` as an object.
_TYPING_KEYWORDS = {"type", "$ref", "anyOf", "oneOf", "allOf"}
_LOSS = "schema keywords that the provider rejects were rewritten, or moved into descriptions"
_STRICT_LOSS = "constraints beyond Anthropic's limits on strict tools are not enforced"


class _Limits(NamedTuple):
    """All that the edits of a schema depend on."""

    subset: str
    unicode_patterns: bool
    old_drafts: bool
    bare_arrays: bool
    boolean_schemas: bool


_NO_LIMITS = _Limits("any", unicode_patterns=True, old_drafts=True, bare_arrays=True, boolean_schemas=True)
# An agent sends the same tools on every turn, and hashing their text is many times quicker than walking them.
_known_to_fit: set[int] = set()
_MAX_KNOWN = 8192


def fit(editor: RequestEditor, profile: Profile, *, translated: bool) -> None:
    limits = _Limits(
        subset=profile.schema_subset,
        unicode_patterns=profile.unicode_patterns,
        old_drafts=profile.old_drafts,
        bare_arrays=profile.bare_arrays,
        boolean_schemas=profile.boolean_schemas,
    )
    if limits == _NO_LIMITS:
        return
    if translated:
        _fit_tools(editor, editor.tools, limits)  # A translated history declares none, so it need not be searched.
    else:
        _fit_tools(editor, editor.all_tools, limits)
    editor.edit_output_schema(partial(_fit_schema, limits), _LOSS)
    if profile.schema_subset == "anthropic" and translated:  # Anthropic's own clients know its limits.
        editor.edit_strict_tool_schemas(strict_schemas.StrictAllowance().admit, _STRICT_LOSS)
        editor.edit_output_schema(strict_schemas.compilable, _LOSS)


def _fit_tools(editor: RequestEditor, tools: object, limits: _Limits) -> None:
    if not tools:
        return
    digest = hash((limits, type(editor), jsonio.dumps(tools)))
    if digest in _known_to_fit:
        return
    before = editor.body
    editor.edit_tool_schemas(partial(_fit_schema, limits), _LOSS)
    if editor.body is before:
        _note_as_fitting(digest)


def _fit_schema(limits: _Limits, schema: Any) -> Any:
    digest = hash((limits, jsonio.dumps(schema)))
    if digest in _known_to_fit:
        return schema
    fitted = edited(schema, partial(_fit_node, limits))
    if limits.subset == "grammar":
        fitted = edited(fitted, partial(_without_broken_reference, fitted))
    if fitted == schema:
        _note_as_fitting(digest)
    return fitted


def _note_as_fitting(digest: int) -> None:
    if len(_known_to_fit) >= _MAX_KNOWN:
        _known_to_fit.clear()
    _known_to_fit.add(digest)


def _fit_node(limits: _Limits, node: Json) -> Json:
    if not limits.old_drafts:
        node = modernised(node)
    if not limits.unicode_patterns and "pattern" in node and _UNICODE_CLASS.search(str(node["pattern"])):
        node = moved_to_description(node, ["pattern"])
    if not limits.boolean_schemas:
        node = without_booleans(node, anything={})
    if not limits.bare_arrays and _is_bare_array(node):
        node = node | {"items": {}}
    if limits.subset in _SUBSETS:
        node = _SUBSETS[limits.subset](node)
    return node


def _is_bare_array(node: Json) -> bool:
    kinds = node.get("type")
    if not isinstance(kinds, list):
        kinds = [kinds]
    return "array" in kinds and node.get("items") is None


def _for_gemini(node: Json) -> Json:
    unsupported = [keyword for keyword in ("patternProperties", "propertyNames") if keyword in node]
    return moved_to_description(node, unsupported)


def _for_grammar(node: Json) -> Json:
    bounds = [keyword for keyword in _REPEAT_BOUNDS if isinstance(node.get(keyword), int)]
    unsupported = [keyword for keyword in bounds if node[keyword] >= _GRAMMAR_REPEATS]
    if "pattern" in node and not _makes_a_grammar(str(node["pattern"])):
        unsupported.append("pattern")
    return without_booleans(moved_to_description(node, unsupported), anything=_ANY_VALUE)


def _makes_a_grammar(pattern: str) -> bool:
    return pattern.startswith("^") and pattern.endswith("$") and not _BEYOND_A_GRAMMAR.search(pattern[1:-1])


def _without_broken_reference(root: Any, node: Json) -> Json:
    """llama.cpp follows no reference to the root, and would download one to another document."""
    if "$ref" not in node or (node["$ref"] != "#" and referenced(node, root) is not None):
        return node
    return moved_to_description(node, ["$ref"])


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
