"""Every response and event that is written here fits the Open Responses specification as well as the SDK's types."""

import json
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from crosswire.translation import Failure
from crosswire.translation.codecs.openai_responses.wire_protocol import OPENAI_RESPONSES
from tests.support import sdk_views
from tests.support.protocols import CHAT, RESPONSES
from tests.translation.replying import call, chat_stream, chunk, exchange, run, sse, streamed, whole

SPEC = Path(__file__).parents[3] / "shared/specs/openresponses-2026-04-24.openapi.json"
pytestmark = pytest.mark.skipif(not SPEC.exists(), reason="the specification is not beside this checkout")

CITED = {"url_citation": {"url": "https://example.com", "title": "Example", "start_index": 0, "end_index": 2}}
READ = {"type": "function", "name": "read"}
REPLIES = {
    "text": chat_stream("Hi", " there", {"annotations": [CITED]}),
    "refusal": chat_stream({"refusal": "No."}),
    "reasoning": chat_stream({"reasoning_content": "Hm."}, "Hi"),
    "reasoning with no state": chat_stream({"content": [{"type": "thinking", "thinking": "Hm."}]}, "Hi"),
    "reasoning with no text": chat_stream({"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}, "Hi"),
    "calls": chat_stream("Look", call("{}", "read", index=0), call('{"a":1}', "read", index=1), finish="tool_calls"),
    "limit": chat_stream("Hi", finish="length"),
    "truncated call": chat_stream(call('{"a":', "read", index=0), finish="length"),
    "filtered": chat_stream("Hi", finish="content_filter"),
}
REQUESTS = {
    "bare": {},
    "partly given": {
        "tools": [READ],
        "tool_choice": {"type": "allowed_tools", "tools": [READ]},
        "reasoning": {"effort": "low"},
        "text": {"verbosity": "low"},
    },
    "nulls": dict.fromkeys(("tools", "tool_choice", "reasoning", "text", "temperature", "service_tier", "metadata")),
    "schema": {"text": {"format": {"type": "json_schema", "name": "answer", "schema": {"type": "object"}}}},
}


@cache
def schemas():
    found = json.loads(SPEC.read_text())["components"]["schemas"]
    # The specification allows only null here, and OpenAI's SDK only an object.
    found["JsonSchemaResponseFormat"]["properties"]["schema"] = {"type": "object"}
    return found


def check(name, value):
    schema = {"$ref": f"#/components/schemas/{name}", "components": {"schemas": schemas()}}
    Draft202012Validator(schema).validate(value)


def check_stream(stream):
    """Gives the events."""
    sdk_views.check_events(RESPONSES, stream)
    names = {
        schema["properties"]["type"]["enum"][0]: name
        for name, schema in schemas().items()
        if name.endswith("StreamingEvent")
    }
    events = [json.loads(line[5:]) for line in stream.splitlines() if line.startswith(b"data:")]
    for event in events:
        check(names[event["type"]], event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    return events


@pytest.mark.parametrize("name", REPLIES)
def test_each_kind_of_reply(name):
    last = check_stream(streamed(RESPONSES, CHAT, REPLIES[name], {"tools": [READ]}))[-1]["response"]
    assert (last["completed_at"] is not None) == (last["status"] == "completed")
    check("ResponseResource", whole(RESPONSES, CHAT, REPLIES[name], {"tools": [READ]}))


@pytest.mark.parametrize("name", REQUESTS)
def test_what_a_response_repeats_of_its_request(name):
    check_stream(streamed(RESPONSES, CHAT, chat_stream("Hi"), REQUESTS[name]))
    check("ResponseResource", whole(RESPONSES, CHAT, chat_stream("Hi"), REQUESTS[name]))


def test_given_values_are_repeated_and_the_rest_filled_in():
    fields = REQUESTS["partly given"] | {"prompt_cache_key": "key", "temperature": 0}
    response = whole(RESPONSES, CHAT, chat_stream("Hi"), fields)
    assert response["tools"] == [READ | {"description": None, "parameters": None, "strict": False}]
    assert response["reasoning"] == {"effort": "low", "summary": None}
    assert response["text"] == {"verbosity": "low", "format": {"type": "text"}}
    assert response["prompt_cache_key"] == "key"
    assert response["temperature"] == 0


@pytest.mark.parametrize("delta", [{"content": "Hi"}, {"reasoning_content": "Hm"}, call('{"a":', "read", index=0)])
def test_a_stream_that_fails(delta):
    events = check_stream(streamed(RESPONSES, CHAT, sse(chunk(delta), {"error": {"message": "Gone"}})))
    assert events[-1]["type"] == "response.failed"


@pytest.mark.parametrize("provider", [CHAT, RESPONSES])
def test_keep_alives_before_the_provider_has_answered(provider):
    reply = exchange(RESPONSES, provider).reply(stream=True)
    events = check_stream(reply.keep_alive() + reply.keep_alive() + reply.fail(Failure(504, "Too slow")))
    assert [event["type"] for event in events[-2:]] == ["response.in_progress", "response.failed"]


def test_a_compaction():
    payload = {"model": "m", "input": "Hello"}
    fields = {"input": OPENAI_RESPONSES.compaction_request(payload)["input"]}
    events = check_stream(run(exchange(RESPONSES, CHAT, fields).reply(stream=True), chat_stream("A summary")))
    response = events[-1]["response"]
    assert [item["type"] for item in response["output"]] == ["compaction"]
    check("CompactResource", OPENAI_RESPONSES.compaction_reply(response, payload))
