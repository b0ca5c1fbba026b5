"""The edits that a provider's profile makes, in each protocol's own terms."""

import json

import pytest

from crosswire.translation.losses import Losses
from crosswire.translation.registry import WIRES
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES, question

SCHEMA = {"type": "object", "properties": {"altitude": {"type": "integer"}}}
BY_SCHEMA = {
    RESPONSES: {"text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}},
    CHAT: {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}},
    MESSAGES: {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    GEMINI: {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": SCHEMA}},
}
ANY_OBJECT = {
    RESPONSES: {"text": {"format": {"type": "json_object"}}},
    CHAT: {"response_format": {"type": "json_object"}},
    MESSAGES: {},
    GEMINI: {"generationConfig": {"responseMimeType": "application/json"}},
}
PROMPT_FIELDS = {RESPONSES: "input", CHAT: "messages", MESSAGES: "system", GEMINI: "systemInstruction"}


def editing(protocol, fields):
    losses = Losses()
    return WIRES[protocol].editor(question(protocol, "m") | fields, losses), losses


@pytest.mark.parametrize(
    ("path", "fields"), [("user", {"user": None}), ("reasoning.summary", {"reasoning": {"summary": None}})]
)
def test_a_field_that_the_provider_does_not_know_is_dropped_even_if_it_is_null(path, fields):
    editor, losses = editing(RESPONSES, fields)
    editor.drop_field(path, "unknown")
    assert (editor.body, list(losses)) == (question(RESPONSES, "m"), [])


def test_null_controls_are_dropped_for_a_model_that_takes_none():
    editor, losses = editing(CHAT, {"temperature": None, "reasoning_effort": None})
    editor.drop_sampling("none", keep={})
    editor.set_effort(None, "none")
    assert (editor.body, list(losses)) == (question(CHAT, "m"), [])


def test_a_rejection_may_be_about_a_null_field_but_null_is_no_user_id():
    editor, _ = editing(CHAT, {"user": None, "thinking": None})
    assert (editor.hints(), editor.reasoning_objects(), editor.user_ids()) == ({"user": None}, {"thinking": None}, {})


@pytest.mark.parametrize("protocol", ALL_PROTOCOLS)
def test_a_provider_that_enforces_no_schema_reads_it_in_the_prompt(protocol):
    editor, losses = editing(protocol, BY_SCHEMA[protocol])
    editor.ask_for_json_by("object")
    body = dict(editor.body)
    assert "altitude" in json.dumps(body.pop(PROMPT_FIELDS[protocol]))
    assert "altitude" not in json.dumps(body)
    assert body.items() >= ANY_OBJECT[protocol].items()
    assert len(losses) == 1


def test_the_schema_joins_a_chat_requests_own_system_message():
    """Many chat templates take only one."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    editor, _ = editing(CHAT, BY_SCHEMA[CHAT] | {"messages": messages})
    editor.ask_for_json_by("object")
    system, user = editor.body["messages"]
    assert system["content"].startswith("Be brief.\n\n") and "altitude" in system["content"]
    assert user == messages[1]


@pytest.mark.parametrize("protocol", [RESPONSES, CHAT, GEMINI])
def test_a_provider_that_needs_a_schema_gets_one_for_any_object(protocol):
    editor, losses = editing(protocol, ANY_OBJECT[protocol])
    editor.ask_for_json_by("schema")
    assert '{"type": "object"}' in json.dumps(editor.body)
    assert not losses
