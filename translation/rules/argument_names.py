"""Arguments with names such as `$skip`. Some providers reject every request that has such a tool.

The provider is given a plain name for each, and the client gets its own name back in the call.
"""

import re

from crosswire.protocol import Json
from crosswire.translation.rules import ids

_PLAIN = re.compile(r"[a-zA-Z0-9_.-]{1,64}").fullmatch
_NOT_PLAIN = re.compile(r"[^a-zA-Z0-9_.-]")
_LONGEST = 64


def odd_names(schema: object) -> list[str]:
    if not isinstance(schema, dict) or not isinstance(schema.get("properties"), dict):
        return []
    return [name for name in schema["properties"] if not _PLAIN(name)]


def plain_names(schema: Json) -> dict[str, str]:
    """The provider's name for each argument that needs another."""
    names: dict[str, str] = {}
    taken = set(schema["properties"])
    for name in odd_names(schema):
        plain = _NOT_PLAIN.sub("_", name)
        if not _PLAIN(plain) or plain in taken:
            suffix = f"_{ids.digest(name, 8)}"
            plain = plain[: _LONGEST - len(suffix)] + suffix
        taken.add(plain)
        names[name] = plain
    return names


def in_schema(schema: Json, names: dict[str, str]) -> Json:
    renamed = schema | {"properties": in_arguments(schema["properties"], names)}
    if isinstance(schema.get("required"), list):
        renamed["required"] = [names.get(str(name), name) for name in schema["required"]]
    return renamed


def in_arguments(arguments: Json, names: dict[str, str]) -> Json:
    return {names.get(name, name): value for name, value in arguments.items()}


def restored(arguments: Json, names: dict[str, str]) -> Json:
    return in_arguments(arguments, {plain: own for own, plain in names.items()})
