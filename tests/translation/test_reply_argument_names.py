"""An argument whose name a provider would reject."""

import json

import pytest

from tests.support.protocols import MESSAGES
from tests.translation import replying as r
from tests.translation.asking import Call, ask, tool
from tests.translation.test_request_odd_items import PAGED, THREE, translate


@pytest.mark.parametrize("client", THREE)
def test_an_argument_that_anthropic_would_reject_is_renamed_and_restored(client):
    own = {"$skip": 5, "_skip": 6, "a[]": 7}
    history = ("user", "Hi"), ("assistant", Call("call_1", "list", json.dumps(own))), ("result", "call_1", "ok")
    payload = ask(client, *history, tools=[tool(client, "list", PAGED)])
    request = translate(client, MESSAGES, payload).request
    schema = request["tools"][0]["input_schema"]
    renamed = request["messages"][1]["content"][0]["input"]
    assert list(renamed) == list(schema["properties"]) and list(renamed.values()) == [5, 6, 7]
    assert all(name.replace("_", "").isalnum() for name in renamed) and schema["required"] == list(renamed)[:1]
    use = {"type": "tool_use", "id": "toolu_1", "name": "list", "input": {}}
    pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in json.dumps(renamed)]
    (call,) = r.seen(client, MESSAGES, r.messages_stream(*r.block(0, use, *pieces), stop="tool_use"), payload).calls
    assert own in tuple(call)
