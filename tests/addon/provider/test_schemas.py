"""One MCP tool's schema must not fail every request."""

import pytest

from tests.addon.provider.test_prepare import sent
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

STRING = {"type": "string"}
ANY_VALUE = {"type": ["string", "number", "boolean", "object", "array", "null"]}


def fitted(destination, given):
    schema = {"type": "object", "properties": {"a": given}}
    tool = {"input_schema": schema, "parameters": schema, "function": {"parameters": schema}}
    request, losses = sent(destination, {"tools": [tool]})
    (tool,) = request["tools"]
    by_protocol = {CHAT: tool["function"]["parameters"], RESPONSES: tool["parameters"], MESSAGES: tool["input_schema"]}
    result = by_protocol[destination.provider.protocol]
    assert bool(losses) == (result != schema)
    return result["properties"]["a"]


@pytest.mark.parametrize("preset", ["anthropic", "mistral", "xai"])
@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"maximum": 9, "exclusiveMaximum": False}, {"maximum": 9}),
        ({"properties": {"b": {"required": True}}}, {"properties": {"b": {}}, "required": ["b"]}),
        ({"properties": [], "required": None}, {"properties": {}}),
        ({"items": [STRING], "additionalItems": False}, {"prefixItems": [STRING], "items": False}),
        ({"$ref": "#/properties/b/items/0"}, {"$ref": "#/properties/b/prefixItems/0"}),
        ({"type": "any", "$schema": "http://json-schema.org/draft-04/schema#"}, {}),
    ],
)
def test_keywords_of_older_drafts_are_rewritten(route, preset, given, wanted):
    assert fitted(route(f"preset: {preset}"), given) == wanted


@pytest.mark.parametrize("preset", ["anthropic", "openai", "llamacpp"])
@pytest.mark.parametrize(
    "given",
    [
        {"exclusiveMinimum": 0, "additionalProperties": False, "default": {"required": True, "items": []}},
        {"properties": {"required": STRING, "items": STRING, "pattern": STRING}, "required": ["items"]},
        {"type": "string", "pattern": "^[a-z]{1,64}$"},
    ],
)
def test_a_good_schema_is_left_alone(route, preset, given):
    assert fitted(route(f"preset: {preset}"), given) == given


@pytest.mark.parametrize(("preset", "model"), [("openai", "m"), ("openrouter", "openai/gpt-5")])
@pytest.mark.parametrize("kind", ["array", ["array", "null"]])
def test_openai_gets_items_for_every_array(route, preset, model, kind):
    assert fitted(route("preset: groq"), {"type": kind}) == {"type": kind}  # It fits one, but not the other.
    assert fitted(route(f"preset: {preset}", model), {"type": kind}) == {"type": kind, "items": {}}


def test_tools_that_the_history_declares_are_fitted_too(route):
    found = {"type": "tool_search_output", "tools": [{"parameters": {"type": "array"}}]}
    request, _ = sent(route("preset: openai"), {"input": [found]})
    assert request["input"][0]["tools"] == [{"parameters": {"type": "array", "items": {}}}]


@pytest.mark.parametrize("preset", ["llamacpp", "ollama", "lmstudio"])
@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (True, ANY_VALUE),
        ({"items": True}, {"items": ANY_VALUE}),
        ({"anyOf": [False, STRING]}, {"anyOf": [{"not": {}}, STRING]}),
        ({"pattern": "a+"}, {"description": '(pattern: "a+")'}),
        ({"pattern": "^(?!a)b$"}, {"description": '(pattern: "^(?!a)b$")'}),
        ({"$ref": "#"}, {"description": '($ref: "#")'}),
        ({"$ref": "#/$defs/gone"}, {"description": '($ref: "#/$defs/gone")'}),
    ],
)
def test_a_local_server_gets_a_schema_that_makes_a_grammar(route, preset, given, wanted):
    assert fitted(route(f"preset: {preset}"), given) == wanted
