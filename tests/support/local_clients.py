"""Asks through the official SDKs, streamed or whole, and gives each protocol's reply in one form."""

from typing import NamedTuple

import anthropic
import openai

from tests.support.protocols import CHAT, MESSAGES, RESPONSES


class FailedResponseError(Exception):
    """The SDK raises nothing for a stream that ends in `response.failed`."""


API_ERRORS = (openai.APIError, anthropic.APIError, FailedResponseError)


class Heard(NamedTuple):
    text: str
    truncated: bool
    input_tokens: int
    output_tokens: int


def ask(protocol, url, model, turns, *, stream=False, limit=2, **fields):
    by_protocol = {RESPONSES: _by_responses, CHAT: _by_chat, MESSAGES: _by_messages}
    return by_protocol[protocol](url, turns, limit, stream, {"model": model, **fields})


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def _by_responses(url, turns, limit, stream, fields):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0).responses
    request = {"input": turns, "max_output_tokens": limit, **fields}
    if stream:
        with responses.stream(**request) as events:
            reply = list(events)[-1].response
    else:
        reply = responses.create(**request)
    if reply.error:
        raise FailedResponseError(f"{reply.error.code}: {reply.error.message}")
    truncated = reply.status == "incomplete" and reply.incomplete_details.reason == "max_output_tokens"
    return Heard(reply.output_text, truncated, reply.usage.input_tokens, reply.usage.output_tokens)


def _by_chat(url, turns, limit, stream, fields):
    completions = openai.OpenAI(base_url=f"{url}/v1", api_key="any", max_retries=0).chat.completions
    request = {"messages": turns, "max_tokens": limit, **fields}
    if stream:
        with completions.stream(**request, stream_options={"include_usage": True}) as events:
            reply = events.until_done().current_completion_snapshot
    else:
        reply = completions.create(**request)
    choice = reply.choices[0]
    truncated = choice.finish_reason == "length"
    return Heard(choice.message.content, truncated, reply.usage.prompt_tokens, reply.usage.completion_tokens)


def _by_messages(url, turns, limit, stream, fields):
    messages = anthropic.Anthropic(base_url=url, api_key="any", max_retries=0).messages
    request = {"messages": turns, "max_tokens": limit, **fields}
    if stream:
        with messages.stream(**request) as events:
            reply = events.get_final_message()
    else:
        reply = messages.create(**request)
    read = reply.usage.input_tokens + (reply.usage.cache_read_input_tokens or 0)
    return Heard(reply.content[-1].text, reply.stop_reason == "max_tokens", read, reply.usage.output_tokens)
