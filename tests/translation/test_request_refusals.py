"""A bad request is a 400 with a path, which never quotes the prompt."""

import pytest

from crosswire.translation import Failure, translate_request
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation.asking import IMAGE, PDF, THIRD_PARTY, Call, ask, each_route, out_of, refusal, send, tool

SECRET = "my private prompt"
USE = {"type": "tool_use", "id": "a", "name": "read", "input": {"path": SECRET}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": SECRET}
BAD = [
    (MESSAGES, [{"role": SECRET, "content": "Hi"}], {}, "messages[0].role"),
    (MESSAGES, [{"role": "user"}], {}, "messages[0].content"),
    (MESSAGES, [("user", {"type": "text", "text": [SECRET]})], {}, "messages[0].content[0].text"),
    (MESSAGES, [{"role": "user", "content": [SECRET]}], {}, "messages[0].content[0]"),
    (MESSAGES, [("assistant", USE | {"input": SECRET})], {}, "messages[0].content[0].input"),
    (MESSAGES, [("user", USE)], {}, "messages[0].content[0]"),
    (MESSAGES, [("system", USE)], {}, "messages[0].content[0]"),
    (MESSAGES, [("assistant", RESULT)], {}, "messages[0].content[0]"),
    (MESSAGES, [("user", {"type": "image", "source": {"type": "file"}})], {}, "messages[0].content[0].source"),
    (MESSAGES, [("user", " ")], {}, "messages"),
    (MESSAGES, [], {"max_tokens": SECRET}, "max_tokens"),
    (MESSAGES, [], {"tools": [{"description": SECRET}]}, "tools[0].name"),
    (MESSAGES, [], {"thread": {"previous_message_id": "msg_1"}}, "thread"),
    (CHAT, [{"content": SECRET}], {}, "messages[0].role"),
    (CHAT, [{"role": "user", "content": {"text": SECRET}}], {}, "messages[0].content"),
    (CHAT, [("user", {"type": "image_url", "image_url": f"data:{SECRET}"})], {}, "messages[0].content[0]"),
    (CHAT, [("user", {"type": "file", "file": {"file_id": "file_1"}})], {}, "messages[0].content[0]"),
    (CHAT, [("system", IMAGE), ("user", SECRET)], {}, "messages[0].content[0]"),
    (CHAT, [{"role": "assistant", "tool_calls": [{"id": "a"}]}], {}, "messages[0].tool_calls[0]"),
    (CHAT, [], {"n": 2}, "n"),
    (CHAT, [], {"stop": [SECRET * 500]}, "stop"),
    (RESPONSES, [{"type": "function_call_output", "call_id": SECRET}], {}, "input[0].output"),
    (RESPONSES, [{"type": "item_reference", "id": "msg_1"}], {}, "input[0]"),
    (RESPONSES, [{"type": "hologram", "text": SECRET}], {}, "input[0]"),
    (RESPONSES, [("user", {"type": "input_image", "file_id": "file_1"})], {}, "input[0].content[0]"),
    (RESPONSES, [{"type": "compaction", "encrypted_content": "crosswire.1.compaction.any.!"}], {}, "input[0]"),
    (RESPONSES, [], {"instructions": [SECRET]}, "instructions"),
    (RESPONSES, [], {"previous_response_id": "resp_1"}, "previous_response_id"),
]


@pytest.mark.parametrize(("client", "steps", "fields", "path"), BAD)
def test_what_is_malformed_or_cannot_be_carried_is_refused_at_its_path(client, steps, fields, path):
    for provider in {*PROTOCOLS} - {client}:
        failure = refusal(client, provider, ask(client, *steps, **fields))
        assert failure.param == path
        assert failure.message.startswith(f"{path}: ")
        assert SECRET not in failure.message


@each_route
@pytest.mark.parametrize("payload", [None, [], SECRET, {}, {"model": 5, "messages": [], "input": []}])
def test_what_is_no_request_at_all_is_refused_on_every_route(client, provider, payload):
    with pytest.raises(Failure) as raised:
        translate_request(client, provider, payload)
    assert raised.value.status == 400
    assert SECRET not in raised.value.message


def test_an_unknown_protocol_is_the_callers_error_and_the_right_names_are_given():
    with pytest.raises(ValueError, match="'anthropic'; the protocols are anthropic_messages"):
        translate_request("anthropic", CHAT, {})


@out_of(RESPONSES)
def test_a_pdf_by_url_is_carried_or_refused_but_never_dropped(client, provider):
    payload = ask(client, ("user", {"type": "input_file", "file_url": "https://a.example/a.pdf"}))
    if provider == CHAT:
        assert refusal(client, provider, payload).param == "input[0].content[0]"
    else:
        [block] = send(client, provider, payload).request["messages"][0]["content"]
        assert block["source"] == {"type": "url", "url": "https://a.example/a.pdf"}


def spoiled(value):
    """Copies of `value` with one node each of another shape."""
    yield from (None, 7, SECRET, [SECRET], {"type": [SECRET]})
    if isinstance(value, dict):
        yield from (value | {key: bad} for key in value for bad in spoiled(value[key]))
    elif isinstance(value, list):
        yield from ([*value[:at], bad, *value[at + 1 :]] for at in range(len(value)) for bad in spoiled(value[at]))


@each_route
@pytest.mark.parametrize("target", [{}, THIRD_PARTY | {"images": False, "reasoning_echo": "always"}])
def test_a_wrong_shape_anywhere_raises_nothing_but_a_failure(client, provider, target):
    steps = [("user", "Hi", PDF), ("system", "Be brief"), ("assistant", "Yes", Call("a.1")), ("result", "a.1", IMAGE)]
    refused = []
    for payload in filter(None, spoiled(ask(client, *steps, tools=[tool(client)]))):
        try:
            send(client, provider, payload, checked=False, **target)
        except Failure as failure:
            refused.append(failure)
    assert refused
    assert [failure for failure in refused if failure.status != 400 or SECRET in failure.message] == []
