"""An Anthropic Messages client on a Gemini provider."""

from crosswire.protocol.anthropic_messages import Request as ClientRequest
from crosswire.protocol.gemini_generate_content import Request as ProviderRequest
from crosswire.translation.codecs.anthropic_messages import controls as client
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.gemini_generate_content import controls as provider
from crosswire.translation.codecs.gemini_generate_content.wire_protocol import GEMINI_GENERATE_CONTENT
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    provider.put_limit(body, client.take_limit(request))
    provider.put_sampling(body, request)
    provider.put_stops(body, client.take_stops(request), exchange)
    wants_summary = client.wants_summary(request)
    effort = client.take_effort(request, exchange)
    provider.put_reasoning(body, effort, exchange, path="output_config.effort", with_summary=wants_summary)
    provider.put_format(body, client.take_format(request, exchange))
    client.drop_user_id(request, exchange)


PAIR = Pair(ANTHROPIC_MESSAGES, GEMINI_GENERATE_CONTENT, map_controls)
