"""An OpenAI Chat Completions client on an OpenAI Responses provider."""

from crosswire.protocol import Json
from crosswire.protocol.openai_chat_completions import Request
from crosswire.translation.codec import Pair
from crosswire.translation.codecs import openai_chat_completions, openai_responses
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import caching, controls, stops


def map_controls(request: Request, body: Json, exchange: ExchangeState) -> None:
    request.pop("stream_options", None)  # The reply writer honours it.
    controls.carry(request, body, *controls.SAMPLING, *controls.OPENAI_HINTS, "metadata")
    controls.limit_responses(body, controls.chat_limit(request), exchange)
    exchange.stops = stops.checked(request.pop("stop", None), "stop")
    if effort := request.pop("reasoning_effort", None):
        body["reasoning"] = {"effort": effort}
    text: Json = {}
    controls.carry(request, text, "verbosity")
    if shape := request.pop("response_format", None):
        text["format"] = {"type": shape["type"]}
        if shape["type"] == "json_schema":
            text["format"] |= {"strict": False} | controls.schema_fields(shape.get("json_schema", {}))
        elif shape["type"] == "json_object" and "json" in body.get("instructions", "").lower():
            # Both protocols want the word in a message, and here the system prompt is not one.
            body["input"].insert(0, {"type": "message", "role": "developer", "content": controls.ONLY_JSON})
    controls.put(body, "text", text or None)
    caching.add_cache_key(body, request.pop("prompt_cache_key", None), exchange)


PAIR = Pair(openai_chat_completions.CODEC, openai_responses.CODEC, map_controls)
