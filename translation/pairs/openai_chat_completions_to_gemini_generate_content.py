"""An OpenAI Chat Completions client on a Gemini provider."""

from crosswire.protocol.gemini_generate_content import Request as ProviderRequest
from crosswire.protocol.openai_chat_completions import Request as ClientRequest
from crosswire.translation.codecs.gemini_generate_content import controls as provider
from crosswire.translation.codecs.gemini_generate_content.wire_protocol import GEMINI_GENERATE_CONTENT
from crosswire.translation.codecs.openai_chat_completions import controls as client
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.pair import Pair


def map_controls(request: ClientRequest, body: ProviderRequest, exchange: ExchangeState) -> None:
    client.take_stream_options(request)
    provider.put_limit(body, client.take_limit(request))
    provider.put_sampling(body, request)
    provider.put_stops(body, client.take_stops(request), exchange)
    names_an_effort = bool(request.get("reasoning_effort"))
    effort, wants_summary = client.take_reasoning(request, exchange)
    # A standard Chat client cannot ask for thoughts, so one that names an effort is shown them.
    provider.put_reasoning(
        body, effort, exchange, path="reasoning_effort", with_summary=wants_summary or names_an_effort
    )
    provider.put_format(body, client.take_format(request))


PAIR = Pair(OPENAI_CHAT_COMPLETIONS, GEMINI_GENERATE_CONTENT, map_controls)
