"""PyYAML, set up to read YAML 1.2, as editors and JSON writers do. It builds nodes only, and never Python objects."""

import re
from typing import Any

import yaml

NULL_TAG = "tag:yaml.org,2002:null"
FLOAT_TAG = "tag:yaml.org,2002:float"

_BLANKS = "\0 \t\r\n\x85\u2028\u2029"
_NULL = re.compile(r"(~|null|Null|NULL|)$")
_FLOAT = re.compile(r"[-+]?([0-9][0-9_]*(\.[0-9_]*([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)|\.[0-9_]+([eE][-+][0-9]+)?)$")


class Loader(yaml.BaseLoader):
    """PyYAML follows YAML 1.1. Each method here accepts something that 1.2 added."""

    _scanning: str | None = None  # "plain" or "anchor", within such a token.

    def scan_plain(self) -> Any:
        """Inside { } or [ ], unquoted text may hold `?` and `:`, as in {model: gpt-?}."""
        self._scanning = "plain"
        token = super().scan_plain()
        self._scanning = None
        return token

    def scan_anchor(self, token_class: Any) -> Any:
        """An anchor's name may hold any character but a bracket or comma, as in &gpt-4.1."""
        self._scanning = "anchor"
        token = super().scan_anchor(token_class)  # type: ignore[no-untyped-call]
        self._scanning = None
        return token

    def peek(self, index: int = 0) -> str:
        """Show the scanner a letter where it would otherwise end the token. The token's text is not read here."""
        character = self._peek_as_shown(index)
        if self._scanning == "anchor":
            starts_alias = index == 0 and character == "*"
            if not starts_alias and character not in _BLANKS + ",[]{}":
                return "a"
        if self._scanning == "plain":
            if character == "?":
                return "a"
            if character == ":" and self._peek_as_shown(index + 1) not in _BLANKS:
                return "a"
        return character

    def _peek_as_shown(self, index: int) -> str:
        """Text that is pasted from a web page has no-break spaces, which look like any other."""
        character: str = super().peek(index)
        if character == "\N{NO-BREAK SPACE}":
            return " "
        return character

    def check_value(self) -> bool:
        """A colon with no space after it ends a key only where there is one, as in {"a":1}."""
        if self.peek(1) in _BLANKS:
            return True
        return self.flow_level > 0 and self.flow_level in self.possible_simple_keys

    def check_plain(self) -> bool:
        """Any other colon starts unquoted text, as in [::1]."""
        return self.peek() == ":" or bool(super().check_plain())

    def scan_to_next_token(self) -> None:
        """Inside { } or [ ], a tab is a space, so JSON may be indented with tabs."""
        super().scan_to_next_token()
        while self.flow_level and self.peek() == "\t":
            self.forward()
            super().scan_to_next_token()

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        """An anchor's name may be used again; an alias means the latest."""
        if not self.check_event(yaml.AliasEvent):
            event = self.peek_event()  # type: ignore[no-untyped-call]
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


Loader.add_implicit_resolver(NULL_TAG, _NULL, None)
Loader.add_implicit_resolver(FLOAT_TAG, _FLOAT, None)
