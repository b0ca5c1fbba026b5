"""An Anthropic Messages client on an OpenAI Chat Completions provider."""

from crosswire.protocol import Json
from crosswire.protocol.anthropic_messages import Request
from crosswire.translation.codec import Pair
from crosswire.translation.codecs import anthropic_messages, openai_chat_completions
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import caching, controls, reasoning, stops


def map_controls(request: Request, body: Json, exchange: ExchangeState) -> None:
    controls.carry(request, body, *controls.SAMPLING)
    controls.put(body, "max_completion_tokens", request.pop("max_tokens", None))
    controls.ask_chat_for_usage(body)
    wanted = stops.checked(request.pop("stop_sequences", None), "stop_sequences")
    controls.put(body, "stop", wanted[: exchange.target.max_stop_sequences] or None)
    exchange.stops = wanted[exchange.target.max_stop_sequences :]
    thinking, config = request.pop("thinking", None), request.pop("output_config", None) or {}
    controls.put(body, "reasoning_effort", reasoning.effort_for_openai(thinking, config.get("effort"), exchange))
    if schema := controls.schema_for_openai(request, config, exchange):
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    caching.key_from_user_id(request, body, exchange)


PAIR = Pair(anthropic_messages.CODEC, openai_chat_completions.CODEC, map_controls)
