"""An OpenAI Chat Completions client on an Anthropic Messages provider."""

from crosswire.protocol.anthropic_messages import Request as ProviderRequest
from crosswire.protocol.openai_chat_completions import Request as ClientRequest
from crosswire.translation.codecs.anthropic_messages import controls as provider
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.openai_chat_completions import controls as client
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair
from crosswire.translation.rules import controls, openai_shared


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    client.take_stream_options(request)
    provider.put_limit(body, client.take_limit(request), exchange)
    controls.carry_sampling(request, body)
    provider.cap_temperature(body, exchange)
    provider.put_user(body, openai_shared.take_user(request))
    provider.put_stops(body, client.take_stops(request), exchange)
    effort, wants_summary = client.take_reasoning(request, exchange)
    provider.put_reasoning(body, effort, exchange, path="reasoning_effort", with_summary=wants_summary)
    provider.put_format(body, client.take_format(request), exchange)
    if exchange.target.prompt_caching:
        request.pop("prompt_cache_key", None)  # Cache markers do its work.


PAIR = Pair(OPENAI_CHAT_COMPLETIONS, ANTHROPIC_MESSAGES, map_controls)
