"""Who may be shown the reasoning state in a history: only the provider that issued it."""

from crosswire.protocol import Json
from crosswire.translation import envelope
from crosswire.translation.exchange_state import ExchangeState

FOREIGN = "reasoning is replayed only to the provider that issued it"


def replayable(blob: object, native: Json | None, path: str, exchange: ExchangeState) -> Json | None:
    """The state to send for a piece of reasoning. Where there is none, the loss is listed.

    `blob` is the piece's opaque field, which may hold one of our envelopes. Otherwise a provider of the client's own
    protocol issued it, and `native` is what such a provider may be sent.
    """
    state = None
    if isinstance(blob, str) and envelope.is_ours(blob):
        state = unwrap(blob, exchange)
    elif exchange.same_protocol:
        state = native
    if state is None:
        exchange.losses.add(path, FOREIGN)
    return state


def wrap(state: Json, exchange: ExchangeState) -> str:
    return envelope.seal(exchange.provider.name, exchange.target.issuer, state)


def unwrap(blob: str, exchange: ExchangeState) -> Json | None:
    exchange.embedded_json.add(blob, envelope.json_within)
    return exchange.provider.open_envelope(blob, exchange.target.issuer)
