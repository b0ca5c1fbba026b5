"""A call as its provider gave it, and the list of what had to be repaired."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crosswire.translation.events import Block
from crosswire.translation.failure import shorten
from crosswire.translation.losses import MAX_LISTED, Loss, Losses
from crosswire.translation.partial_json import object_in
from crosswire.translation.repair.schema import Schema
from crosswire.translation.repair.toolbox import Toolbox


class Fault(NamedTuple):
    kind: Literal["place", "pieces", "name", "json", "types"]
    reason: str


@dataclass(slots=True)
class Draft:
    call: Block
    toolbox: Toolbox
    name: str = ""
    is_from_text: bool = False
    is_vendor_dialect: bool = False  # Such as a freeform or a namespaced call. It is not repaired.
    text: str = ""  # Its arguments, once it is closed.
    faults: set[Fault] = field(default_factory=set)

    @property
    def declared_name(self) -> str:
        return self.toolbox.find(self.name) or self.name

    @property
    def schema(self) -> Schema:
        return self.toolbox.schema(self.declared_name)

    @property
    def is_raw_text(self) -> bool:
        """A freeform tool's input may come with no object around it."""
        tool = self.toolbox.tools.get(self.declared_name, self.call.tool)
        return tool.kind == "freeform" and not "".join(self.call.pieces).startswith(("{", '"{'))


class Repairs:
    """Lists each repair as a loss. They go first, since the log shows only the first few losses."""

    def __init__(self, losses: Losses) -> None:
        self.count = 0
        self._losses = losses

    def add(self, draft: Draft, fault: Fault) -> None:
        if fault in draft.faults or self.count == MAX_LISTED:
            return
        draft.faults.add(fault)
        self._losses.insert(self.count, Loss(f"repaired.{fault.kind}", f"{shorten(draft.name, 128)}: {fault.reason}"))
        self.count += 1


class Copies:
    """Some servers parse a call and leave its markup in the text as well."""

    def __init__(self) -> None:
        self._unpaired: Counter[tuple[bool, str, str]] = Counter()  # Closed calls, by origin, name and arguments.

    def is_second(self, draft: Draft) -> bool:
        """Return whether the same call has already come the other way. Ask once for each call, as it closes."""
        members = sorted((object_in(draft.call.text) or {}).items())
        content = (draft.name, repr(members))
        twin = (not draft.is_from_text, *content)
        if self._unpaired[twin]:
            self._unpaired[twin] -= 1
            return True
        self._unpaired[draft.is_from_text, *content] += 1
        return False
