"""An OpenAI Responses client on an OpenAI Chat Completions provider."""

from crosswire.protocol.openai_chat_completions import Request as ProviderRequest
from crosswire.protocol.openai_responses import Request as ClientRequest
from crosswire.translation.codecs.openai_chat_completions import controls as provider
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.codecs.openai_responses import controls as client
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import caching, controls, openai_shared


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    controls.carry_sampling(request, body)
    openai_shared.carry_hints(request, body)
    provider.put_limit(body, client.take_limit(request))
    effort, _ = client.take_reasoning(request)
    provider.put_effort(body, effort)
    output_format, verbosity = client.take_text(request)
    provider.put_format(body, output_format)
    if verbosity and exchange.target.full_dialect:
        body["verbosity"] = verbosity
    elif verbosity:
        exchange.losses.add("text.verbosity", "only OpenAI's own models take it")
    caching.put_cache_key(body, request.pop("prompt_cache_key", None), exchange)


PAIR = Pair(OPENAI_RESPONSES, OPENAI_CHAT_COMPLETIONS, map_controls)
