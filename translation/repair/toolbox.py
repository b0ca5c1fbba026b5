"""The tools that a request declares, and which of them a misspelt name can only mean."""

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
        """The declared name that this one stands for."""
        if name in self.tools:
            return name
        if len(name) > _LONGEST_NAME:
            return None
        bare = _SUFFIX.sub("", _PREFIX.sub("", name.strip().strip("\"'`")))
        if bare in self.tools:
            return bare
        once = bare[: (bare + bare).find(bare, 1)]  # `RunRun` is a name that was streamed twice.
        matches = self._by_outline.get(_outline(bare)) or self._by_outline.get(_outline(once))
        if matches and len(matches) == 1:
            return next(iter(matches))
        return None

    def has_name_starting(self, start: str) -> bool:
        outline = _outline(_PREFIX.sub("", start))
        return any(name.startswith(outline) for name in self._by_outline)

    def schema(self, name: str) -> Schema:
        tool = self.tools.get(name)
        if not tool:
            return Schema(None)
        if tool.kind == "freeform":
            return Schema(freeform.schema())
        return Schema(tool.schema)

    @cached_property
    def _by_outline(self) -> dict[str, set[str]]:
        names = defaultdict(set)
        for name, tool in self.tools.items():
            names[_outline(name)].add(name)
            names[_outline(tool.name)].add(name)  # Without its namespace.
        return names


def _outline(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()
