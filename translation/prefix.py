"""The translation of a history's first items, from which a later request of the conversation can go on.

An agent sends its whole history on every turn, and translation only ever appends. So the readers, rules and writers
are given just the rest of the history. Each begins from what this record says that the first items left behind.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import is_
from typing import NamedTuple

from crosswire.protocol import Json, Protocol
from crosswire.translation.context import Context, Target
from crosswire.translation.conversation import Conversation, ToolKey
from crosswire.translation.losses import Losses
from crosswire.translation.settled import Settled


class PrefixMismatch(Exception):
    """The rest of the request changes how its first items are translated, so it must be translated whole."""


class ToolNames(NamedTuple):
    """What the provider is to call a tool, and any of its arguments that it cannot take by their own names."""

    tool: str
    arguments: dict[str, str] | None


@dataclass(frozen=True, slots=True)
class Prefix:
    """The first items and their translation. They end with a whole round: an assistant's turn and all its answers."""

    items: Sequence[Json] = ()  # The client's.
    written: Sequence[Settled] = ()  # The provider's.

    # What the translation rests on, besides the items.
    provider: Protocol | None = None
    target: Target | None = None
    recalled: Mapping[str, str] = field(default_factory=dict)
    called_tools: Mapping[ToolKey, ToolNames] = field(default_factory=dict)  # In the order of their first calls.

    # What the items leave behind.
    declared: Conversation = field(default_factory=Conversation)  # System text and tools. It has no turns.
    controls: Mapping[str, Json] = field(default_factory=dict)  # Those that were set in mid-conversation.
    losses: Losses = field(default_factory=Losses)
    call_count: int = 0
    call_ids: frozenset[str] = frozenset()  # As the client has them.
    provider_ids: frozenset[str] = frozenset()
    embedded_values: int = 0
    has_cache_markers: bool = False  # In what was written.

    @property
    def length(self) -> int:
        return len(self.items)

    def is_for(self, provider: Protocol, target: Target) -> bool:
        return self.provider == provider and self.target == target

    def begins(self, history: object, context: Context) -> bool:
        """Items count as the same only if they are the same objects, since to Python 1, 1.0 and true are equal."""
        if not isinstance(history, list) or len(history) <= self.length:
            return False
        return all(map(is_, self.items, history)) and self.recalled == recalled_for(self.call_ids, context)

    def declare_in(self, conversation: Conversation) -> None:
        """For a reader whose histories can declare tools, just before it reads the rest of one."""
        conversation.tools += self.declared.tools
        conversation.revealed += self.declared.revealed
        conversation.lost_tools |= self.declared.lost_tools
        conversation.web_search = self.declared.web_search or conversation.web_search


NO_PREFIX = Prefix()


def recalled_for(call_ids: frozenset[str], context: Context) -> dict[str, str]:
    return {call_id: saved for call_id, saved in context.recalled.items() if call_id in call_ids}
