"""What every vendor demands of a tool's JSON Schema. One vendor's own limits are in its profile."""

from typing import Any

from crosswire.protocol import ANTHROPIC, Json
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.losses import Losses

_UNIONS = ("allOf", "anyOf", "oneOf")
_NOT_AT_ROOT = frozenset((*_UNIONS, "$ref"))


def with_object_root(schema: Json | None, path: str, losses: Losses) -> Json:
    schema = schema or {}
    if schema.get("type") == "object" and "properties" in schema and _NOT_AT_ROOT.isdisjoint(schema):
        return schema
    own = _resolved(schema, schema)
    root = {key: value for key, value in own.items() if key not in _NOT_AT_ROOT}
    properties, required = dict(_properties(own)), _required(own)
    for union in _UNIONS:
        if not isinstance(own.get(union), list):
            continue
        branches = [_resolved(branch, schema) for branch in own[union] if isinstance(branch, dict)]
        variants: dict[str, dict[str, Any]] = {}
        for branch in branches:
            for name, field in _properties(branch).items():
                variants.setdefault(name, {})[repr(field)] = field
        for name, fields in variants.items():
            first, *others = fields.values()
            properties.setdefault(
                name, {"allOf" if union == "allOf" else "anyOf": [first, *others]} if others else first
            )
        demands = [set(_required(branch)) for branch in branches] or [set()]
        required += sorted(set.union(*demands) if union == "allOf" else set.intersection(*demands))
        losses.add(path, f"the {union} at the schema's root was merged into one object")
    root |= {"type": "object", "properties": properties}
    return root | {"required": list(dict.fromkeys(required))} if required else root


def keeps_strict(schema: Json, path: str, exchange: ExchangeState) -> bool:
    """Anthropic's strict schemas may have optional properties. OpenAI refuses those."""
    if exchange.provider != ANTHROPIC and _has_optional_property(schema):
        exchange.losses.add(
            path, "OpenAI cannot enforce a schema with optional properties, so it is sent as not strict"
        )
        return False
    return True


def _has_optional_property(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_has_optional_property, schema))
    if not isinstance(schema, dict):
        return False
    fields = _properties(schema)
    inner = [*fields.values(), *(value for key, value in schema.items() if key != "properties")]
    return bool(fields.keys() - _required(schema)) or _has_optional_property(inner)


def _resolved(schema: Json, root: Json) -> Json:
    reference = schema.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return schema
    found: Any = root
    for step in reference[2:].split("/"):
        found = found.get(step) if isinstance(found, dict) else None
    return found | schema if isinstance(found, dict) else schema


def _properties(schema: Json) -> Json:
    return found if isinstance(found := schema.get("properties"), dict) else {}


def _required(schema: Json) -> list[str]:
    found = schema.get("required")
    return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []
