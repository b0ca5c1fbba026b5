"""An OpenAI Responses client on an Anthropic Messages provider."""

from crosswire.protocol.anthropic_messages import Request as ProviderRequest
from crosswire.protocol.openai_responses import Request as ClientRequest
from crosswire.translation.codecs.anthropic_messages import controls as provider
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.openai_responses import controls as client
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import controls, openai_shared


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    provider.put_limit(body, client.take_limit(request), exchange)
    controls.carry_sampling(request, body)
    provider.cap_temperature(body, exchange)
    provider.put_user(body, openai_shared.take_user(request))
    effort, wants_summary = client.take_reasoning(request)
    provider.put_reasoning(body, effort, exchange, path="reasoning.effort", with_summary=wants_summary)
    output_format, verbosity = client.take_text(request)
    provider.put_format(body, output_format, exchange)
    if verbosity:
        exchange.losses.add("text.verbosity", "Anthropic has no such control")
    if exchange.target.prompt_caching:
        request.pop("prompt_cache_key", None)  # Cache markers do its work.


PAIR = Pair(OPENAI_RESPONSES, ANTHROPIC_MESSAGES, map_controls)
