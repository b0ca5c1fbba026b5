"""Converts a value to the type that its schema asks for, where that loses nothing."""

from decimal import Decimal
from typing import Any

from crosswire.protocol import Json
from crosswire.translation.repair import loose_json
from crosswire.translation.repair.cursor import Unfinished, Unreadable
from crosswire.translation.repair.loose_json import Number

ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")  # Where the envelope of a call has them.

_SCALARS = frozenset(("string", "integer", "number", "boolean", "null"))
_TYPES = _SCALARS | {"object", "array"}
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", dict: "object", list: "array"}
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_LONGEST_NUMBER = 40
_MAX_DEPTH = 100


class Schema:
    """What a JSON Schema says of types. Whatever is not understood here allows any value."""

    def __init__(self, schema: object, root: object = None) -> None:
        self._root = root or schema
        self._branches = _branches(schema, self._root)
        self._types = frozenset[str]().union(*map(_types_of, self._branches))
        self._inner: dict[str | None, Schema] = {}  # By a member's name. None is for an array's items.

    @property
    def required(self) -> list[str]:
        names = self._only("object").get("required")
        if not isinstance(names, list):
            return []
        return [name for name in names if isinstance(name, str)]

    @property
    def properties(self) -> Json:
        properties = self._only("object").get("properties")
        if not isinstance(properties, dict):
            return {}
        return properties

    @property
    def is_scalar(self) -> bool:
        return self._types <= _SCALARS

    def member(self, name: str) -> "Schema":
        if name not in self._inner:
            holder = self._only("object")
            schema = self.properties.get(name)
            if schema is None and "patternProperties" not in holder:
                schema = holder.get("additionalProperties")
            self._inner[name] = Schema(schema, self._root)
        return self._inner[name]

    def fitted(self, value: Any, depth: int = 0) -> Any:
        """Return a copy of the value, with each part of the wrong type converted where that is possible."""
        if self._types == _TYPES and not isinstance(value, (dict, list)):
            return value
        if depth > _MAX_DEPTH:
            return value
        if not self._allows(value):
            allowed = [converted for converted in _conversions(value) if self._allows(converted)]
            if not allowed:
                return value
            value = allowed[0]
        if isinstance(value, dict):
            return {name: self.member(name).fitted(inner, depth + 1) for name, inner in value.items()}
        if isinstance(value, list):
            items = self._items()
            return [items.fitted(item, depth + 1) for item in value]
        return value

    def unwrapped(self, arguments: Json) -> Json:
        """Models copy the envelope of a call into its arguments: `{"name": ..., "arguments": {...}}`."""
        keys = arguments.keys() - {"name"}
        if len(keys) != 1 or not self.required or not self.properties.keys().isdisjoint(arguments):
            return arguments
        key = keys.pop()
        inner = Schema({"type": "object"}).fitted(arguments[key])
        if key in ARGUMENT_KEYS and isinstance(inner, dict) and inner.keys() >= set(self.required):
            return inner
        return arguments

    def _items(self) -> "Schema":
        if None not in self._inner:
            holder = self._only("array")
            schema = None
            if "prefixItems" not in holder:
                schema = holder.get("items")
            self._inner[None] = Schema(schema, self._root)
        return self._inner[None]

    def _only(self, kind: str) -> Json:
        """The branch for values of that type, if there is just one."""
        matching = [branch for branch in self._branches if kind in _types_of(branch)]
        if len(matching) == 1:
            return matching[0]
        return {}

    def _allows(self, value: Any) -> bool:
        kind = _type_of(value)
        return kind in self._types or (kind == "integer" and "number" in self._types)


def _branches(schema: object, root: object) -> list[Json]:
    """The alternatives that a schema allows, with references followed."""
    branches: list[Json] = []
    waiting = [schema]
    seen = set()
    while waiting:
        node = waiting.pop()
        if not isinstance(node, dict):
            branches.append({})
        elif id(node) not in seen:
            seen.add(id(node))
            alternatives = _alternatives(node, root)
            waiting += alternatives
            if not alternatives:
                branches.append(node)
            elif node.get("nullable"):
                branches.append({"type": "null"})
    return branches or [{}]


def _alternatives(node: Json, root: Any) -> list[object]:
    if "type" in node:
        return []
    reference = node.get("$ref")
    if isinstance(reference, str) and reference.partition("/")[0] == "#":
        for step in reference.split("/")[1:]:
            if not isinstance(root, dict):
                break
            root = root.get(step)
        return [root]
    for keyword in ("anyOf", "oneOf"):
        if isinstance(node.get(keyword), list):
            return list(node[keyword])
    if isinstance(node.get("allOf"), list):
        return list(node["allOf"][:1])  # A value must fit them all, so the first is a safe guide.
    return []


def _types_of(branch: Json) -> frozenset[str]:
    named = branch.get("type")
    if isinstance(named, str):
        named = [named]
    elif isinstance(branch.get("enum"), list):
        named = [_type_of(value) for value in branch["enum"]]
    if not isinstance(named, list) or not named:
        return _TYPES
    types = frozenset(str(name).lower() for name in named)
    if not types <= _TYPES:
        return _TYPES
    if branch.get("nullable"):
        return types | {"null"}
    return types


def _type_of(value: Any) -> str:
    """`5000.0` is no integer here, since clients in typed languages reject it."""
    if not isinstance(value, Number):
        return _TYPE_NAMES.get(type(value), "null")
    if value.text.lstrip("-").isdigit():
        return "integer"
    return "number"


def _conversions(value: Any) -> list[Any]:
    """The same value in other types, the nearest first."""
    if isinstance(value, bool):
        return [loose_json.dumps(value)]
    if isinstance(value, (int, float)):
        value = Number(repr(value))
    if isinstance(value, Number):
        return [*_as_integer(value), value.text]
    if not isinstance(value, str):
        return []
    text = value.strip()
    if text.lower() in _WORDS:
        return [_WORDS[text.lower()]]
    if loose_json.NUMBER.fullmatch(text):
        return [Number(text), *_as_integer(Number(text))]
    if not text.startswith(("{", "[")):
        return []
    try:
        return [loose_json.loads(text)]
    except (Unfinished, Unreadable):
        return []


def _as_integer(number: Number) -> list[Number]:
    _, _, exponent = number.text.lower().partition("e")
    if len(number.text) > _LONGEST_NUMBER or len(exponent) > len("+99"):
        return []
    exact = Decimal(number.text)
    if not exact.is_finite() or exact != exact.to_integral_value():
        return []
    return [Number(str(int(exact)))]
