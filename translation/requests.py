"""A request's way to the provider: translated, lowered or relayed."""

from typing import Any, Required, TypedDict

from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, WireError
from crosswire.protocol.validation import validate, validate_request
from crosswire.translation.codec import Codec, Pair
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import caching, compaction, history, ids, media, tools

_NOT_CARRIED = "this field is not carried"
# Hints that coding agents send on every turn, and that only the protocol's own vendor knows.
VENDOR_ONLY = {
    ANTHROPIC: ("context_management", "diagnostics", "safeguards"),
    RESPONSES: ("client_metadata", "context_management"),
    CHAT: (),
}


class _Outline(TypedDict, total=False):
    """As much of a request as must be right even when it is only relayed."""

    model: Required[str]
    messages: list[Json]
    input: str | list[Json] | None
    tools: list[Json] | None
    stream: bool | None


def check_outline(exchange: ExchangeState) -> None:
    if exchange.client != RESPONSES and "messages" not in exchange.payload:
        raise WireError("Field required", "messages")
    validate(_Outline, exchange.payload, strict=True)


def translate(pair: Pair, exchange: ExchangeState) -> Json:
    request, body = _rewrite(exchange.payload, pair.client, pair.provider, exchange)
    body = {"model": request.pop("model")} | body
    if request.pop("stream", None):
        body["stream"] = True
    pair.map_controls(request, body, exchange)
    for name, value in request.items():
        if value is not None and name not in pair.client.conversation_fields:
            exchange.losses.add(name, _NOT_CARRIED)
    return body


def lower(codec: Codec, exchange: ExchangeState) -> Json:
    """For a third party's server of the client's protocol: the content is rewritten, and the controls stay."""
    # History that the server holds cannot be rewritten, and the reader refuses it.
    names = codec.conversation_fields | (
        {"previous_response_id", "conversation"} if exchange.client == RESPONSES else set()
    )
    content = {name: value for name, value in exchange.payload.items() if name in names}
    request, rewritten = _rewrite(content | {"model": exchange.payload["model"]}, codec, codec, exchange)
    body = {name: value for name, value in exchange.payload.items() if name not in content}
    for name in () if exchange.target.full_dialect else VENDOR_ONLY[exchange.client]:
        if body.pop(name, None):
            exchange.losses.add(name, "only the protocol's own vendor takes it")
    if exchange.client == CHAT and caching.has_markers(content):
        exchange.losses.add("cache_control", "cache markers are not kept when the messages are rewritten")
    for name in request.keys() - content.keys() - {"model"}:  # Controls that the history changed on its way.
        body[name] = (body[name] if isinstance(body.get(name), dict) else {}) | request[name]
    return body | rewritten


def _rewrite(payload: Json, client: Codec, provider: Codec, exchange: ExchangeState) -> tuple[Json, Json]:
    request: Any
    request, unknown = validate_request(client.request_model, payload)
    for path in unknown:
        exchange.losses.add(path, _NOT_CARRIED)
    conversation = client.read_request(request, exchange)
    if exchange.compact:
        compaction.ask_for_summary(conversation)
    history.repair(conversation, exchange)
    media.fit_to_provider(conversation.turns, exchange)
    tools.offer(conversation, exchange)
    ids.fit_to_provider(conversation.turns, exchange)
    return request, provider.write_request(conversation, exchange)
