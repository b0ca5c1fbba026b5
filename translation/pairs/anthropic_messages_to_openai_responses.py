"""An Anthropic Messages client on an OpenAI Responses provider."""

from crosswire.protocol.anthropic_messages import Request as ClientRequest
from crosswire.protocol.openai_responses import Request as ProviderRequest
from crosswire.translation.codecs.anthropic_messages import controls as client
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.openai_responses import controls as provider
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import caching, controls


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    controls.carry_sampling(request, body)
    provider.put_limit(body, client.take_limit(request), exchange)
    provider.put_stops(client.take_stops(request), exchange)
    wants_summary = client.wants_summary(request)
    provider.put_reasoning(body, client.take_effort(request, exchange), with_summary=wants_summary)
    provider.put_text(body, client.take_format(request, exchange))
    client.drop_user_id(request, exchange)
    caching.put_cache_key(body, None, exchange)


PAIR = Pair(ANTHROPIC_MESSAGES, OPENAI_RESPONSES, map_controls)
