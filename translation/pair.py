"""What one direction adds to two protocols."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.wire import WireProtocol


@dataclass(frozen=True)
class Pair[ClientRequest: Mapping[str, object], ProviderRequest: Mapping[str, object]]:
    client: WireProtocol[ClientRequest]
    provider: WireProtocol[ProviderRequest]
    # Moves sampling, limits, reasoning and the output format from the client's request to the provider's.
    # It pops each control that it maps, and whatever is left is a listed loss.
    map_controls: Callable[[ClientRequest, ProviderRequest, ExchangeState], None]
