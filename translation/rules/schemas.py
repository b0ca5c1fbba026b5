"""What every vendor demands of a tool's JSON Schema. One vendor's own limits are in its profile."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from crosswire.protocol import Json
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.losses import Losses

_UNIONS = ("allOf", "anyOf", "oneOf")
_NOT_AT_ROOT = frozenset((*_UNIONS, "$ref"))

type _Schema = Mapping[str, Any]


def with_object_root(schema: Json | None, path: str, losses: Losses) -> Json:
    """A union or a reference at the root is refused, so it is merged into one object."""
    schema = schema or {}
    if schema.get("type") == "object" and "properties" in schema and _NOT_AT_ROOT.isdisjoint(schema):
        return schema
    own = _resolved(schema, schema)
    properties = dict(_properties(own))
    required = _required(own)
    for union in _UNIONS:
        if not isinstance(own.get(union), list):
            continue
        branches = [_resolved(branch, schema) for branch in own[union] if isinstance(branch, dict)]
        properties |= {
            name: each for name, each in _merged_properties(branches, union).items() if name not in properties
        }
        required += _required_by(branches, union)
        losses.add(path, f"the {union} at the schema's root was merged into one object")
    root = {key: value for key, value in own.items() if key not in _NOT_AT_ROOT}
    root |= {"type": "object", "properties": properties}
    if required:
        root["required"] = list(dict.fromkeys(required))
    return root


def _distinct(branches: list[_Schema], keyword: str) -> list[_Schema]:
    """Many branches may refer to one large definition, which is then read only once."""
    return list({id(branch.get(keyword)): branch for branch in branches}.values())


def _merged_properties(branches: list[_Schema], union: str) -> Json:
    variants: dict[str, dict[str, Any]] = {}
    for branch in _distinct(branches, "properties"):
        for name, schema in _properties(branch).items():
            variants.setdefault(name, {})[repr(schema)] = schema
    merged: Json = {}
    for name, by_text in variants.items():
        schemas = list(by_text.values())
        if len(schemas) == 1:
            merged[name] = schemas[0]
        elif union == "allOf":
            merged[name] = {"allOf": schemas}
        else:
            merged[name] = {"anyOf": schemas}
    return merged


def _required_by(branches: list[_Schema], union: str) -> list[str]:
    demands = [set(_required(branch)) for branch in _distinct(branches, "required")] or [set()]
    if union == "allOf":
        return sorted(set.union(*demands))
    return sorted(set.intersection(*demands))


def keeps_strict(schema: Json, path: str, exchange: ExchangeState) -> bool:
    """A strict schema may have optional properties in some protocols. OpenAI refuses those."""
    may_be_refused = exchange.client.strict_allows_optional and not exchange.provider.strict_allows_optional
    if may_be_refused and _has_optional_property(schema):
        reason = "OpenAI cannot enforce a schema with optional properties, so it is sent as not strict"
        exchange.losses.add(path, reason)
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


def _resolved(schema: Json, root: Json) -> _Schema:
    reference = schema.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return schema
    found: Any = root
    for step in reference[2:].split("/"):
        if not isinstance(found, dict):
            return schema
        found = found.get(step)
    if not isinstance(found, dict):
        return schema
    return ChainMap(schema, found)


def _properties(schema: _Schema) -> Json:
    found = schema.get("properties")
    if isinstance(found, dict):
        return found
    return {}


def _required(schema: _Schema) -> list[str]:
    found = schema.get("required")
    if isinstance(found, list):
        return [name for name in found if isinstance(name, str)]
    return []
