"""Reads YAML by a schema, and keeps the lines. The schema types each value, so `model: 3.10` stays "3.10".

Any line may hold a key, so no message here quotes a value.
"""

import difflib
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from crosswire.protocol import Json, WireError, jsonio

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"
_LARGEST_NUMBER = 1e9
_HINTS = {
    r"'\\t'": "indent with spaces, not tabs",
    "character '`'": "remove the ``` lines that came with the pasted text",
    "alias": 'put a value that starts with * in quotes, as in "*haiku*"',
    "escape": "write backslashes in 'single quotes'",
    "got '{'": 'inside { } or [ ], put "${VARIABLE}" in quotes',
    "mapping values|block end|could not find": "check the indentation, and that a space follows each colon",
}


class ConfigError(Exception):
    """One plain message that names the file and, where there is one, the line."""


class Section(dict[str, Any]):
    """A mapping that knows where it and its keys were written."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.places: dict[str, str] = {}

    def error(self, key: str, message: str) -> ConfigError:
        return ConfigError(f"{self.places.get(key, self.place)}: {message}")


def read_file(path: Path, schema: Json) -> Section:
    try:
        with path.open("rb") as file:
            root = YAML(typ="safe", pure=True).compose(file)
        if root is None or _is_null(root):  # As it is for a moment while an editor saves it.
            raise ConfigError(f"{path}, line 1: the file is empty; it needs `providers` and `routes`")
        return _read_section(root, schema, "the file")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except MarkedYAMLError as error:
        hint = next(
            (hint for sign, hint in _HINTS.items() if re.search(sign, f"{error.context} {error.problem}")), None
        )
        problem = hint or re.sub(r"""['"].{4,}""", "...", error.problem or "")
        raise ConfigError(f"{path}, line {error.problem_mark.line + 1}: invalid YAML: {problem}") from None
    except YAMLError:
        raise ConfigError(f"{path}: this is not plain text in UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path}: a value is nested too deeply, or contains itself") from None


def _folded(name: str) -> str:
    return re.sub(r"[\s._-]", "", name).lower()


def find_name(typed: str, names: Collection[str], kind: str, place: str) -> str:
    """The name that was meant, whatever its letter case and separators."""
    by_fold = {_folded(name): name for name in names}
    if found := typed if typed in names else by_fold.get(_folded(typed)):
        return found
    near = difflib.get_close_matches(_folded(typed), by_fold, 1, 0.7) or [f for f in by_fold if _folded(typed) in f]
    shown = f" `{typed}`" if re.fullmatch(r"[A-Za-z_ ]{1,24}\d?", typed) else ""  # Anything else may be a key.
    advice = f"did you mean `{by_fold[near[0]]}`?" if len(near) == 1 else f"use one of: {', '.join(names)}"
    raise ConfigError(f"{place}: unknown {kind}{shown}; {advice}")


def _place(node: Node) -> str:
    return f"{node.start_mark.name}, line {node.start_mark.line + 1}"


def _is_null(node: Node) -> bool:
    return str(node.tag).endswith(":null")


def _read(node: Node, schema: Json, name: str) -> Any:
    if "anyOf" in schema:
        several, one = schema["anyOf"]
        if several["type"] == "array":
            return [_read(item, one, name) for item in (node.value if isinstance(node, SequenceNode) else [node])]
        schema = several if isinstance(node, MappingNode) else one
    if not (kind := schema.get("type")):
        return _read_free(node, name)
    if kind == "object":
        return _read_section(node, schema, f"`{name}`")
    if not isinstance(node, ScalarNode) or _is_null(node) or not (text := node.value.strip()):
        raise ConfigError(f"{_place(node)}: `{name}` needs one value")
    if kind == "string":
        if not node.style and text[0] in _CURLY_QUOTES:
            raise ConfigError(f"{_place(node)}: `{name}` is in curly quotes; type straight ones")
        return find_name(text, schema["enum"], name, _place(node)) if "enum" in schema else text
    with suppress(KeyError, ValueError):
        if kind == "boolean":
            return (_BOOLEANS | {"on": True, "off": False})[text.lower()]
        number = int(text) if kind == "integer" else float(text)
        if schema["exclusiveMinimum"] < number < _LARGEST_NUMBER:
            return number
    wanted = "true or false" if kind == "boolean" else f"a positive {kind}, in digits alone, below a billion"
    raise ConfigError(f"{_place(node)}: `{name}` must be {wanted}")


def _read_free(node: Node, name: str) -> Any:
    """JSON of the user's own, as in `extra_body`."""
    if isinstance(node, MappingNode):
        return dict(_read_section(node, {}, name))
    if isinstance(node, SequenceNode):
        return [_read_free(item, name) for item in node.value]
    if _is_null(node):
        return None
    if isinstance(node, ScalarNode) and not node.style:
        if str(node.tag).endswith(":float"):
            with suppress(ValueError):
                return float(node.value)
        with suppress(WireError):
            return jsonio.loads(node.value)
        return _BOOLEANS.get(node.value.lower(), node.value)
    return node.value


def _read_section(node: Node, schema: Json, name: str) -> Section:
    if not isinstance(node, MappingNode):
        raise ConfigError(f"{_place(node)}: {name} must hold `name: value` pairs, with a space after each colon")
    section = Section(_place(node))
    inherited: list[Node] = []
    known = schema.get("properties")
    for key_node, value in node.value:
        place = _place(key_node)
        if key_node.value == "<<":
            inherited = value.value if isinstance(value, SequenceNode) else [value]
            continue
        key = _read(key_node, {"type": "string"}, "a name")
        key = find_name(key, known, "key", place) if known else key
        if key in section.places:
            raise ConfigError(f"{place}: this key is already set at {section.places[key].rpartition(', ')[2]}")
        section.places[key] = place
        inner = known[key] if known else schema.get("additionalProperties", {})
        if not (known and _is_null(value)):  # A known key with nothing after it is as if absent.
            section[key] = _read(value, inner, key if known else "this entry")
    for parent in (_read_section(each, schema | {"required": ()}, "`<<`") for each in inherited):
        section.update(parent | section)
        section.places = parent.places | section.places
    for key in schema.get("required", ()):
        if key not in section:
            raise section.error(key, f"`{key}` is missing")
    return section
