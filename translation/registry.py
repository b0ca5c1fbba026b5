"""The protocols and the pairs. Outside the codecs and the pairs, this is the only module that names one."""

import re
from typing import Any, NamedTuple

from crosswire.protocol import Protocol
from crosswire.translation.codecs.anthropic_messages.wire_protocol import ANTHROPIC_MESSAGES
from crosswire.translation.codecs.gemini_generate_content.wire_protocol import GEMINI_GENERATE_CONTENT
from crosswire.translation.codecs.openai_chat_completions.wire_protocol import OPENAI_CHAT_COMPLETIONS
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from crosswire.translation.pair import Pair
from crosswire.translation.pairs import (
    anthropic_messages_to_gemini_generate_content,
    anthropic_messages_to_openai_chat_completions,
    anthropic_messages_to_openai_responses,
    gemini_generate_content_to_anthropic_messages,
    gemini_generate_content_to_openai_chat_completions,
    gemini_generate_content_to_openai_responses,
    openai_chat_completions_to_anthropic_messages,
    openai_chat_completions_to_gemini_generate_content,
    openai_chat_completions_to_openai_responses,
    openai_responses_to_anthropic_messages,
    openai_responses_to_gemini_generate_content,
    openai_responses_to_openai_chat_completions,
)
from crosswire.translation.wire import Endpoint, Wire

_WIRES: tuple[Wire, ...] = (OPENAI_RESPONSES, OPENAI_CHAT_COMPLETIONS, ANTHROPIC_MESSAGES, GEMINI_GENERATE_CONTENT)
_PAIRS: tuple[Pair[Any, Any], ...] = (
    anthropic_messages_to_gemini_generate_content.PAIR,
    anthropic_messages_to_openai_chat_completions.PAIR,
    anthropic_messages_to_openai_responses.PAIR,
    gemini_generate_content_to_anthropic_messages.PAIR,
    gemini_generate_content_to_openai_chat_completions.PAIR,
    gemini_generate_content_to_openai_responses.PAIR,
    openai_chat_completions_to_anthropic_messages.PAIR,
    openai_chat_completions_to_gemini_generate_content.PAIR,
    openai_chat_completions_to_openai_responses.PAIR,
    openai_responses_to_anthropic_messages.PAIR,
    openai_responses_to_gemini_generate_content.PAIR,
    openai_responses_to_openai_chat_completions.PAIR,
)

WIRES: dict[Protocol, Wire] = {wire.name: wire for wire in _WIRES}
PAIRS = {(pair.client.name, pair.provider.name): pair for pair in _PAIRS}
PROTOCOLS = tuple(WIRES)

# For a request or a provider that shows no sign of its protocol: the one that most programs speak.
COMMONEST: Wire = OPENAI_CHAT_COMPLETIONS
# What the clients speak that Crosswire sets up by name.
CLAUDE_CODE: Wire = ANTHROPIC_MESSAGES
CODEX: Wire = OPENAI_RESPONSES
GEMINI_CLI: Wire = GEMINI_GENERATE_CONTENT


def another_than(client: Protocol) -> Wire:
    """For the built-in model `demo`, whose reply must go through a translation to prove anything."""
    if client == COMMONEST.name:
        return ANTHROPIC_MESSAGES
    return COMMONEST


class EndpointMatch(NamedTuple):
    wire: Wire
    endpoint: Endpoint
    prefix: str  # What comes before the endpoint's own path.
    name: str  # The id or the model in the path.


def find_endpoints(method: str, path: str) -> list[EndpointMatch]:
    """Those that the path ends in. There are several where protocols share a path, as for the list of models."""
    found = []
    for wire in _WIRES:
        for endpoint in wire.endpoints:
            if endpoint.method != method:
                continue
            match = re.search(_pattern(endpoint), path)
            if match:
                found.append(EndpointMatch(wire, endpoint, path[: match.start()], "".join(match.groups())))
    return found


def _pattern(endpoint: Endpoint) -> str:
    return endpoint.path.replace("{id}", "([^/]+)").replace("{model}", "(.+)") + "$"
