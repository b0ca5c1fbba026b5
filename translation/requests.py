"""A request's three ways to the provider.

translated  Between two protocols, it is read into a conversation and written again.
relayed     Within one protocol, it passes as it is, but for what Crosswire put in its history.
lowered     Within one protocol, its content is rewritten, since it uses something that this provider lacks.
"""

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from crosswire.protocol import Json
from crosswire.protocol.validation import validate, validate_request
from crosswire.translation.conversation import Conversation
from crosswire.translation.embedded_json import EmbeddedJson
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.losses import MAX_LISTED
from crosswire.translation.pair import Pair
from crosswire.translation.prefix import Prefix, PrefixMismatch, recalled_for
from crosswire.translation.rules import caching, compaction, history, ids, media, tools
from crosswire.translation.rules.controls import update as update_control
from crosswire.translation.settled import Settled, settled_count, text_of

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
    request, conversation = _read(payload, exchange)
    tools.offer(conversation, exchange)
    ids.fit_to_provider(conversation.calls_by_turn, exchange)
    exchange.was_rewritten = True
    return request, exchange.provider.write_request(conversation, exchange)


def _read(payload: Json, exchange: ExchangeState) -> tuple[Json, Conversation]:
    """Gives the client's checked request, and the repaired conversation that follows the prefix."""
    client = exchange.client
    prefix = exchange.prefix
    if prefix.length:
        payload = payload | {client.history_field: payload[client.history_field][prefix.length :]}
        exchange.embedded_json = EmbeddedJson(prefix.embedded_values)
    request, unknown_fields = validate_request(client.request_model, payload, {client.history_field: prefix.length})
    for path in islice(unknown_fields, MAX_LISTED + 1):
        exchange.losses.add(path, _NOT_CARRIED)
    for name, changes in prefix.controls.items():
        update_control(request, name, changes)
    conversation = client.read_request(request, exchange)
    if prefix.losses:
        exchange.losses.add_all(prefix.losses)
    if exchange.compact:
        compaction.ask_for_summary(conversation)
    history.repair(conversation, exchange)
    if conversation.has_media:
        media.fit_to_provider(conversation.turns, exchange)
    return request, conversation


def settled_prefix(finished: ExchangeState) -> Prefix:
    """The prefix of a rewritten request, with the items that have settled since. It grows only by whole rounds.

    Those items are translated a second time, on their own, to see what they alone leave behind.
    """
    client = finished.client
    earlier = finished.prefix
    all_items = finished.payload.get(client.history_field)
    if not isinstance(all_items, list):
        return earlier
    items = all_items[: settled_count(all_items, known=earlier.length)]
    if len(items) == earlier.length:
        return earlier
    # With no other field, whatever the reader finds comes from the history.
    payload = {"model": finished.model, client.history_field: items}
    exchange = ExchangeState(client, finished.provider, payload, finished.context, earlier)
    exchange.tool_names = finished.tool_names
    exchange.argument_names = finished.argument_names
    try:
        request, conversation = _read(payload, exchange)
        if exchange.compact or not conversation.ends_with_answer:
            return earlier
        called_tools = tools.called_tools(conversation, exchange)
        tools.rename_calls(conversation, exchange)
        provider_ids = ids.fit_to_provider(conversation.calls_by_turn, exchange)
        written = exchange.provider.write_turns(conversation.turns, exchange)
    except (Failure, PrefixMismatch):
        return earlier  # These items do not stand alone, as where a summary has replaced them.
    call_ids = frozenset(exchange.call_ids)
    new_items = [Settled(item) for item in written]
    has_cache_markers = earlier.has_cache_markers or any(caching.MARKER in text_of(item) for item in new_items)
    return Prefix(
        items=items,
        written=[*earlier.written, *new_items],
        provider=exchange.provider.name,
        target=exchange.target,
        recalled=recalled_for(call_ids, exchange.context),
        called_tools={**earlier.called_tools, **called_tools},
        declared=replace(conversation, turns=[], calls_by_turn=[]),
        controls={name: value for name, value in request.items() if name not in payload},
        losses=exchange.losses,
        call_count=earlier.call_count + sum(map(len, conversation.calls_by_turn)),
        call_ids=call_ids,
        provider_ids=frozenset(provider_ids),
        embedded_values=exchange.embedded_json.count(),
        has_cache_markers=has_cache_markers,
    )
