"""A conversation that gains a turn with each request, in the shape that each protocol's best-known agent sends.

Messages is Claude Code's, Responses Codex's, Chat OpenCode's and Gemini the Gemini CLI's.
"""

from secrets import token_hex

from benchmarks.workloads import screenshot, tool_output
from tests.support.protocols import CHAT, GEMINI, MESSAGES, RESPONSES

_CACHED = {"cache_control": {"type": "ephemeral"}}
_CODEX_NOTE = {"internal_chat_message_metadata_passthrough": {"turn_id": token_hex(16)}}
_HISTORY_FIELDS = {RESPONSES: "input", CHAT: "messages", MESSAGES: "messages", GEMINI: "contents"}


class Session:
    def __init__(self, protocol, opening, *, screenshots):
        """`opening` is the first request, with the tools and the system prompt."""
        self._protocol = protocol
        self._opening = opening
        self._screenshots = screenshots
        self._history = list(opening[_HISTORY_FIELDS[protocol]])

    def add_turn(self, reply):
        """Takes a whole reply with one tool call. A real one holds the ids and the state that clients send back."""
        self._history += _said(self._protocol, reply)
        self._history.append(result_for(self._protocol, reply))
        if self._screenshots:
            self._history.append(screenshot(self._protocol))

    def request(self):
        body = self._opening | {_HISTORY_FIELDS[self._protocol]: self._history}
        if self._protocol == MESSAGES:
            return _as_claude_code(body)
        if self._protocol == RESPONSES:
            return as_codex(body)
        if self._protocol == CHAT:
            return body | {"tool_choice": "auto", "stream_options": {"include_usage": True}}
        return body


def _said(protocol, reply):
    if protocol == GEMINI:
        return [reply["candidates"][0]["content"]]
    if protocol == MESSAGES:
        return [{"role": "assistant", "content": reply["content"]}]
    if protocol == CHAT:
        return [reply["choices"][0]["message"]]
    return [item | _CODEX_NOTE for item in reply["output"]]


def result_for(protocol, reply):
    """The result of the call with which a reply ends."""
    output = tool_output()
    last = _said(protocol, reply)[-1]
    if protocol == GEMINI:
        call = last["parts"][-1]["functionCall"]
        result = {"id": call["id"], "name": call["name"], "response": {"output": output}}
        return {"parts": [{"functionResponse": result}], "role": "user"}
    if protocol == MESSAGES:
        result = {"tool_use_id": last["content"][-1]["id"], "type": "tool_result", "content": output}
        return {"role": "user", "content": [result]}
    if protocol == CHAT:
        return {"role": "tool", "tool_call_id": last["tool_calls"][0]["id"], "content": output}
    result = {"type": "function_call_output", "id": f"fco_{token_hex(16)}", "call_id": last["call_id"]}
    return result | {"output": output} | _CODEX_NOTE


def _as_claude_code(body):
    """The billing line and the diagnostics change each time, and a cache marker moves to the latest message."""
    *earlier, latest = body["messages"]
    marked = latest | {"content": [block | _CACHED for block in latest["content"]]}
    billing = f"x-anthropic-billing-header: cc_version=2.1.0; cc_entrypoint=cli; cch={token_hex(3)[:5]};"
    return {
        "model": body["model"],
        "messages": [*earlier, marked],
        "system": [{"type": "text", "text": billing}, {"type": "text", "text": body["system"]} | _CACHED],
        "tools": body["tools"],
        "metadata": {"user_id": '{"session_id":"benchmark"}'},
        "max_tokens": body["max_tokens"],
        "thinking": {"type": "adaptive"},
        "diagnostics": {"previous_message_id": f"msg_{token_hex(12)}"},
        "stream": True,
    }


def as_codex(body):
    """Its metadata changes each time."""
    return body | {
        "reasoning": {"effort": "medium"},
        "include": ["reasoning.encrypted_content"],
        "prompt_cache_key": "benchmark",
        "client_metadata": {"x-codex-turn-metadata": token_hex(400)},
    }
