"""Seeded requests and replies, shaped like a coding agent's, in each protocol."""

import base64
import json
import random
from dataclasses import dataclass

from tests.support.protocols import CHAT, GEMINI, MESSAGES
from tests.support.replies import Answer, Call

LAST_WORD = "FINISHED"
MARKUP = "tool_call>"
STAMP = "@STAMP@"  # In every turn of a request. A number in its place makes a request that was never seen before.

_random = random.Random(7)
_WORDS = "the a of to return self value import for in if not None def class test path error résumé 数据 ok".split()  # noqa: SIM905


def prose(words):
    return " ".join(_random.choices(_WORDS, k=words))


def code(lines):
    return "\n".join(f'{"    " * _random.randrange(4)}{prose(2)} = call("{prose(3)}")' for _ in range(lines))


def tool_output():
    return code(_random.randrange(5, 120))


@dataclass(frozen=True)
class Workload:
    answer: Answer
    turns: int = 0
    images: int = 0
    screenshots: bool = False  # Each turn of a session adds one.
    stream: bool = True
    events: int = 0  # If set, the reply is paced at one event a read, and the cost is given for each.
    action: str = "generate"


_SHORT = Answer(f"{prose(40)} {LAST_WORD}")
_STEP = Answer(
    f"{prose(25)} {LAST_WORD}",
    reasoning=prose(40),
    signature=base64.b64encode(_random.randbytes(450)).decode(),
    calls=[Call("tool_0", {"option_0": prose(4), "option_1": code(3)})],
)
_LONG_CALL = {"name": "tool_0", "arguments": {"option_0": f"{prose(600)} {LAST_WORD}"}}
_CALL_IN_TEXT = Answer(f"<{MARKUP}\n{json.dumps(_LONG_CALL)}\n</{MARKUP}")
WORKLOADS = {
    "small": Workload(_SHORT, stream=False),
    "agent": Workload(_SHORT, turns=100),
    "session": Workload(_STEP, turns=100, action="session"),
    "screenshots": Workload(_STEP, turns=10, screenshots=True, action="session"),
    "images": Workload(_SHORT, turns=4, images=8),
    "text": Workload(Answer(f"{prose(600)} {LAST_WORD}"), events=600),
    "reasoning": Workload(Answer(LAST_WORD, reasoning=prose(600), signature="c2lnbmVk"), events=600),
    "arguments": Workload(Answer(calls=[Call("tool_0", {"text": f"{prose(600)} {LAST_WORD}"})]), events=600),
    "repair": Workload(_CALL_IN_TEXT, events=600, action="repair"),
    "count": Workload(_SHORT, turns=100, stream=False, action="count"),
    "chain": Workload(_SHORT, stream=False, action="chain"),
}


def request(protocol, model, workload):
    """For a session, this is its first request."""
    fields = {f"option_{n}": {"type": "string", "description": prose(15)} for n in range(6)}
    schema = {"type": "object", "properties": fields}
    tools = [{"name": f"tool_{n}", "description": prose(150)} for n in range(20 if workload.turns else 1)]
    system = prose(2000 if workload.turns else 30)
    history = [_user(protocol, f"{STAMP} {prose(30)}")]
    if workload.action != "session":
        for turn in range(workload.turns):
            history += _round(protocol, f"call_{_random.getrandbits(96):024x}", f"tool_{turn % 20}")
    if workload.images:
        history.append(_user(protocol, [_image(protocol, 940_000) for _ in range(workload.images)]))
    body = {"model": model, "stream": workload.stream}
    if protocol == GEMINI:
        specs = [{"functionDeclarations": [tool | {"parametersJsonSchema": schema} for tool in tools]}]
        body["generationConfig"] = {"thinkingConfig": {"includeThoughts": True}}
        return body | {"systemInstruction": {"parts": [{"text": system}]}, "contents": history, "tools": specs}
    if protocol == MESSAGES:
        specs = [tool | {"input_schema": schema} for tool in tools]
        return body | {"max_tokens": 8000, "system": system, "messages": history, "tools": specs}
    if protocol == CHAT:
        specs = [{"type": "function", "function": tool | {"parameters": schema}} for tool in tools]
        return body | {"messages": [{"role": "system", "content": system}, *history], "tools": specs}
    specs = [tool | {"type": "function", "parameters": schema} for tool in tools]
    return body | {"instructions": system, "input": history, "tools": specs, "store": False}


def _user(protocol, content):
    if protocol != GEMINI:
        return {"role": "user", "content": content}
    return {"role": "user", "parts": [{"text": content}] if isinstance(content, str) else content}


def _round(protocol, call_id, name):
    said = f"{STAMP} {prose(25)}"
    arguments = {"option_0": prose(4), "option_1": code(3)}
    output = f"{STAMP} {tool_output()}"
    if protocol == GEMINI:
        call = {"functionCall": {"id": call_id, "name": name, "args": arguments}}
        result = {"functionResponse": {"id": call_id, "name": name, "response": {"output": output}}}
        return [{"role": "model", "parts": [{"text": said}, call]}, {"role": "user", "parts": [result]}]
    if protocol == MESSAGES:
        use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": said}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": output}]},
        ]
    function = {"name": name, "arguments": json.dumps(arguments)}
    if protocol == CHAT:
        calls = [{"id": call_id, "type": "function", "function": function}]
        return [
            {"role": "assistant", "content": said, "tool_calls": calls},
            {"role": "tool", "tool_call_id": call_id, "content": output},
        ]
    return [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]},
        {"type": "function_call", "call_id": call_id, **function},
        {"type": "function_call_output", "call_id": call_id, "output": output},
    ]


def screenshot(protocol):
    return _user(protocol, [_image(protocol, 150_000)])


def _image(protocol, size):
    data = base64.b64encode(_random.randbytes(size)).decode()
    if protocol == GEMINI:
        return {"inlineData": {"mimeType": "image/png", "data": data}}
    if protocol == MESSAGES:
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    url = f"data:image/png;base64,{data}"
    return (
        {"type": "image_url", "image_url": {"url": url}}
        if protocol == CHAT
        else {"type": "input_image", "image_url": url}
    )
