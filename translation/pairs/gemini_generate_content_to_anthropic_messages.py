"""A Gemini client on an Anthropic Messages provider."""

from crosswire.protocol.anthropic_messages import Request as ProviderRequest
from crosswire.protocol.gemini_generate_content import Request as ClientRequest
from crosswire.translation.codecs.anthropic_messages import controls as provider
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.gemini_generate_content import controls as client
from crosswire.translation.codecs.gemini_generate_content.wire_protocol import GEMINI_GENERATE_CONTENT
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import controls


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    wanted = client.take(request, exchange)
    provider.put_limit(body, wanted.limit, exchange)
    controls.carry_sampling(wanted.sampling, body)
    provider.cap_temperature(body, exchange)
    provider.put_stops(body, wanted.stops, exchange)
    provider.put_reasoning(body, wanted.effort, exchange, path=client.EFFORT_PATH, with_summary=wanted.wants_summary)
    provider.put_format(body, wanted.output_format, exchange)


PAIR = Pair(GEMINI_GENERATE_CONTENT, ANTHROPIC_MESSAGES, map_controls)
