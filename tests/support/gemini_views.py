"""What Google's SDK makes of a reply's bytes, with no socket. `sdk_views` hands over to this."""

import json
from functools import cache

import httpx2
from google import genai
from google.genai import types
from google.genai.errors import APIError

__all__ = ["APIError", "check", "collect", "see"]

_next_body = []


def check(reply):
    types.GenerateContentResponse.model_validate_json(json.dumps(reply))


@cache
def _client():
    def answer(_request):
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=_next_body.pop())

    options = {"base_url": "http://sdk.invalid", "httpx_client": httpx2.Client(transport=httpx2.MockTransport(answer))}
    return genai.Client(api_key="x", vertexai=False, http_options=options)


def collect(stream):
    """The SDK has no accumulator, so this joins the chunks that it reads. Raises what the SDK raises."""
    _next_body.append(stream)
    config = {"automatic_function_calling": {"disable": True}}
    read = _client().models.generate_content_stream(model="m", contents="Hi", config=config)
    chunks = [
        each.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"sdk_http_response"}) for each in read
    ]
    candidates = [chunk["candidates"][0] for chunk in chunks]
    assert ["finishReason" in candidate for candidate in candidates].index(True) == len(chunks) - 1
    parts = []
    for part in (part for candidate in candidates for part in candidate["content"]["parts"]):
        if parts and "text" in part and "text" in parts[-1] and part.get("thought") == parts[-1].get("thought"):
            parts[-1] |= part | {"text": parts[-1]["text"] + part["text"]}
        else:
            parts.append(part)
    return chunks[-1] | {"candidates": [candidates[-1] | {"content": {"role": "model", "parts": parts}}]}


def see(reply):
    [candidate] = reply["candidates"]
    parts = candidate["content"]["parts"]
    usage = reply["usageMetadata"]
    output = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    assert usage["totalTokenCount"] == usage["promptTokenCount"] + output
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    return {
        "text": "".join(part.get("text", "") for part in parts if not part.get("thought")),
        "reasoning": "".join(part["text"] for part in parts if part.get("thought")),
        "calls": [(call["name"], call["args"]) for call in calls],
        "ending": candidate["finishReason"],
        "usage": (usage["promptTokenCount"], usage.get("cachedContentTokenCount", 0), output),
    }
