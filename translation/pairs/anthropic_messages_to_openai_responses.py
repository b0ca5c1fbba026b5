"""An Anthropic Messages client on an OpenAI Responses provider."""

from crosswire.protocol import Json
from crosswire.protocol.anthropic_messages import Request
from crosswire.translation.codec import Pair
from crosswire.translation.codecs import anthropic_messages, openai_responses
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import caching, controls, reasoning, stops


def map_controls(request: Request, body: Json, exchange: ExchangeState) -> None:
    controls.carry(request, body, *controls.SAMPLING)
    controls.limit_responses(body, request.pop("max_tokens", None), exchange)
    exchange.stops = stops.checked(request.pop("stop_sequences", None), "stop_sequences")
    thinking, config = request.pop("thinking", None), request.pop("output_config", None) or {}
    wanted: Json = {}
    controls.put(wanted, "effort", reasoning.effort_for_openai(thinking, config.get("effort"), exchange))
    if thinking and thinking["type"] != "disabled" and thinking.get("display") not in (None, "omitted"):
        wanted["summary"] = "auto"
    controls.put(body, "reasoning", wanted or None)
    if schema := controls.schema_for_openai(request, config, exchange):
        body["text"] = {"format": {"type": "json_schema", **schema}}
    caching.key_from_user_id(request, body, exchange)


PAIR = Pair(anthropic_messages.CODEC, openai_responses.CODEC, map_controls)
