"""An OpenAI Chat Completions client on an OpenAI Responses provider."""

from crosswire.protocol.openai_chat_completions import Request as ClientRequest
from crosswire.protocol.openai_responses import Request as ProviderRequest
from crosswire.translation.codecs.openai_chat_completions import controls as client
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.codecs.openai_responses import controls as provider
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import caching, controls, openai_shared


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    client.take_stream_options(request)
    controls.carry_sampling(request, body)
    openai_shared.carry_hints(request, body)
    metadata = request.pop("metadata", None)
    if metadata is not None:
        body["metadata"] = metadata
    provider.put_limit(body, client.take_limit(request), exchange)
    provider.put_stops(client.take_stops(request), exchange)
    effort, wants_summary = client.take_reasoning(request, exchange)
    provider.put_reasoning(body, effort, with_summary=wants_summary)
    provider.put_text(body, client.take_format(request), request.pop("verbosity", None))
    caching.put_cache_key(body, request.pop("prompt_cache_key", None), exchange)


PAIR = Pair(OPENAI_CHAT_COMPLETIONS, OPENAI_RESPONSES, map_controls)
