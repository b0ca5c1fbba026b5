"""Reads a YAML file into text, lists and mappings that know their lines.

Scalars stay text, and the models give them their types, so `model: 3.10` stays "3.10".
Any line may hold a key, so no message in this package quotes a value.
"""

import re
from pathlib import Path

import yaml

from crosswire.addon.config.yaml_loader import FLOAT_TAG, NULL_TAG, Loader

type Value = Scalar | list[Value] | Entries | None

# Plain advice for the parser's messages, by a pattern that is searched for in them.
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


class Scalar(str):
    """One value as it was typed. A `place` is the file and line that a message starts with."""

    place: str
    is_quoted: bool
    is_float: bool


class Entries:
    """A mapping as it was typed, with any repeated keys."""

    def __init__(self, place: str) -> None:
        self.place = place
        self.pairs: list[tuple[Scalar, Value]] = []
        self.inherited: list[Entries] = []  # What its merge key, `<<`, names.


def read_file(path: Path) -> Entries:
    try:
        with path.open("rb") as file:
            root = yaml.compose(file, Loader)
        if root is None or root.tag == NULL_TAG:  # As it is for a moment while an editor saves it.
            raise ConfigError(f"{path}, line 1: the file is empty; it needs `providers` and `routes`")
        return _read_entries(root, "the file")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark
        raise ConfigError(f"{path}, line {error.problem_mark.line + 1}: invalid YAML: {_advice(error)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: this is not plain text in UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{path}: a value is nested too deeply, or contains itself") from None


def needs_pairs(subject: str) -> str:
    return f"{subject} must hold `name: value` pairs, with a space after each colon"


def _advice(error: yaml.MarkedYAMLError) -> str:
    for pattern, hint in _HINTS.items():
        if re.search(pattern, f"{error.context} {error.problem}"):
            return hint
    return re.sub(r"""['"].{4,}""", "...", error.problem or "")  # What it quotes may be a key.


def _place(node: yaml.Node) -> str:
    return f"{node.start_mark.name}, line {node.start_mark.line + 1}"


def _read_value(node: yaml.Node) -> Value:
    if isinstance(node, yaml.SequenceNode):
        return [_read_value(item) for item in node.value]
    if not isinstance(node, yaml.ScalarNode):
        return _read_entries(node, "this entry")
    if node.tag == NULL_TAG:
        return None
    scalar = Scalar(node.value)
    scalar.place = _place(node)
    scalar.is_quoted = bool(node.style)
    scalar.is_float = node.tag == FLOAT_TAG
    return scalar


def _read_entries(node: yaml.Node, subject: str) -> Entries:
    if not isinstance(node, yaml.MappingNode):
        raise ConfigError(f"{_place(node)}: {needs_pairs(subject)}")
    entries = Entries(_place(node))
    for key_node, value_node in node.value:
        key = _read_value(key_node)
        if not isinstance(key, Scalar):
            raise ConfigError(f"{_place(key_node)}: a name must be one piece of text")
        if key == "<<" and entries.inherited:
            raise ConfigError(f"{key.place}: `<<` is given twice; list all that is merged, as in `<<: [*a, *b]`")
        if key == "<<":
            entries.inherited = _read_inherited(value_node)
        else:
            entries.pairs.append((key, _read_value(value_node)))
    return entries


def _read_inherited(node: yaml.Node) -> list[Entries]:
    if isinstance(node, yaml.SequenceNode):
        return [_read_entries(item, "`<<`") for item in node.value]
    return [_read_entries(node, "`<<`")]
