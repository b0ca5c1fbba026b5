"""Gemini's two kinds of schema, as the JSON Schema that other providers take."""

from typing import Any

from crosswire.protocol import Json, jsonio

from .spelling import camel_case

_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties")
_NESTED_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
_LONGEST_NUMBER = 32
_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
_RENAMED = {"ref": "$ref", "defs": "$defs"}
_UPPER_CASE_TYPES = (b'"OBJECT"', b'"ARRAY"', b'"STRING"', b'"INTEGER"', b'"NUMBER"', b'"BOOLEAN"')


def read(json_schema: Json | None, openapi_schema: Json | None) -> Json | None:
    """A request may give a schema in either of two fields."""
    schema = json_schema or openapi_schema
    if not schema:
        return None
    if json_schema and not _has_upper_case_types(json_schema):  # Gemini CLI writes those even here.
        return json_schema
    converted: Json = _converted(schema)
    return converted


def _has_upper_case_types(schema: Json) -> bool:
    text = jsonio.dumps(schema)  # Many times quicker than walking.
    return any(name in text for name in _UPPER_CASE_TYPES)


def _converted(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_converted(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    node: Json = {}
    for name, value in schema.items():
        if value is not None or name in ("default", "const"):
            keyword = _RENAMED.get(name) or camel_case(name)
            node[keyword] = _converted_value(keyword, value)
    if node.get("type") == "type_unspecified":
        del node["type"]
    if "example" in node:
        node["examples"] = [node.pop("example")]
    _order_properties(node)
    _convert_enum(node)
    if node.pop("nullable", False):
        return _or_null(node)
    return node


def _converted_value(keyword: str, value: Any) -> Any:
    if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
        return {name: _converted(each) for name, each in value.items()}
    if keyword in _NESTED_SCHEMAS:
        return _converted(value)
    if keyword == "type" and isinstance(value, list):
        return [_converted_value(keyword, each) for each in value]
    if not isinstance(value, str):
        return value
    if keyword == "type":
        return value.lower()
    if keyword == "$ref":
        return value.replace("#/defs/", "#/$defs/", 1)
    if keyword in _COUNTS:
        return _number_in(value)  # Protobuf writes a 64-bit integer as text.
    return value


def _number_in(text: Any) -> Any:
    if len(str(text)) > _LONGEST_NUMBER:
        return text
    try:
        return jsonio.loads(str(text))
    except ValueError:
        return text


def _order_properties(node: Json) -> None:
    """Other models write the properties in the order in which they are declared."""
    order = node.pop("propertyOrdering", None)
    properties = node.get("properties")
    if isinstance(order, list) and isinstance(properties, dict):
        node["properties"] = {name: properties[name] for name in map(str, order) if name in properties} | properties


def _convert_enum(node: Json) -> None:
    """Gemini's enums list even numbers as text."""
    if node.get("format") == "enum":
        del node["format"]
    if node.get("type") in ("integer", "number") and isinstance(node.get("enum"), list):
        node["enum"] = [_number_in(value) for value in node["enum"]]


def _or_null(node: Json) -> Json:
    if isinstance(node.get("enum"), list):
        node["enum"] = [*node["enum"], None]
    if isinstance(node.get("type"), str):
        node["type"] = [node["type"], "null"]
    elif isinstance(node.get("anyOf"), list):
        node["anyOf"] = [*node["anyOf"], {"type": "null"}]
    elif "$ref" in node:
        node["anyOf"] = [{"$ref": node.pop("$ref")}, {"type": "null"}]
    return node


def is_closed(schema: Any) -> bool:
    """Whether each object forbids other properties. Other vendors enforce no schema that allows them."""
    if isinstance(schema, list):
        return all(map(is_closed, schema))
    if not isinstance(schema, dict):
        return True
    is_object = "properties" in schema or "object" in str(schema.get("type"))
    if is_object and schema.get("additionalProperties") is not False:
        return False
    inner = [schema.get(keyword) for keyword in _NESTED_SCHEMAS]
    for keyword in _NAMED_SCHEMAS:
        if isinstance(schema.get(keyword), dict):
            inner += schema[keyword].values()
    return is_closed(inner)
