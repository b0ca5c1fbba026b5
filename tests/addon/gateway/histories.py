"""Random conversations in each protocol, with all that makes one item's translation depend on another."""

from crosswire.translation import envelope
from crosswire.translation.registry import WIRES
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES

PNG = "iVBORw0KGgoAAAANSUhEUg=="
# The second and third are both `a_b` to a provider, and the last is never declared.
TOOL_NAMES = ["read", "a.b", "a_b", "late", "x" * 70, "undeclared.tool"]
TEXTS = ["Hello", "", " ", "a → b 🙂", 'say "messages":[{"role":"assistant"},', "half \ud83d", "ends in space "]
ARGUMENTS = [{}, {"path": "a"}, {"$skip": 1}, {"$skip": 1.0}, {"$skip": True}, {"n": 10**30}]
MARKER = {"cache_control": {"type": "ephemeral"}}
STATES = {
    MESSAGES: {"blocks": [{"type": "thinking", "thinking": "Hm", "signature": "c2ln"}]},
    CHAT: {"field": "reasoning_content"},
    RESPONSES: {"encrypted_content": "abc", "summary": []},
    GEMINI: {"call_signature": "c2ln"},
}


class Histories:
    """A subclass spells one protocol's items. `odd_items` may turn up anywhere."""

    def __init__(self, random):
        self.random = random

    def text(self):
        return self.random.choice(TEXTS)

    def sometimes(self, *items):
        return [item for item in items if self.random.random() < 0.2]

    def call_id(self):
        unique = f"call_{self.random.getrandbits(96):x}"
        return self.random.choice([unique, unique, "call_0", "odd id:1", ""])

    def sealed(self):
        provider = self.random.choice(ALL_PROTOCOLS)
        return envelope.seal(provider, "default", STATES[provider])

    def round(self):
        choice = self.random.choice
        calls = [(self.call_id(), choice(TOOL_NAMES), choice(ARGUMENTS)) for _ in range(choice([0, 1, 1, 2]))]
        answered = [call for call in calls if self.random.random() < 0.9]
        items = self.said(calls) + self.answers(answered)
        if self.random.random() < 0.25:
            items.insert(self.random.randint(0, len(items)), choice(self.odd_items()))
        return items

    def answers(self, calls):
        items = [self.result(call_id, name) for call_id, name, _ in calls]
        return items or [self.user(self.text() or "Go on")]

    def tools(self):
        names = self.random.sample(TOOL_NAMES[:-1], self.random.randint(0, 5))
        properties = self.random.choice([{}, {"$skip": {"type": "integer"}}])
        return [self.tool(name, {"type": "object", "properties": properties}) for name in names]

    def user(self, text):
        return {"role": "user", "content": text}

    def opening(self):
        return [*self.sometimes({"role": "system", "content": "Be brief."}), self.user("Begin")]


class Messages(Histories):
    protocol = MESSAGES

    def head(self, system):
        return {"max_tokens": 100, "system": f"x-anthropic-billing-header: {self.random.random()}\n{system}"}

    def tool(self, name, schema):
        return {"name": name, "input_schema": schema, "defer_loading": name == "late"}

    def said(self, calls):
        blocks = self.sometimes({"type": "thinking", "thinking": "Hm", "signature": self.sealed()})
        blocks.append({"type": "text", "text": self.text(), **dict(self.sometimes(*MARKER.items(), ("odd", 1)))})
        blocks += [{"type": "tool_use", "id": call_id, "name": name, "input": given} for call_id, name, given in calls]
        return [{"role": "assistant", "content": blocks}]

    def result(self, call_id, name):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": PNG}}
        found = {"type": "tool_reference", "tool_name": "late"}
        content = [{"type": "text", "text": self.text()}, *self.sometimes(image, found)]
        return self.user([{"type": "tool_result", "tool_use_id": call_id, "content": content}])

    def odd_items(self):
        added = {"type": "tool_definition", "definition": {"name": "a.b", "input_schema": {"type": "object"}}}
        return [
            {"role": "system", "content": "Late."},
            {"role": "system", "output_config": {"effort": self.random.choice(["low", "high"])}},
            {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]},
            {"role": "assistant", "content": ""},
            self.user(""),
            self.user([{"type": "tool_addition", "tool": added}]),
            self.result("call_0", "read"),
        ]


class Chat(Histories):
    protocol = CHAT

    def head(self, system):
        return {"user": system}

    def tool(self, name, schema):
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    def said(self, calls):
        message = {"role": "assistant", "content": self.text()}
        message |= self.sometimes(("reasoning_content", "Hm"), ("name", "Ann"))
        if calls:
            message["tool_calls"] = [
                {"id": call_id, "type": "function", "function": {"name": name, "arguments": str(given)}}
                for call_id, name, given in calls
            ]
        return [message]

    def result(self, call_id, name):
        part = {"type": "text", "text": self.text(), **dict(self.sometimes(*MARKER.items()))}
        return {"role": "tool", "tool_call_id": call_id, "content": [part]}

    def odd_items(self):
        image = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{PNG}", "detail": "original"}}
        return [
            {"role": "developer", "content": "Late."},
            {"role": "assistant", "content": None},
            self.user(""),
            self.user([image]),
            self.result("call_0", "read"),
        ]


class Responses(Histories):
    protocol = RESPONSES

    def head(self, system):
        return {"instructions": system}

    def tool(self, name, schema):
        if name == "read":
            return {"type": "tool_search", "execution": "client", "parameters": schema}
        return {"type": "function", "name": name, "parameters": schema, "defer_loading": name == "late"}

    def said(self, calls):
        items = self.sometimes({"type": "reasoning", "summary": [], "encrypted_content": self.sealed()})
        items.append({"role": "assistant", "content": self.text(), **dict(self.sometimes(("odd", 1)))})
        for call_id, name, given in calls:
            items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": given})
        return items

    def result(self, call_id, name):
        image = {"type": "input_image", "image_url": f"data:image/png;base64,{PNG}"}
        output = [{"type": "input_text", "text": self.text()}, *self.sometimes(image)]
        return {"type": "function_call_output", "call_id": call_id, "output": output}

    def odd_items(self):
        hosted = self.sometimes({"type": "web_search"}, {"type": "code_interpreter"})
        return [
            {"role": "developer", "content": "Late."},
            {"type": "additional_tools", "tools": self.tools() + hosted},
            {"type": "tool_search_output", "call_id": "call_0", "tools": self.tools()},
            {"type": "configuration_update", "reasoning": {"effort": self.random.choice(["low", "high"])}},
            {"type": "compaction", "encrypted_content": envelope.seal("compaction", "any", {"summary": "So far."})},
            {"type": "compaction_trigger"},
            {"type": "web_search_call", "id": "ws_1", "status": "completed"},
            {"type": "reasoning", "summary": [], "encrypted_content": "foreign"},
            {"type": "custom_tool_call", "call_id": "call_0", "name": "read", "input": "raw"},
            self.user(""),
            self.result("call_0", "read"),
        ]


class Gemini(Histories):
    protocol = GEMINI

    def head(self, system):
        return {"systemInstruction": {"parts": [{"text": system}]}}

    def tool(self, name, schema):
        return {"functionDeclarations": [{"name": name, "parametersJsonSchema": schema}]}

    def user(self, text):
        return {"parts": [{"text": text}], "role": "user"}

    def opening(self):
        return [self.user("Begin")]

    def said(self, calls):
        thought = envelope.bundle([{"calls_before": 0, "text": "Hm", "state": {}}], labelled_like=self.sealed())
        parts = [{"text": self.text(), **dict(self.sometimes(("thoughtSignature", thought)))}]
        spelling = self.random.choice(["functionCall", "function_call"])
        parts += [{spelling: {"id": call_id, "name": name, "args": given}} for call_id, name, given in calls]
        return [{"role": "model", "parts": parts}]

    def result(self, call_id, name):
        answer = {"id": call_id, "name": name, "response": {"output": self.text()}}
        return {"role": "user", "parts": [{"functionResponse": answer}]}

    def odd_items(self):
        return [
            {"role": "model", "parts": []},
            {"role": "assistant", "parts": {"text": "One for a list."}},
            {"parts": [{"inline_data": {"mime_type": "image/png", "data": PNG}}]},
            self.user(""),
            self.result("", "read"),
        ]


HISTORIES = {kind.protocol: kind for kind in (Messages, Chat, Responses, Gemini)}


def request(histories, items, tools=(), system="Be brief."):
    history_field = WIRES[histories.protocol].history_field
    return {"model": "m", **histories.head(system), history_field: items, "tools": list(tools)}
