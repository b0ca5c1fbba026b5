"""A Gemini client on an OpenAI Chat Completions provider."""

from crosswire.protocol.gemini_generate_content import Request as ClientRequest
from crosswire.protocol.openai_chat_completions import Request as ProviderRequest
from crosswire.translation.codecs.gemini_generate_content import controls as client
from crosswire.translation.codecs.gemini_generate_content.wire_protocol import GEMINI_GENERATE_CONTENT
from crosswire.translation.codecs.openai_chat_completions import controls as provider
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import caching, controls


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    wanted = client.take(request, exchange)
    provider.put_limit(body, wanted.limit)
    controls.carry_sampling(wanted.sampling, body)
    provider.put_stops(body, wanted.stops, exchange)
    provider.put_effort(body, wanted.effort)
    provider.put_format(body, wanted.output_format)
    caching.put_cache_key(body, None, exchange)


PAIR = Pair(GEMINI_GENERATE_CONTENT, OPENAI_CHAT_COMPLETIONS, map_controls)
