"""A request's three ways to the provider.

translated  Between two protocols, it is read into a conversation and written again.
relayed     Within one protocol, it passes as it is, but for what Crosswire put in its history.
lowered     Within one protocol, its content is rewritten, since it uses something that this provider lacks.
"""

from itertools import islice
from typing import Any, NamedTuple

from crosswire.protocol import Json
from crosswire.protocol.validation import validate, validate_request
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.losses import MAX_LISTED
from crosswire.translation.pair import Pair
from crosswire.translation.rules import caching, compaction, history, ids, media, tools

_NOT_CARRIED = "this field is not carried"


class ProviderRequest(NamedTuple):
    body: Json
    exchange: ExchangeState
    relays_reply: bool  # The client can be given the provider's own reply.


def translate(pair: Pair[Any, Any], exchange: ExchangeState) -> ProviderRequest:
    request, body = _rewrite(exchange.payload, exchange)
    del request["model"]
    if request.pop("stream", None):
        body = pair.provider.with_stream(body)
    pair.map_controls(request, body, exchange)
    for name, value in request.items():
        if value is not None and name not in pair.client.conversation_fields:
            exchange.losses.add(name, _NOT_CARRIED)
    return ProviderRequest(body, exchange, relays_reply=False)


def relay_or_lower(exchange: ExchangeState) -> ProviderRequest:
    wire = exchange.client
    payload = exchange.payload
    validate(wire.outline_model, payload, strict=True)
    has_unreadable_media = media.holds_unreadable(exchange)
    relay_only_fields = wire.fields_that_need_a_relay(payload)
    rewrites_reply = exchange.target.rewrite_replies and not relay_only_fields
    if not (has_unreadable_media or rewrites_reply or wire.needs_lowering(payload, exchange)):
        return _relay(exchange)
    try:
        body = _lower(exchange)
    except Failure:
        if has_unreadable_media or not wire.lowering_is_light:
            raise
        # It holds what a conversation cannot, such as audio, and the provider may well take that.
        return _relay(ExchangeState(wire, wire, payload, exchange.context))
    if wire.lowering_is_light and not rewrites_reply and tools.are_unchanged(exchange):
        return ProviderRequest(body, exchange, relays_reply=True)
    for name in relay_only_fields:
        exchange.losses.add(name, "the reply is rebuilt for the sake of its tools, and has no place for this")
    return ProviderRequest(body, exchange, relays_reply=False)


def _relay(exchange: ExchangeState) -> ProviderRequest:
    return ProviderRequest(exchange.client.relay_request(exchange.payload, exchange), exchange, relays_reply=True)


def _lower(exchange: ExchangeState) -> Json:
    """The content is rewritten, and the controls stay."""
    wire = exchange.client
    # History that the server holds cannot be rewritten, so the reader must see those fields and refuse them.
    content_fields = wire.conversation_fields | wire.server_history_fields
    content = {name: value for name, value in exchange.payload.items() if name in content_fields}
    controls = {name: value for name, value in exchange.payload.items() if name not in content_fields}
    request, rewritten = _rewrite(content | {"model": exchange.model}, exchange)
    if not exchange.target.full_dialect:
        for name in wire.vendor_only_fields:
            if controls.pop(name, None):
                exchange.losses.add(name, "only the protocol's own vendor takes it")
    if caching.has_markers(content) and not caching.has_markers(rewritten):
        exchange.losses.add("cache_control", "cache markers are not kept when the messages are rewritten")
    # A message in the history may have set a control anew.
    for name in request.keys() - content.keys() - {"model"}:
        earlier = controls.get(name)
        if not isinstance(earlier, dict):
            earlier = {}
        controls[name] = earlier | request[name]
    return controls | rewritten


def _rewrite(payload: Json, exchange: ExchangeState) -> tuple[Json, Json]:
    """Gives the client's checked request, and the provider's without its controls."""
    request, unknown_fields = validate_request(exchange.client.request_model, payload)
    for path in islice(unknown_fields, MAX_LISTED + 1):
        exchange.losses.add(path, _NOT_CARRIED)
    conversation = exchange.client.read_request(request, exchange)
    if exchange.compact:
        compaction.ask_for_summary(conversation)
    history.repair(conversation, exchange)
    if conversation.has_media:
        media.fit_to_provider(conversation.turns, exchange)
    tools.offer(conversation, exchange)
    ids.fit_to_provider(conversation.calls_by_turn, exchange)
    return request, exchange.provider.write_request(conversation, exchange)
