"""The tools that a request declares, found by their names even when those are misspelt."""

import re
from collections import defaultdict
from functools import cached_property

from crosswire.translation.conversation import Tool
from crosswire.translation.repair.schema import Schema
from crosswire.translation.rules import freeform

# What models' own formats put around a name: `functions.Run:0`, `Run<|channel|>commentary`, `Run()`.
_PREFIX = re.compile(r"^(?:functions?|tools?|default_api)[.:/=]")
_SUFFIX = re.compile(r"(?::\d+|<\|.*|\(\)|>)$", re.DOTALL)
_SEPARATORS = re.compile(r"[\s_.:/-]")
_LONGEST_NAME = 512


class Toolbox:
    def __init__(self, tools: dict[str, Tool]) -> None:
        self.tools = tools  # By the provider's name for each.

    def find(self, name: str) -> str | None:
        """Return the declared name that this one stands for, if exactly one fits."""
        if name in self.tools:
            return name
        if len(name) > _LONGEST_NAME:
            return None
        bare = _SUFFIX.sub("", _PREFIX.sub("", name.strip().strip("\"'`")))
        if bare in self.tools:
            return bare
        once = bare[: (bare + bare).find(bare, 1)]  # `RunRun` is a name that was streamed twice.
        matches = self._by_plain_name.get(_plain(bare)) or self._by_plain_name.get(_plain(once))
        if matches and len(matches) == 1:
            return next(iter(matches))
        return None

    def has_name_starting(self, start: str) -> bool:
        plain_start = _plain(_PREFIX.sub("", start))
        return any(name.startswith(plain_start) for name in self._by_plain_name)

    def schema(self, name: str) -> Schema:
        tool = self.tools.get(name)
        if not tool:
            return Schema(None)
        if tool.kind == "freeform":
            return Schema(freeform.schema())
        return Schema(tool.schema)

    @cached_property
    def _by_plain_name(self) -> dict[str, set[str]]:
        names = defaultdict(set)
        for name, tool in self.tools.items():
            names[_plain(name)].add(name)
            names[_plain(tool.name)].add(name)  # Without its namespace.
        return names


def _plain(name: str) -> str:
    """Return the name without its separators and its letter case."""
    return _SEPARATORS.sub("", name).casefold()
