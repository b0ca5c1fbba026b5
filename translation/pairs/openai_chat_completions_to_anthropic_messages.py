"""An OpenAI Chat Completions client on an Anthropic Messages provider."""

from crosswire.protocol import Json
from crosswire.protocol.openai_chat_completions import Request
from crosswire.translation.codec import Pair
from crosswire.translation.codecs import anthropic_messages, openai_chat_completions
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import controls, reasoning, stops


def map_controls(request: Request, body: Json, exchange: ExchangeState) -> None:
    request.pop("stream_options", None)  # The reply writer honours it.
    controls.openai_to_anthropic(request, body, controls.chat_limit(request), exchange)
    wanted = stops.checked(request.pop("stop", None), "stop")
    # Anthropic refuses a stop sequence of white space alone.
    controls.put(body, "stop_sequences", [stop for stop in wanted if not stop.isspace()] or None)
    exchange.stops = [stop for stop in wanted if stop.isspace()]
    reasoning.ask_anthropic(body, request.pop("reasoning_effort", None), None, "reasoning_effort", exchange)
    if shape := request.pop("response_format", None):
        controls.format_for_anthropic(body, shape["type"], shape.get("json_schema", {}), "response_format", exchange)


PAIR = Pair(openai_chat_completions.CODEC, anthropic_messages.CODEC, map_controls)
