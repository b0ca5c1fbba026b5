"""Rewrites what draft 2020-12 of JSON Schema forbids. MCP servers write it, and one such tool fails every request."""

import re
from typing import Any

from crosswire.protocol import Json

_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_OLD_DRAFT = re.compile(r"draft-0[34]")
_INTO_A_TUPLE = re.compile(r"/items/(\d+)(?=/|$)")


def modernised(node: Json) -> Json:
    """Return a node that means the same. Its children are left to the caller."""
    node = dict(node)
    _mend_bounds(node)
    _mend_required(node)
    _mend_tuple(node)
    if node.get("type") == "any":
        del node["type"]
    if "properties" in node and node["properties"] in (None, []):  # PHP writes an empty object as a list.
        node["properties"] = {}
    if _OLD_DRAFT.search(str(node.get("$schema", ""))):
        del node["$schema"]
    return node


def _mend_bounds(node: Json) -> None:
    """In draft 4, a flag beside the bound made it exclusive."""
    for exclusive, inclusive in _BOUNDS.items():
        if not isinstance(node.get(exclusive), bool):
            continue
        is_exclusive = node.pop(exclusive)
        if is_exclusive and inclusive in node:
            node[exclusive] = node.pop(inclusive)


def _mend_required(node: Json) -> None:
    """In draft 3, each property said whether it was required."""
    if not isinstance(node.get("required"), list):
        node.pop("required", None)
    properties = node.get("properties")
    if not isinstance(properties, dict):
        return
    listed = node.get("required", [])
    flagged = [name for name, each in properties.items() if _says_required(each)]
    if flagged:
        names = [name for name in listed if isinstance(name, str)]
        node["required"] = list(dict.fromkeys(names + flagged))


def _says_required(schema: Any) -> bool:
    return isinstance(schema, dict) and schema.get("required") is True


def _mend_tuple(node: Json) -> None:
    if isinstance(node.get("$ref"), str) and node["$ref"].startswith("#"):
        node["$ref"] = _INTO_A_TUPLE.sub(r"/prefixItems/\1", node["$ref"])
    if not isinstance(node.get("items"), list):
        return
    leading = node.pop("items")
    if leading:
        node["prefixItems"] = leading
    if "additionalItems" in node:
        node["items"] = node.pop("additionalItems")
