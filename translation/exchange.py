"""One request and its reply, between any two of the protocols."""

from typing import Any

from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, Protocol, WireError
from crosswire.protocol.validation import validate_request
from crosswire.translation import requests
from crosswire.translation.codec import Codec, Pair
from crosswire.translation.codecs import anthropic_messages, openai_chat_completions, openai_responses
from crosswire.translation.codecs.openai_chat_completions.relay import hides_usage
from crosswire.translation.context import Context
from crosswire.translation.conversation import Conversation
from crosswire.translation.events import Progress
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.pairs import (
    anthropic_messages_to_openai_chat_completions,
    anthropic_messages_to_openai_responses,
    openai_chat_completions_to_anthropic_messages,
    openai_chat_completions_to_openai_responses,
    openai_responses_to_anthropic_messages,
    openai_responses_to_openai_chat_completions,
)
from crosswire.translation.replies import ReplyTranslator
from crosswire.translation.rules import media

CODECS: dict[Protocol, Codec] = {
    ANTHROPIC: anthropic_messages.CODEC,
    CHAT: openai_chat_completions.CODEC,
    RESPONSES: openai_responses.CODEC,
}
PAIRS: dict[tuple[Protocol, Protocol], Pair] = {
    (ANTHROPIC, CHAT): anthropic_messages_to_openai_chat_completions.PAIR,
    (ANTHROPIC, RESPONSES): anthropic_messages_to_openai_responses.PAIR,
    (CHAT, ANTHROPIC): openai_chat_completions_to_anthropic_messages.PAIR,
    (CHAT, RESPONSES): openai_chat_completions_to_openai_responses.PAIR,
    (RESPONSES, ANTHROPIC): openai_responses_to_anthropic_messages.PAIR,
    (RESPONSES, CHAT): openai_responses_to_openai_chat_completions.PAIR,
}


class Exchange:
    """Translates the request at once, or raises `Failure`. The payload is never changed.

    With no payload there is no request, and a reply is translated for a client that declared nothing.
    """

    def __init__(
        self, request_protocol: Protocol, provider_protocol: Protocol, payload: Json | None, context: Context
    ) -> None:
        for protocol in (request_protocol, provider_protocol):
            if protocol not in CODECS:
                raise ValueError(f"unknown protocol {protocol!r}; the protocols are {', '.join(CODECS)}")
        stand_in = {"stream_options": {"include_usage": True}}
        self._exchange = ExchangeState(
            request_protocol, provider_protocol, stand_in if payload is None else payload, context
        )
        self._relays_reply = request_protocol == provider_protocol
        try:
            self.request = {} if payload is None else self._translate()
        except WireError as error:
            raise Failure(400, str(error), param=error.path) from None
        if request_protocol == provider_protocol == CHAT and hides_usage(self._exchange):
            self.request = self.request | {"stream_options": {"include_usage": True}}
        self.losses = self._exchange.losses

    def reply(self, *, stream: bool, progress: Progress | None = None) -> ReplyTranslator:
        """`stream` is what the client wants. `progress` carries on a stream that an earlier attempt opened."""
        exchange = self._exchange
        codecs = CODECS[exchange.client], CODECS[exchange.provider]
        return ReplyTranslator(exchange, *codecs, progress or Progress(), stream=stream, relay=self._relays_reply)

    def _translate(self) -> Json:
        exchange = self._exchange
        if not isinstance(exchange.payload, dict):
            raise WireError("the request must be a JSON object")
        if exchange.client != exchange.provider:
            return requests.translate(PAIRS[exchange.client, exchange.provider], exchange)
        requests.check_outline(exchange)
        codec = CODECS[exchange.client]
        unreadable = media.holds_unreadable(exchange.payload.get("messages") or exchange.payload.get("input"), exchange)
        beyond_blocks = _beyond_blocks(exchange.payload) if exchange.client == CHAT else []
        rewrites_reply = exchange.target.rewrite_replies and not beyond_blocks
        if not (unreadable or rewrites_reply or codec.needs_lowering(exchange.payload, exchange)):
            return codec.prepare_relay(exchange.payload, exchange)
        try:
            body = requests.lower(codec, exchange)
        except Failure:
            if unreadable or exchange.client != CHAT:
                raise
            # It holds what a conversation cannot, such as audio, and the provider may well take that.
            self._exchange = exchange = ExchangeState(
                exchange.client, exchange.provider, exchange.payload, exchange.context
            )
            return codec.prepare_relay(exchange.payload, exchange)
        unchanged = all(name == tool.name and tool.kind == "function" for name, tool in exchange.tools.items())
        self._relays_reply = exchange.client == CHAT and unchanged and not rewrites_reply
        for name in () if self._relays_reply else beyond_blocks:
            exchange.losses.add(name, "the reply is rebuilt for the sake of its tools, and has no place for this")
        return body


def _beyond_blocks(payload: Json) -> list[str]:
    """The fields that ask for more of a Chat reply than blocks can hold."""
    asked = [name for name in ("logprobs", "audio", "functions") if payload.get(name)]
    return asked if payload.get("n") in (None, 1) else [*asked, "n"]


def read_conversation(protocol: Protocol, payload: Json, context: Context) -> Conversation:
    """Return what a request says to the model, as it stands. Raises `Failure` or `WireError`."""
    codec = CODECS[protocol]
    content = {name: value for name, value in payload.items() if name == "model" or name in codec.conversation_fields}
    request: Any
    request, _ = validate_request(codec.request_model, content)
    return codec.read_request(request, ExchangeState(protocol, protocol, payload, context))


def error_body(protocol: Protocol, failure: Failure) -> Json:
    return CODECS[protocol].write_error(failure)
