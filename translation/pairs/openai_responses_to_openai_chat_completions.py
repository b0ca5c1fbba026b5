"""An OpenAI Responses client on an OpenAI Chat Completions provider."""

from crosswire.protocol import Json
from crosswire.protocol.openai_responses import Request
from crosswire.translation.codec import Pair
from crosswire.translation.codecs import openai_chat_completions, openai_responses
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import caching, controls


def map_controls(request: Request, body: Json, exchange: ExchangeState) -> None:
    controls.carry(request, body, *controls.SAMPLING, *controls.OPENAI_HINTS)
    controls.put(body, "max_completion_tokens", request.pop("max_output_tokens", None))
    controls.ask_chat_for_usage(body)
    # A summary needs no asking for: Chat providers send whatever reasoning they have.
    controls.put(body, "reasoning_effort", (request.pop("reasoning", None) or {}).get("effort"))
    text = request.pop("text", None) or {}
    if (shape := text.get("format")) and shape["type"] != "text":
        body["response_format"] = {"type": shape["type"]}
        if shape["type"] == "json_schema":
            body["response_format"]["json_schema"] = controls.schema_fields(shape)
    if exchange.target.full_dialect:
        controls.put(body, "verbosity", text.get("verbosity"))
    elif text.get("verbosity"):
        exchange.losses.add("text.verbosity", "only OpenAI's own models take it")
    caching.add_cache_key(body, request.pop("prompt_cache_key", None), exchange)


PAIR = Pair(openai_responses.CODEC, openai_chat_completions.CODEC, map_controls)
