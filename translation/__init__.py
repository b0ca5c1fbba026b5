"""Pure conversion between OpenAI Responses, OpenAI Chat Completions, Anthropic Messages and Gemini."""

from crosswire.translation.context import Context, Target
from crosswire.translation.exchange import Exchange, error_body
from crosswire.translation.failure import Failure
from crosswire.translation.library import new_context, translate_request, translate_response, translate_stream
from crosswire.translation.losses import Loss

__all__ = [
    "Context",
    "Exchange",
    "Failure",
    "Loss",
    "Target",
    "error_body",
    "new_context",
    "translate_request",
    "translate_response",
    "translate_stream",
]
