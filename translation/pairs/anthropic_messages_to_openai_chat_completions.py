"""An Anthropic Messages client on an OpenAI Chat Completions provider."""

from crosswire.protocol.anthropic_messages import Request as ClientRequest
from crosswire.protocol.openai_chat_completions import Request as ProviderRequest
from crosswire.translation.codecs.anthropic_messages import controls as client
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.openai_chat_completions import controls as provider
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import caching, controls


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    controls.carry_sampling(request, body)
    provider.put_limit(body, client.take_limit(request))
    provider.put_stops(body, client.take_stops(request), exchange)
    provider.put_effort(body, client.take_effort(request, exchange))
    provider.put_format(body, client.take_format(request, exchange))
    client.drop_user_id(request, exchange)
    caching.put_cache_key(body, None, exchange)


PAIR = Pair(ANTHROPIC_MESSAGES, OPENAI_CHAT_COMPLETIONS, map_controls)
