"""Reads the calls that begin at one place in a model's text. `markups.py` has the forms."""

import re
from typing import Any, NamedTuple

from crosswire.protocol import Json
from crosswire.translation.repair import loose_json
from crosswire.translation.repair.cursor import Cursor, Unfinished, Unreadable
from crosswire.translation.repair.markups import BEFORE_JSON, FORMS, JSON_ATTRIBUTES, WRAPPERS, Form, Parameters
from crosswire.translation.repair.schema import ARGUMENT_KEYS
from crosswire.translation.repair.toolbox import Toolbox

_NAME = re.compile(r"[\w.:/-]{1,200}")
_KIMI_ID = re.compile(r"functions\..+:\d+")
_ENVELOPE_KEYS = frozenset(("name", "type", "id", *ARGUMENT_KEYS))
_MAX_WRAPPERS = 3


class WrittenCall(NamedTuple):
    name: str  # A declared one.
    arguments: Json
    call_id: str = ""


class MarkupReader:
    """Its methods raise `Unfinished` and `Unreadable`."""

    def __init__(self, cursor: Cursor, toolbox: Toolbox) -> None:
        self._cursor = cursor
        self._toolbox = toolbox
        self.reached_arguments = False  # Once true, the text is a call of a declared tool, readable or not.

    def marked_calls(self) -> list[WrittenCall]:
        """Read calls that begin with a tag."""
        cursor = self._cursor
        for wrappers_seen in range(_MAX_WRAPPERS + 1):
            cursor.skip_space()
            start = cursor.at
            form = next((form for form in FORMS if cursor.take(form.start)), None)
            if form and (form.start not in WRAPPERS or self._sees_a_name()):
                return [self._call(form)]
            cursor.at = start
            if cursor.take_any(WRAPPERS):
                continue
            if wrappers_seen:
                return self._json_or_python_calls()
            break
        raise Unreadable

    def bare_calls(self) -> list[WrittenCall]:
        """With no tag to say that these are calls, the name must come first, so that other JSON is not held back."""
        cursor = self._cursor
        start = cursor.at
        is_list = cursor.take("[")
        if cursor.take("{"):
            self._first_name()
        elif not is_list:
            raise Unreadable
        cursor.at = start
        try:
            return self._json_or_python_calls(needs_arguments=True)
        finally:
            self.reached_arguments = False

    def _first_name(self) -> None:
        cursor = self._cursor
        if cursor.take('"type"'):
            for literal in (":", '"function"', ","):
                cursor.expect(literal)
        for literal in ('"name"', ":", '"'):
            cursor.expect(literal)
        self._declared(cursor.word(_NAME))

    def _sees_a_name(self) -> bool:
        self._cursor.skip_space()
        return not any(self._cursor.sees(character) for character in "<[]{")

    def _declared(self, name: object) -> str:
        declared = isinstance(name, str) and self._toolbox.find(name)
        if not declared:
            raise Unreadable
        return declared

    def _call(self, form: Form) -> WrittenCall:
        cursor = self._cursor
        written_name = cursor.word(_NAME)
        name = self._declared(written_name)
        if form.tag_end:
            cursor.rest_of_tag(form.tag_end)
        cursor.take_any(BEFORE_JSON)
        cursor.skip_space()
        if cursor.sees("{"):
            self.reached_arguments = True
            arguments = loose_json.read(cursor)
            self._expect_closing_tag(form)
        elif form.parameters:
            arguments = self._parameters(form, form.parameters, name)
        else:
            raise Unreadable
        if _KIMI_ID.fullmatch(written_name):  # Kimi expects to see its id again.
            return WrittenCall(name, arguments, written_name)
        return WrittenCall(name, arguments)

    def _expect_closing_tag(self, form: Form) -> None:
        """The scanner skips `CLOSERS`, which are optional. A form with tags of its own must close them."""
        if form.parameters and form.tag_end:
            self._cursor.expect(form.ends[0])

    def _parameters(self, form: Form, tags: Parameters, name: str) -> Json:
        cursor = self._cursor
        arguments: Json = {}
        while not cursor.take_any(form.ends):
            cursor.expect(tags.start)
            self.reached_arguments = True
            key, _, attributes = cursor.rest_of_tag(tags.tag_end).partition('"')
            key = key.strip()
            if not key or key in arguments:
                raise Unreadable
            if tags.value_start:
                cursor.expect(tags.value_start)
            text = self._value(form, tags, key)
            self._check_for_lost_end(text, tags, name)
            arguments[key] = text
            if any(attribute in attributes for attribute in JSON_ATTRIBUTES):
                arguments[key] = _json_or_text(text)
        return arguments

    def _value(self, form: Form, tags: Parameters, key: str) -> str:
        """A value may itself hold the closing tag. The real one is followed by another parameter or the call's end."""
        cursor = self._cursor
        start = cursor.at
        closing_tag = tags.end.replace("{key}", key)
        while True:
            cursor.until(closing_tag)
            end = cursor.at - len(closing_tag)
            cursor.skip_space()
            if any(cursor.sees(literal) for literal in (tags.start, *form.ends)):
                break
        text = cursor.text[start:end]
        if tags.on_own_lines:
            return text.removeprefix("\n").removesuffix("\n")
        return text

    def _check_for_lost_end(self, value: str, tags: Parameters, name: str) -> None:
        """A value that holds another parameter's tag may have lost its own closing tag."""
        if tags.start not in value:
            return
        is_nested = "{key}" in tags.end
        if is_nested or any(f"{tags.start}{key}" in value for key in self._toolbox.schema(name).properties):
            raise Unreadable

    def _json_or_python_calls(self, *, needs_arguments: bool = False) -> list[WrittenCall]:
        cursor = self._cursor
        start = cursor.at
        if cursor.take("[") and not cursor.take("{"):
            return self._python_calls()
        cursor.at = start
        self._check_leading_name()
        value = loose_json.read(cursor)
        if isinstance(value, dict):
            value = value.get("tool_calls", [value])
        if not value or not isinstance(value, list):
            raise Unreadable
        return [self._enveloped(envelope, needs_arguments=needs_arguments) for envelope in value]

    def _check_leading_name(self) -> None:
        """JSON that opens with a declared tool's name is a call, even if the rest of it cannot be read."""
        cursor = self._cursor
        start = cursor.at
        cursor.take("[")
        cursor.expect("{")
        cursor.skip_space()
        if cursor.sees('"name"'):
            self._first_name()
            self.reached_arguments = True
        cursor.at = start

    def _enveloped(self, envelope: Any, *, needs_arguments: bool) -> WrittenCall:
        if isinstance(envelope, dict) and isinstance(envelope.get("function"), dict):
            envelope.update(envelope.pop("function"))
        if not isinstance(envelope, dict) or not envelope.keys() <= _ENVELOPE_KEYS:
            raise Unreadable
        name = self._declared(envelope.get("name"))
        given = [envelope[key] for key in ARGUMENT_KEYS if key in envelope]
        if not given and not needs_arguments:
            return WrittenCall(name, {})
        if len(given) != 1:
            raise Unreadable
        arguments = given[0]
        if isinstance(arguments, str):
            arguments = _json_or_text(arguments)
        if not isinstance(arguments, dict):
            raise Unreadable
        return WrittenCall(name, arguments)

    def _python_calls(self) -> list[WrittenCall]:
        cursor = self._cursor
        calls = []
        while True:
            name = self._declared(cursor.word(_NAME))
            cursor.expect("(")
            self.reached_arguments = True
            calls.append(WrittenCall(name, loose_json.read_members(cursor, separator="=", end=")")))
            if not cursor.take(","):
                cursor.expect("]")
                return calls


def _json_or_text(text: str) -> Any:
    try:
        return loose_json.loads(text)
    except (Unfinished, Unreadable):
        return text
