"""An OpenAI Responses client on an Anthropic Messages provider."""

from crosswire.protocol import Json
from crosswire.protocol.openai_responses import Request
from crosswire.translation.codec import Pair
from crosswire.translation.codecs import anthropic_messages, openai_responses
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import controls, reasoning


def map_controls(request: Request, body: Json, exchange: ExchangeState) -> None:
    controls.openai_to_anthropic(request, body, request.pop("max_output_tokens", None), exchange)
    wanted = request.pop("reasoning", None) or {}
    summary = wanted.get("summary") or wanted.get("generate_summary")
    reasoning.ask_anthropic(body, wanted.get("effort"), summary, "reasoning.effort", exchange)
    text = request.pop("text", None) or {}
    if shape := text.get("format"):
        controls.format_for_anthropic(body, shape["type"], shape, "text.format", exchange)
    if text.get("verbosity"):
        exchange.losses.add("text.verbosity", "Anthropic has no such control")


PAIR = Pair(openai_responses.CODEC, anthropic_messages.CODEC, map_controls)
