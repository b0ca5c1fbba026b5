"""Ways through a JSON Schema. Each takes time in proportion to the schema's size."""

from collections.abc import Callable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from crosswire.protocol import Json, jsonio
from crosswire.translation.editable import objects

# Where schemas nest. Nothing else is entered, so a property or an example that is named `pattern` is safe.
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"}
_DIRECT = {
    "items", "prefixItems", "additionalProperties", "propertyNames", "contains",
    "anyOf", "oneOf", "allOf", "not", "if", "then", "else",
}  # fmt: skip


def edited(schema: Any, edit: Callable[[Json], Json]) -> Any:
    """Return a copy with each node edited.

    A node is edited before its children. Otherwise a description that quotes a child would quote the child's
    description too, and the escapes would double at each level.
    """
    if isinstance(schema, list):
        return [edited(each, edit) for each in schema]
    if not isinstance(schema, dict):
        return schema
    node = edit(schema)
    copy = dict(node)
    for keyword, value in node.items():
        if keyword in _DIRECT:
            copy[keyword] = edited(value, edit)
        elif keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: edited(each, edit) for name, each in value.items()}
    return copy


def moved_to_description(node: Json, keywords: Sequence[str]) -> Json:
    """Return the node without these constraints. The model can still read them, though nothing enforces them."""
    if not keywords:
        return node
    quoted = ", ".join(f"{keyword}: {jsonio.dumps_text(node[keyword])}" for keyword in keywords)
    copy = {keyword: value for keyword, value in node.items() if keyword not in keywords}
    copy["description"] = f"{node.get('description') or ''} ({quoted})".lstrip()
    return copy


def without_booleans(node: Json, *, anything: Json) -> Json:
    """Return the node with objects for the children that are `true` or `false`, but for `additionalProperties`."""

    def spelled_out(child: Any) -> Any:
        if child is True:
            return anything
        if child is False:
            return {"not": {}}
        return child

    copy = dict(node)
    for keyword, value in node.items():
        if keyword in _BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: spelled_out(each) for name, each in value.items()}
        elif keyword in _DIRECT and isinstance(value, list):
            copy[keyword] = [spelled_out(each) for each in value]
        elif keyword in _DIRECT and keyword != "additionalProperties":
            copy[keyword] = spelled_out(value)
    return copy


def nodes(root: Json) -> Iterator[Json]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += _children(node)


def is_recursive(root: Json) -> bool:
    successors: dict[int, list[int]] = {}  # By the nodes' identities.
    pending = [root]
    while pending:
        node = pending.pop()
        if id(node) in successors:
            continue
        following = _children(node) + objects([referenced(node, root)])
        successors[id(node)] = [id(each) for each in following]
        pending += following
    try:
        TopologicalSorter(successors).prepare()
    except CycleError:
        return True
    return False


def _children(node: Json) -> list[Json]:
    found: list[object] = []
    for keyword, value in node.items():
        if keyword in _DIRECT and isinstance(value, list):
            found += value
        elif keyword in _DIRECT:
            found.append(value)
        elif keyword in _BY_NAME and isinstance(value, dict):
            found += value.values()
    return objects(found)


def referenced(node: Json, root: Json) -> object:
    """Return what the node's `$ref` points to, if that is inside the schema."""
    reference = node.get("$ref")
    if not isinstance(reference, str):
        return None
    document, *steps = reference.split("/")
    if document != "#":
        return None
    target: object = root
    for step in steps:
        if isinstance(target, dict):
            target = target.get(step.replace("~1", "/").replace("~0", "~"))
        elif isinstance(target, list) and step.isdecimal() and len(step) < 10 and int(step) < len(target):
            target = target[int(step)]
        else:
            return None
    return target
