"""A client stores each reply and sends it back for good, so every reply must be safe to replay."""

from base64 import b64encode
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosswire.translation import Context, Exchange, Target
from tests.support import replies, sdk_views
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES, on_the_wire, question
from tests.support.vendor_rules import broken_rules, shares_prefix
from tests.translation.properties.answers import TOOL_NAMES, answers, seeded
from tests.translation.replying import ALL_ROUTES, run

SCHEMA = {"type": "object", "properties": {}}
TOOLS = {
    MESSAGES: [{"name": name, "input_schema": SCHEMA} for name in TOOL_NAMES],
    CHAT: [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOL_NAMES],
    RESPONSES: [{"type": "function", "name": name, "parameters": SCHEMA, "strict": False} for name in TOOL_NAMES],
    GEMINI: [{"functionDeclarations": [{"name": name, "parametersJsonSchema": SCHEMA} for name in TOOL_NAMES]}],
}
HISTORY = {MESSAGES: "messages", CHAT: "messages", RESPONSES: "input", GEMINI: "contents"}


class Client:
    def __init__(self, protocol):
        self.protocol = protocol
        self.history = question(protocol, "m")[HISTORY[protocol]]
        self.kept = {}

    def ask(self, upstream):
        fields = {HISTORY[self.protocol]: self.history, "tools": TOOLS[self.protocol]}
        context = Context(f"seed{len(self.history)}", 1, Target(issuer=str(ALL_PROTOCOLS.index(upstream))), self.kept)
        return Exchange(self.protocol, upstream, question(self.protocol, "m", stream=True) | fields, context)

    def broken_rules(self, upstream, issued=None):
        return broken_rules(upstream, on_the_wire(upstream, self.ask(upstream).request), issued=issued)

    def hear(self, upstream, answer):
        # A provider gets its own ids back, and the rules here are those of vendors that would never issue these.
        if upstream in (self.protocol, RESPONSES):
            calls = [replace(call, id=f"call_{len(self.history)}x{n}") for n, call in enumerate(answer.calls)]
            answer = replace(answer, calls=calls)
        if upstream == self.protocol == RESPONSES and not answer.calls:
            answer = replace(answer, text=answer.text or "Hi")  # OpenAI refuses its own lone reasoning, proxy or none.
        reply = self.ask(upstream).reply(stream=True)
        stream = run(reply, *replies.frames(upstream, answer))
        self.kept = self.kept | reply.kept()
        if self.protocol == RESPONSES:
            whole = sdk_views.events(stream)[-1]["response"]
        else:
            whole = sdk_views.collect(self.protocol, stream)
        self.history = [*self.history, *self._echo(whole)]

    def _echo(self, whole):
        if self.protocol == GEMINI:
            said = whole["candidates"][0]["content"]
            calls = [part["functionCall"] for part in said["parts"] if "functionCall" in part]
            results = [{"functionResponse": {"name": call["name"], "response": {"output": "Done"}}} for call in calls]
            return [said, {"role": "user", "parts": results or [{"text": "Go on"}]}]
        go_on = [{"role": "user", "content": "Go on"}]
        if self.protocol == MESSAGES:
            uses = [block["id"] for block in whole["content"] if block["type"] == "tool_use"]
            results = [{"type": "tool_result", "tool_use_id": use, "content": "Done"} for use in uses]
            return [{"role": "assistant", "content": whole["content"]}, {"role": "user", "content": results or "Go on"}]
        if self.protocol == CHAT:
            said = whole["choices"][0]["message"]
            said = {name: said[name] for name in ("role", "content", "tool_calls") if said.get(name) is not None}
            calls = said.get("tool_calls", ())
            return [
                said,
                *([{"role": "tool", "tool_call_id": call["id"], "content": "Done"} for call in calls] or go_on),
            ]
        uses = [item["call_id"] for item in whole["output"] if "call_id" in item]
        results = [{"type": "function_call_output", "call_id": use, "output": "Done"} for use in uses]
        return [*whole["output"], *(results or go_on)]


@pytest.mark.parametrize("protocol", ALL_PROTOCOLS)
@seeded
@given(st.lists(st.tuples(st.sampled_from(ALL_PROTOCOLS), answers()), min_size=2, max_size=4))
def test_replies_from_any_providers_make_a_valid_request_for_every_provider(protocol, turns):
    client = Client(protocol)
    issued = {upstream: {} for upstream in ALL_PROTOCOLS}
    for number, (upstream, answer) in enumerate(turns):
        answer = replace(answer, signature=b64encode(f"{upstream}{number}".encode()).decode())
        issued[upstream][answer.signature] = answer.reasoning
        client.hear(upstream, answer)
        for following in ALL_PROTOCOLS:
            assert client.broken_rules(following, issued[following]) == []


@pytest.mark.parametrize(("protocol", "upstream"), ALL_ROUTES)
@seeded
@given(st.lists(answers(), min_size=2, max_size=3))
def test_each_turns_request_is_a_prefix_of_the_next_and_all_are_valid(protocol, upstream, turns):
    client = Client(protocol)
    earlier = client.ask(upstream).request
    for answer in turns:
        client.hear(upstream, answer)
        later = client.ask(upstream).request
        assert shares_prefix(earlier, later)
        assert [rule for other in ALL_PROTOCOLS for rule in client.broken_rules(other)] == []
        earlier = later
