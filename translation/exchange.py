"""One request and its reply, between any two of the protocols."""

from contextlib import suppress

from crosswire.protocol import Json, Protocol, WireError
from crosswire.protocol.validation import validate
from crosswire.translation import requests
from crosswire.translation.context import Context
from crosswire.translation.conversation import Conversation
from crosswire.translation.events import Progress
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.prefix import NO_PREFIX, Prefix, PrefixMismatch
from crosswire.translation.registry import PAIRS, WIRES
from crosswire.translation.replies import ReplyTranslator
from crosswire.translation.wire import Wire


class Exchange:
    """Translates the request at once, or raises `Failure`. The payload is never changed.

    With no payload there is no request, and a reply is translated for a client that declared nothing.
    A `prefix` from an earlier exchange saves work if it still fits. The result is the same with or without it.
    """

    def __init__(
        self,
        request_protocol: Protocol,
        provider_protocol: Protocol,
        payload: Json | None,
        context: Context,
        prefix: Prefix = NO_PREFIX,
    ) -> None:
        client = _wire(request_protocol)
        provider = _wire(provider_protocol)
        if payload is None:
            state = ExchangeState(client, provider, client.assumed_request(), context)
            written = requests.ProviderRequest({}, state, relays_reply=state.same_protocol)
        else:
            written = _write_request(client, provider, payload, context, prefix)
        self.request = written.body
        if context.target.needs_usage:
            self.request = provider.with_usage(self.request)
        self.losses = written.exchange.losses
        self._state = written.exchange
        self._relays_reply = written.relays_reply

    def next_prefix(self) -> Prefix:
        """For the conversation's next request: the translation of the `Settled` items that the history begins with."""
        if not self._state.was_rewritten:
            return NO_PREFIX
        return requests.settled_prefix(self._state)

    def stream_for_stops(self) -> None:
        """Asks the provider for a stream if stop sequences are enforced here, so that it can be cancelled at one."""
        if self._state.stops:
            self.request = self._state.provider.with_stream(self.request)

    def reply(self, *, stream: bool, progress: Progress | None = None) -> ReplyTranslator:
        """`stream` is what the client wants. `progress` carries on a stream that an earlier attempt opened."""
        return ReplyTranslator(self._state, progress or Progress(), stream=stream, may_relay=self._relays_reply)


def read_conversation(protocol: Protocol, payload: Json, context: Context) -> Conversation:
    """What a request says to the model, as it stands. Raises `Failure` or `WireError`."""
    wire = _wire(protocol)
    payload = wire.normalised(payload)
    content = {name: value for name, value in payload.items() if name in wire.conversation_fields}
    state = ExchangeState(wire, wire, payload, context)
    request = validate(wire.request_model, content | {"model": state.model}, strict=True)
    return wire.read_request(request, state)


def error_body(protocol: Protocol, failure: Failure) -> Json:
    return _wire(protocol).write_error(failure)


def _wire(protocol: Protocol) -> Wire:
    if protocol not in WIRES:
        raise ValueError(f"unknown protocol {protocol!r}; the protocols are {', '.join(sorted(WIRES))}")
    return WIRES[protocol]


def _write_request(
    client: Wire, provider: Wire, payload: Json, context: Context, prefix: Prefix
) -> requests.ProviderRequest:
    if not isinstance(payload, dict):
        raise Failure(400, "the request must be a JSON object")
    payload = client.normalised(payload)
    if prefix.is_for(provider.name, context.target) and prefix.begins(payload.get(client.history_field), context):
        # A bad request is read again whole, so that its error is the usual one.
        with suppress(PrefixMismatch, Failure):
            return _relay_or_translate(ExchangeState(client, provider, payload, context, prefix))
    return _relay_or_translate(ExchangeState(client, provider, payload, context))


def _relay_or_translate(state: ExchangeState) -> requests.ProviderRequest:
    try:
        if state.same_protocol:
            return requests.relay_or_lower(state)
        return requests.translate(PAIRS[state.client.name, state.provider.name], state)
    except WireError as error:
        raise Failure(400, str(error), param=error.path) from None
