"""Asks Ollama whether a prompt fits, in a request that renders the prompt and runs no model.

Ollama has no token counter, and only its native API can forbid truncation. But it drops the oldest messages first, so
a marker put before all others is in the rendered prompt only if the whole of it fits.
"""

from itertools import groupby

from crosswire.protocol import Json, jsonio
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text, Tool


def write_request(model: str, conversation: Conversation, marker: str) -> bytes:
    messages = []
    if any(part.text for part in conversation.system):
        messages.append(_message("system", list(conversation.system)))
    # With a reply, since some chat templates demand that roles alternate.
    messages.append({"role": "user", "content": marker})
    messages.append({"role": "assistant", "content": "."})
    messages += _history(conversation)
    request = {
        "model": model,
        "messages": messages,
        "tools": [_tool(tool) for tool in conversation.tools],
        "stream": False,
        "_debug_render_only": True,
        "options": {"num_predict": 1},  # For an Ollama that is too old to know the field above.
    }
    return jsonio.dumps(request)


def read_prompt(reply: Json) -> str | None:
    """Return the rendered prompt, or None if the server ran the model instead."""
    match reply:
        case {"_debug_info": {"rendered_template": str(prompt)}}:
            return prompt
    return None


def _history(conversation: Conversation) -> list[Json]:
    messages = []
    tool_names: dict[str, str] = {}
    for role, turns in groupby(conversation.turns, key=lambda turn: turn.role):
        parts = [part for turn in turns for part in turn.parts]
        tool_names |= {part.id: part.name for part in parts if isinstance(part, Call)}
        said: list[Part] = []
        for part in parts:
            if isinstance(part, Result):
                answered = {"tool_call_id": part.call_id, "tool_name": tool_names.get(part.call_id, "")}
                messages.append(_message("tool", list(part.content)) | answered)
            else:
                said.append(part)
        if said:
            messages.append(_message(role, said))
    return messages


def _message(role: str, parts: list[Part]) -> Json:
    return {
        "role": role,
        "content": "\n\n".join(part.text for part in parts if isinstance(part, Text)),
        "thinking": "".join(part.text for part in parts if isinstance(part, Reasoning)),
        "images": [part.as_base64() for part in parts if isinstance(part, Media) and part.is_image and part.is_inline],
        "tool_calls": [_call(part) for part in parts if isinstance(part, Call)],
    }


def _call(call: Call) -> Json:
    return {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}


def _tool(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}
