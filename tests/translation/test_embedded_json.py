"""JSON inside a request's strings is held to a limit of its own."""

import json

import pytest

from crosswire.translation import Exchange, Failure, embedded_json, envelope, new_context

RESPONSES, MESSAGES, GEMINI = "openai_responses", "anthropic_messages", "gemini_generate_content"
CONTEXT = new_context()
MANY = {"blocks": [{}] * 200}  # 402 values.
SEALED = envelope.seal(MESSAGES, CONTEXT.target.issuer, MANY)
BUNDLED = envelope.bundle([{"calls_before": 0, "text": "", "state": MANY}], labelled_like=SEALED)
SUMMARY = envelope.seal("compaction", "any", MANY | {"summary": "So far."})


def call(arguments):
    return {"type": "function_call", "call_id": "a", "name": "f", "arguments": json.dumps(arguments)}


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(embedded_json, "MAX_VALUES", 1000)


@pytest.mark.parametrize(
    ("client", "field", "item"),
    [
        (RESPONSES, "input", call(MANY)),
        (RESPONSES, "input", {"type": "reasoning", "summary": [], "encrypted_content": SEALED}),
        (RESPONSES, "input", {"type": "compaction", "encrypted_content": SUMMARY}),
        (GEMINI, "contents", {"role": "model", "parts": [{"text": "a", "thoughtSignature": BUNDLED}]}),
    ],
)
def test_values_are_added_up_over_the_request(client, field, item):
    question = {"input": {"role": "user", "content": "Hi"}, "contents": {"parts": [{"text": "Hi"}]}}[field]
    assert Exchange(client, MESSAGES, {"model": "m", field: [question, item, item]}, CONTEXT).request["messages"]
    with pytest.raises(Failure, match="1,000 JSON values") as raised:
        Exchange(client, MESSAGES, {"model": "m", field: [question, item, item, item]}, CONTEXT)
    assert raised.value.status == 413


def test_a_table_in_an_argument_is_one_value():
    table = "1,[2],{3}\n" * 5000
    exchange = Exchange(RESPONSES, MESSAGES, {"model": "m", "input": [call({"text": table})]}, CONTEXT)
    assert json.dumps(table) in json.dumps(exchange.request)
