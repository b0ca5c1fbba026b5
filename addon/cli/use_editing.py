"""Sets top-level values in a routes file, and leaves every other byte as it was."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

import click
import yaml

from crosswire.addon.config.names import same_name
from crosswire.addon.config.yaml_loader import Loader
from crosswire.protocol import jsonio

_ENCODINGS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def with_values(path: Path, values: dict[str, str]) -> bytes:
    """The file's new content. The file must be a valid one."""
    content = path.read_bytes()
    mark = next((mark for mark in _ENCODINGS if content.startswith(mark)), b"")
    encoding = _ENCODINGS.get(mark, "utf-8")
    text = content.removeprefix(mark).decode(encoding)
    for key, value in values.items():
        edited = _with_value(text, key, value)
        if not _is_only_change(text, edited, key, value):
            raise click.ClickException(f"Changing {path} would disturb the rest of it; set `{key}: {value}` yourself.")
        text = edited
    return mark + text.encode(encoding)


def _with_value(text: str, key: str, value: str) -> str:
    root = yaml.compose(text, Loader)
    assert isinstance(root, yaml.MappingNode)
    quoted = jsonio.dumps_text(value)
    for key_node, value_node in root.value:
        if same_name(key_node.value, [key]):
            start = value_node.start_mark.index
            end = value_node.end_mark.index
            if start == end:  # Nothing follows the colon.
                quoted = " " + quoted
            return text[:start] + quoted + text[end:]
    if root.flow_style:
        return _with_first_pair(text, root, f'"{key}": {quoted}')
    return _with_last_line(text, root, f"{key}: {quoted}")


def _with_first_pair(text: str, root: yaml.MappingNode, pair: str) -> str:
    """For a file in braces. One that is JSON stays JSON."""
    if not root.value:
        end = root.end_mark.index - 1
        return text[:end] + pair + text[end:]
    start = root.value[0][0].start_mark.index
    before = text[:start]
    spacing = before[len(before.rstrip()) :] or " "
    return f"{before}{pair},{spacing}{text[start:]}"


def _with_last_line(text: str, root: yaml.MappingNode, line: str) -> str:
    newline = "\n"
    first_break = re.search(r"\r\n?|\n", text)
    if first_break:
        newline = first_break[0]
    before = text[: root.end_mark.index]
    if not before.endswith(("\n", "\r")):
        before += newline
    indent: str = " " * root.value[0][0].start_mark.column
    return before + indent + line + newline + text[root.end_mark.index :]


def _is_only_change(text: str, edited: str, key: str, value: str) -> bool:
    """An anchor or an alias can tie the value to another part of the file."""
    with suppress(yaml.YAMLError):
        old = yaml.load(text, Loader)
        new = yaml.load(edited, Loader)
        typed_key = same_name(key, old) or key
        return bool(new == old | {typed_key: value})
    return False
