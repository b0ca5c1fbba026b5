"""Gemini requests and replies for tests. Whatever Crosswire writes is checked by the types of Google's SDK."""

import json

from google.genai import types

from crosswire.translation import Context, Exchange, Target
from tests.support.protocols import CHAT, GEMINI, MESSAGES, RESPONSES

OTHERS = (RESPONSES, CHAT, MESSAGES)
SIGNATURE = "RXY+Lz8/c2lnbmVk"
USAGE = {"promptTokenCount": 100, "cachedContentTokenCount": 40, "candidatesTokenCount": 7, "thoughtsTokenCount": 5}
WEATHER = {"name": "weather", "parametersJsonSchema": {"type": "object", "properties": {"city": {"type": "string"}}}}
THOUGHTS = {"thinkingConfig": {"includeThoughts": True}}


def user(*parts):
    return {"role": "user", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def model(*parts):
    return user(*parts) | {"role": "model"}


def call(name="weather", args=None, **more):
    return {"functionCall": {"name": name, "args": args or {}, **more}}


def response(name="weather", output="sunny", **more):
    return {"functionResponse": {"name": name, "response": {"output": output}, **more}}


def ask(*contents, **fields):
    return {"model": "m", "contents": list(contents) or [user("Hi")], **fields}


def chunk(*parts, reason=None, **candidate):
    candidate["content"] = model(*parts)
    if reason is None:
        return {"candidates": [candidate]}
    return {"candidates": [candidate | {"finishReason": reason}], "usageMetadata": USAGE}


def frames(*chunks):
    return [b"data: %b\r\n\r\n" % json.dumps(each).encode() for each in chunks]


def exchange(client, provider, payload, *, recalled=None, **target):
    made = Exchange(client, provider, payload, Context("seed", 1, Target(**target), recalled or {}))
    if provider == GEMINI:
        check_request(made.request)
    return made


def check_request(body):
    assert body.keys() <= {
        "model",
        "stream",
        "contents",
        "systemInstruction",
        "tools",
        "toolConfig",
        "generationConfig",
    }
    for content in [*body["contents"], body.get("systemInstruction", {})]:
        types.Content.model_validate_json(json.dumps(content))
    for tool in body.get("tools", ()):
        types.Tool.model_validate(tool)
    types.ToolConfig.model_validate(body.get("toolConfig", {}))
    types.GenerationConfig.model_validate(body.get("generationConfig", {}))


def as_the_sdk_reads(data):
    return types.GenerateContentResponse.model_validate_json(data)


def chunks_in(stream):
    *events, rest = stream.split(b"\r\n\r\n")
    assert rest == b"" and all(event.startswith(b"data: ") for event in events)
    return [as_the_sdk_reads(event.removeprefix(b"data: ")) for event in events]


def as_the_sdk_returns(content):
    """Its signatures come back in the URL-safe alphabet, and its fields in snake_case."""
    return content.model_dump(mode="json", exclude_none=True)


def play(made, reads, *, stream):
    reply = made.reply(stream=stream)
    written = b"".join(reply.feed(read) for read in reads) + reply.end()
    return reply, written
