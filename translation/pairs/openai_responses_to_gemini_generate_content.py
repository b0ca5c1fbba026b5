"""An OpenAI Responses client on a Gemini provider."""

from crosswire.protocol.gemini_generate_content import Request as ProviderRequest
from crosswire.protocol.openai_responses import Request as ClientRequest
from crosswire.translation.codecs.gemini_generate_content import controls as provider
from crosswire.translation.codecs.gemini_generate_content.wire_protocol import GEMINI_GENERATE_CONTENT
from crosswire.translation.codecs.openai_responses import controls as client
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    provider.put_limit(body, client.take_limit(request))
    provider.put_sampling(body, request)
    effort, wants_summary = client.take_reasoning(request)
    provider.put_reasoning(body, effort, exchange, path="reasoning.effort", with_summary=wants_summary)
    output_format, verbosity = client.take_text(request)
    provider.put_format(body, output_format)
    if verbosity:
        exchange.losses.add("text.verbosity", "Gemini has no such control")


PAIR = Pair(OPENAI_RESPONSES, GEMINI_GENERATE_CONTENT, map_controls)
