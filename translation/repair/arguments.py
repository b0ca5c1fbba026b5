"""Recovers a call's arguments when their pieces do not add up to a JSON object."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from crosswire.protocol import Json
from crosswire.translation.partial_json import object_in
from crosswire.translation.repair import loose_json
from crosswire.translation.repair.cursor import Cursor, Unfinished, Unreadable
from crosswire.translation.repair.schema import Schema

_OPENING_FENCE = re.compile(r"```(?:json)?\s*")
# What a server's parser leaves after the object: a fence, closing tags, special tokens.
_LEFTOVERS = re.compile(r"(?:\s|```|</[\w:]+>|<\|\w+\|>)*+")
_LAST_KEY = re.compile(r'"([^"]*)"\s*:\s*$')
_MAX_ENCODINGS = 3

_REPEATED = "pieces of the arguments repeated or replaced earlier ones"
_MALFORMED = "the arguments were not a well-formed JSON object"


class Reading(NamedTuple):
    value: Json
    fault: str


def read(pieces: list[str], schema: Schema) -> Reading:
    """Raises `Unfinished` if the arguments were cut off, and `Unreadable` if they make no sense or are ambiguous."""
    text = "".join(pieces)
    try:
        return _read_text(text)
    except Unfinished:
        if not _restarts_at_a_scalar(pieces, schema):
            raise
    except Unreadable:
        pass
    return Reading(_read_text(_without_repeats(pieces)).value, _REPEATED)


def extends(earlier: Json, later: Json) -> bool:
    """Whether the later object only adds members to the earlier one."""
    return all(name in later and later[name] == value for name, value in earlier.items())


def _restarts_at_a_scalar(pieces: list[str], schema: Schema) -> bool:
    """Return whether a later piece starts the arguments again.

    `{"a":` and then `{"a":1}` could also be a nested object that was cut off. That is ruled out if `a` is a scalar.
    """
    if pieces[0] == "{}":
        pieces = pieces[1:]
    for place, piece in enumerate(pieces[1:], start=1):
        if piece.startswith(pieces[0]):
            key = _LAST_KEY.search("".join(pieces[:place])[-256:])
            return bool(key and schema.member(key[1]).is_scalar)
    return False


def _without_repeats(pieces: list[str]) -> str:
    if pieces[::2] == pieces[1::2]:  # Every piece came twice.
        pieces = pieces[::2]
    text = ""
    for piece in pieces:
        if text == "{}" or piece.startswith(text):
            text = piece
        else:
            text += piece
    return text


def _read_text(text: str) -> Reading:
    fence = _OPENING_FENCE.match(text)
    if fence:
        text = text[fence.end() :]
    if text.startswith('{\\"'):  # Encoded twice, and the outer quotes are lost.
        text = f'"{text}"'
    cursor = Cursor(f"{text} ")
    objects = [_as_object(loose_json.read(cursor))]
    while not _only_leftovers_remain(cursor):
        objects.append(_as_object(loose_json.read(cursor)))
    if len(objects) == 1:
        return Reading(objects[0], _MALFORMED)
    filled = [each for each in objects if each] or [{}]
    if not all(extends(earlier, later) for earlier, later in pairwise(filled)):
        raise Unreadable  # They may be two calls, or a call and its correction.
    return Reading(filled[-1], _REPEATED)


def _only_leftovers_remain(cursor: Cursor) -> bool:
    """A repeat of the object's own end counts as a leftover too."""
    if _LEFTOVERS.fullmatch(cursor.text, cursor.at):
        return True
    cursor.skip_space()
    if cursor.text[cursor.at] == "{":
        return False
    return cursor.text[: cursor.at].rstrip().endswith(cursor.text[cursor.at :].rstrip())


def _as_object(value: Any) -> Json:
    for _ in range(_MAX_ENCODINGS):
        if isinstance(value, str) and value.lstrip().startswith(("{", '"')):
            value = loose_json.loads(value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value in ("", []):
        return {}
    if not isinstance(value, dict):
        raise Unreadable
    return value


def if_valid(text: str) -> Json | None:
    """Return the arguments if they need no repair. Many providers send no text for a tool that takes no arguments."""
    if text.strip() in ("", "null"):
        return {}
    return object_in(text)
