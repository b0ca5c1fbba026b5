"""The mock must refuse what Google refuses."""

import pytest

from tests.support import replies, sdk_views
from tests.support.protocols import GEMINI
from tests.support.replies import Answer, Call, Usage
from tests.support.vendor_rules import broken_rules

HI = {"role": "user", "parts": [{"text": "Hi"}]}
CALL = {"functionCall": {"name": "f", "args": {}}}
RESPONSE = {"role": "user", "parts": [{"function_response": {"name": "f", "response": {"output": "1"}}}]}


def step(**more):
    return {"role": "model", "parts": [CALL | more]}


def declaring(**function):
    return {"contents": [HI], "tools": {"functionDeclarations": [{"name": "f"} | function]}}


SIGNED = step(thoughtSignature="c2ln")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"contents": []}, "not specified"),
        ({"contents": [HI], "stream": True}, "Unknown name"),
        ({"contents": [HI | {"role": "system"}]}, "valid role"),
        ({"contents": [HI | {"parts": []}]}, "must not be empty"),
        ({"contents": [HI | {"parts": [{"type": "text"}]}]}, "Extra inputs"),
        ({"contents": [HI], "generationConfig": {"max_tokens": 1}}, "Extra inputs"),
        (
            {"contents": [HI], "generationConfig": {"thinkingConfig": {"thinkingBudget": 1, "thinking_level": "LOW"}}},
            "only one",
        ),
        (declaring(name="1f"), "Invalid function name"),
        (declaring(parameters={"type": "OBJECT", "additionalProperties": False}), "additionalProperties"),
        ({"contents": [SIGNED, RESPONSE]}, "must come after a user turn"),
        ({"contents": [HI, SIGNED]}, "no responses"),
        ({"contents": [HI, SIGNED, RESPONSE, RESPONSE]}, "must match"),
        ({"contents": [HI, step(), RESPONSE]}, "missing a thought_signature"),
        ({"contents": [HI, step(thoughtSignature="crosswire.1.x"), RESPONSE]}, "base64"),
        ({"contents": [HI, step(thoughtSignature="b3RoZXJz"), RESPONSE]}, "Corrupted"),
    ],
)
def test_each_rule_is_enforced(body, words):
    [rule] = broken_rules(GEMINI, body, issued={"c2ln": ""})
    assert words in rule


def test_only_the_current_turn_needs_signatures_and_a_stand_in_will_do():
    stood_in = step(thoughtSignature="skip_thought_signature_validator")
    said = {"role": "model", "parts": [{"text": "Done"}]}
    contents = [HI, step(), RESPONSE, said, HI, SIGNED, RESPONSE, stood_in, RESPONSE]
    assert broken_rules(GEMINI, {"contents": contents}, issued={"c2ln": ""}) == []


def test_the_sdk_reads_an_answer_as_it_was_meant():
    answer = Answer("Two words", "I think", "c2ln", [Call("f", {"a": 1})], usage=Usage(9, 5, 2))
    meant = sdk_views.Seen("Two words", "I think", "", [("f", {"a": 1})], "STOP", (9, 2, 5))
    sdk_views.check_whole(GEMINI, replies.whole(GEMINI, answer))
    assert sdk_views.see(GEMINI, replies.whole(GEMINI, answer)) == meant
    assert sdk_views.see(GEMINI, sdk_views.collect(GEMINI, b"".join(replies.frames(GEMINI, answer)))) == meant
