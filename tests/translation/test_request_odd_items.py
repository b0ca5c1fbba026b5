"""One odd item or value must not end a conversation for good."""

import json
from base64 import b64encode
from copy import deepcopy

import pytest

from crosswire.translation import Context, Exchange, Target
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.translation.asking import Call, File, ask

THREE = (RESPONSES, CHAT, MESSAGES)
JPEG = b64encode(b"\xff\xd8\xff\xe0\x00\x10JFIF\x00\x01\x01\x00").decode()
WEBP = b64encode(b"RIFF\n\x00\x00\x00WEBPVP8 ").decode()
PAGED = {"type": "object", "properties": {"$skip": {"type": "integer"}, "_skip": {}, "a[]": {}}, "required": ["$skip"]}


def translate(client, provider, payload, **target):
    before = deepcopy(payload)
    exchange = Exchange(client, provider, payload, Context("seed", 0, Target(**target)))
    assert payload == before
    return exchange


@pytest.mark.parametrize("provider", THREE)
def test_an_output_with_no_call_id_is_an_orphan_result(provider):
    orphan = {"type": "function_call_output", "name": "automation_update", "output": "Saved."}
    sent = json.dumps(
        translate(RESPONSES, provider, ask(RESPONSES, ("user", "Hi"), orphan), full_dialect=False).request
    )
    assert "[Result of tool call automation_update]" in sent and "Saved." in sent
    assert "function_call_output" not in sent and "tool_result" not in sent


@pytest.mark.parametrize(("data", "true_type"), [(JPEG, "image/jpeg"), (WEBP, "image/webp"), ("AAAA", "image/png")])
@pytest.mark.parametrize("provider", THREE)
@pytest.mark.parametrize("client", THREE)
def test_an_images_type_comes_from_its_bytes(client, provider, data, true_type):
    image = File("image/png", data)
    payload = ask(client, ("user", image), ("assistant", Call("call_1")), ("result", "call_1", image))
    sent = json.dumps(translate(client, provider, payload).request)
    assert (sent.count(true_type), sent.count("image/"), sent.count(data)) == (2, 2, 2)


@pytest.mark.parametrize(
    ("client", "field", "value"),
    [
        (CHAT, "max_tokens", -1),
        (CHAT, "max_tokens", 0),
        (CHAT, "max_completion_tokens", -1),
        (RESPONSES, "max_output_tokens", -1),
        (MESSAGES, "max_tokens", -1),
    ],
)
def test_a_negative_limit_is_no_limit(client, field, value):
    for provider in set(THREE) - {client}:
        request = translate(client, provider, ask(client, **{field: value})).request
        limits = {name: limit for name, limit in request.items() if name.startswith("max_")}
        assert limits == ({"max_tokens": 32_000} if provider == MESSAGES else {})


@pytest.mark.parametrize(
    ("fields", "effort", "summary"),
    [
        ({"reasoning": {"effort": "high"}}, "high", True),
        ({"reasoning": {"effort": "low", "exclude": True}}, "low", False),
        ({"reasoning": {"max_tokens": 2000}}, "low", True),
        ({"reasoning": {"enabled": True}}, "medium", True),
        ({"reasoning": {"enabled": False}}, "none", False),
        ({"thinking": {"type": "enabled", "budget_tokens": 10_000}}, "high", True),
        ({"thinking": {"type": "enabled"}, "reasoning_effort": "max"}, "max", True),
        ({"thinking": {"type": "disabled"}, "reasoning_effort": "high"}, "none", False),
        ({"enable_thinking": False}, "none", False),
        ({"reasoning": {"enabled": True, "exclude": True}}, "medium", False),
    ],
)
def test_another_vendors_reasoning_control_at_the_chat_path_is_one(fields, effort, summary):
    payload = ask(CHAT, **fields)
    assert translate(CHAT, RESPONSES, payload).request["reasoning"] == {"effort": effort} | (
        {"summary": "auto"} if summary else {}
    )
    for_claude = translate(CHAT, MESSAGES, payload).request
    if effort == "none":
        assert for_claude["thinking"] == {"type": "disabled"}
    else:
        assert (for_claude["output_config"]["effort"], "thinking" in for_claude) == (effort, summary)
    assert translate(CHAT, CHAT, payload).request == ask(CHAT, reasoning_effort=effort)
    assert translate(CHAT, CHAT, payload, full_dialect=False).request == payload


def test_a_reasoning_control_of_an_unknown_shape_is_a_listed_loss():
    exchange = translate(CHAT, RESPONSES, ask(CHAT, thinking=["hard"]))
    assert ("reasoning" in exchange.request, [loss.path for loss in exchange.losses]) == (False, ["thinking"])
