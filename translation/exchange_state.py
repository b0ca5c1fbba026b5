"""What the readers, rules and writers of one exchange share."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crosswire.protocol import Json
from crosswire.translation.context import Context, Target
from crosswire.translation.conversation import Tool, ToolKey
from crosswire.translation.embedded_json import EmbeddedJson
from crosswire.translation.losses import Losses
from crosswire.translation.prefix import NO_PREFIX, Prefix

if TYPE_CHECKING:
    from crosswire.translation.wire import Wire


@dataclass(slots=True)
class ExchangeState:
    client: "Wire"
    provider: "Wire"
    payload: Json  # The client's request, as it came.
    context: Context
    prefix: Prefix = NO_PREFIX  # The start of the history, if that has been translated before.
    losses: Losses = field(default_factory=Losses)
    embedded_json: EmbeddedJson = field(default_factory=EmbeddedJson)
    was_rewritten: bool = False  # The request went through a conversation, and was not just relayed.
    # The rest is what the reply needs to know of the request.
    tools: dict[str, Tool] = field(default_factory=dict)  # As the client declared them, by the provider's name.
    tool_names: dict[ToolKey, str] = field(default_factory=dict)  # The provider's, also of tools that are only called.
    # For a tool with arguments that had to be renamed: the provider's name for each, by the client's.
    argument_names: dict[ToolKey, dict[str, str]] = field(default_factory=dict)
    call_ids: set[str] = field(default_factory=set)  # Those that the client has seen.
    stops: list[str] = field(default_factory=list)  # Those that the provider was not told of.
    compact: bool = False  # The client wants a summary of its history, not a turn.

    @property
    def target(self) -> Target:
        return self.context.target

    @property
    def model(self) -> str:
        return str(self.payload.get("model", ""))

    @property
    def same_protocol(self) -> bool:
        """Then what is the protocol's own can cross as it is, even when the request is rewritten."""
        return self.client is self.provider
