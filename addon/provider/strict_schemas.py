"""Anthropic compiles strict schemas, within limits that OpenAI does not have."""

from dataclasses import dataclass

from crosswire.addon.provider import schema_tree
from crosswire.protocol import Json

_UNSUPPORTED_KEYWORDS = {
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
    "minLength", "maxLength", "maxItems", "uniqueItems", "minProperties", "maxProperties",
}  # fmt: skip
_SUPPORTED_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


@dataclass(slots=True)
class StrictAllowance:
    """What one request may still have in its strict tools. Earlier tools use it up first."""

    tools: int = 20
    optional_parameters: int = 24
    union_parameters: int = 16

    def admit(self, schema: Json) -> Json | None:
        """Return the schema as it can be compiled, or None if the tool cannot be strict."""
        if not self.tools:
            return None
        optional, unions = _count_parameters(schema)
        if optional > self.optional_parameters or unions > self.union_parameters or schema_tree.is_recursive(schema):
            return None
        self.tools -= 1
        self.optional_parameters -= optional
        self.union_parameters -= unions
        return compilable(schema)


def compilable(schema: Json) -> Json:
    fitted: Json = schema_tree.edited(schema, _compilable_node)
    return fitted


def _compilable_node(node: Json) -> Json:
    unsupported = [keyword for keyword, value in node.items() if not _is_supported(keyword, value)]
    node = dict(schema_tree.moved_to_description(node, unsupported))
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if "properties" in node or node.get("type") == "object":
        node["additionalProperties"] = False
    return node


def _is_supported(keyword: str, value: object) -> bool:
    if keyword == "minItems":
        return value in (0, 1)
    if keyword == "format":
        return value in _SUPPORTED_FORMATS
    return keyword not in _UNSUPPORTED_KEYWORDS


def _count_parameters(schema: Json) -> tuple[int, int]:
    """Return how many parameters are optional, and how many are unions, at any depth."""
    optional = 0
    unions = 0
    for node in schema_tree.nodes(schema):
        properties = node.get("properties")
        if isinstance(properties, dict):
            optional += len(properties.keys() - _required(node))
            unions += sum(_is_union(each) for each in properties.values())
    return optional, unions


def _required(node: Json) -> set[str]:
    names = node.get("required")
    if not isinstance(names, list):
        return set()
    return {name for name in names if isinstance(name, str)}


def _is_union(node: object) -> bool:
    if not isinstance(node, dict):
        return False
    return any(isinstance(node.get(keyword), list) for keyword in ("type", "anyOf", "oneOf"))
