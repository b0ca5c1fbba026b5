"""What the official SDKs make of a reply's bytes, with no socket."""

import json
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated

import anthropic
import httpx2
import openai
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import Field, TypeAdapter

from tests.support import gemini_views
from tests.support.protocols import CHAT, GEMINI, MESSAGES, RESPONSES

API_ERRORS = (openai.APIError, anthropic.APIError, gemini_views.APIError)
_WHOLE = {MESSAGES: anthropic.types.Message, CHAT: ChatCompletion, RESPONSES: Response}
_EVENT = {MESSAGES: anthropic.types.RawMessageStreamEvent, CHAT: ChatCompletionChunk, RESPONSES: ResponseStreamEvent}
_adapter = cache(TypeAdapter)
_next_body = []


@dataclass
class Seen:
    """A reply's meaning. The ending and the usage are in its protocol's own terms."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); arguments that are not JSON stay text.
    ending: str | None = None
    usage: tuple = ()  # Input, read from the cache, output.


def events(stream):
    lines = [line[5:] for line in stream.splitlines() if line.startswith(b"data:")]
    return [json.loads(line) for line in lines if line.strip() != b"[DONE]"]


def check_whole(protocol, reply):
    if protocol == GEMINI:
        gemini_views.check(reply)
    else:
        _adapter(_WHOLE[protocol]).validate_json(json.dumps(reply), strict=True)


def check_events(protocol, stream):
    for event in events(stream):
        if protocol == GEMINI:
            gemini_views.check(event)
        elif event != {"type": "ping"}:  # The SDK skips it, and so has no type for it.
            _event_adapter(protocol).validate_json(json.dumps(event), strict=True)


@cache
def _event_adapter(protocol):
    """The SDKs choose a union's member by metadata of their own, which pydantic does not read."""
    model = _EVENT[protocol]
    return TypeAdapter(model if protocol == CHAT else Annotated[model, Field(discriminator="type")])


@cache
def _client(sdk):
    def answer(_request):
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=_next_body.pop())

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    return sdk(api_key="x", base_url="http://sdk.invalid", max_retries=0, http_client=http)


def collect(protocol, stream):
    """The whole reply that the SDK's accumulator builds. Raises what the SDK raises."""
    if protocol == GEMINI:
        return gemini_views.collect(stream)
    _next_body.append(stream)
    if protocol == MESSAGES:
        with _client(anthropic.Anthropic).messages.stream(model="m", max_tokens=1, messages=[]) as reading:
            whole = reading.get_final_message()
    elif protocol == RESPONSES:
        with _client(openai.OpenAI).responses.stream(model="m", input="") as reading:
            whole = list(reading)[-1].response
        _check_lifecycle(events(stream))
    else:
        with _client(openai.OpenAI).chat.completions.stream(model="m", messages=[]) as reading:
            whole = reading.until_done().current_completion_snapshot
    return whole.model_dump(mode="json", exclude_unset=True, warnings=False)


def _check_lifecycle(stream):
    """The SDK takes the last event's word, so here the deltas and the done items are held against it."""
    numbers = [event["sequence_number"] for event in stream]
    assert numbers == sorted(set(numbers))
    for index, item in enumerate(stream[-1]["response"]["output"]):
        own = [event for event in stream if event.get("output_index") == index]
        assert own[0]["type"] == "response.output_item.added"
        assert {event.get("item_id") or event["item"]["id"] for event in own} == {item["id"]}
        if item.get("status") != "incomplete":
            assert (own[-1]["type"], own[-1]["item"]) == ("response.output_item.done", item)
        if item["type"] != "tool_search_call":
            said = "".join(part.get("text") or part["refusal"] for part in item.get("content", item.get("summary", ())))
            assert "".join(event.get("delta", "") for event in own) == item.get("arguments", item.get("input", said))


def see(protocol, reply):
    if protocol == GEMINI:
        return Seen(**gemini_views.see(reply))
    usage = reply.get("usage") or {}
    if protocol == MESSAGES:
        blocks = reply["content"]
        calls = [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
        counts = usage["input_tokens"], usage.get("cache_read_input_tokens"), usage["output_tokens"]
        return Seen(_all(blocks, "text"), _all(blocks, "thinking"), "", calls, reply["stop_reason"], counts)
    if protocol == CHAT:
        message, ending = reply["choices"][0]["message"], reply["choices"][0]["finish_reason"]
        calls = [_call(call.get("function") or call["custom"]) for call in message.get("tool_calls") or ()]
        counts = usage and (
            usage["prompt_tokens"],
            usage["prompt_tokens_details"]["cached_tokens"],
            usage["completion_tokens"],
        )
        texts = (message.get(name) or "" for name in ("content", "reasoning_content", "refusal"))
        return Seen(*texts, calls, ending, counts)
    items = reply["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    thoughts = [part for item in items for part in item.get("summary", ())]
    calls = [_call(item) for item in items if "call_id" in item and item["status"] == "completed"]
    ending = (reply["incomplete_details"] or {}).get("reason") or reply["status"]
    counts = usage and (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"], usage["output_tokens"])
    return Seen(_all(parts, "text"), _all(thoughts, "text"), _all(parts, "refusal"), calls, ending, counts)


def _all(parts, name):
    return "".join(part.get(name) or "" for part in parts)


def _call(call):
    name, given = call.get("name", "tool_search"), call.get("arguments")
    try:
        return name, json.loads(given)
    except (TypeError, ValueError):
        return name, call.get("input", given)
