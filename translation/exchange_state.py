"""What the readers, rules and writers of one exchange share."""

from dataclasses import dataclass, field

from crosswire.protocol import Json, Protocol
from crosswire.translation.context import Context, Target
from crosswire.translation.conversation import Tool
from crosswire.translation.losses import Losses


@dataclass(slots=True)
class ExchangeState:
    client: Protocol
    provider: Protocol
    payload: Json
    context: Context
    losses: Losses = field(default_factory=Losses)
    # What the reply needs to know of the request.
    tools: dict[str, Tool] = field(default_factory=dict)  # As the client declared them, by the provider's name.
    call_ids: set[str] = field(default_factory=set)  # Those that the client has seen.
    stops: list[str] = field(default_factory=list)  # Those that the provider was not told of.
    compact: bool = False

    @property
    def target(self) -> Target:
        return self.context.target
