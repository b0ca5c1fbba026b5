"""Small requests and replies that between them use each part of the four protocols."""

import json

from crosswire.translation import envelope
from tests.support import replies
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, RESPONSES

PNG, PDF = "data:image/png;base64,iVBORw0K", "data:application/pdf;base64,JVBERi0x"
SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"type": ["string", "null"], "pattern": "\\p{L}", "maxLength": 9999},
        "b": {"$ref": "#/$defs/b"},
    },
    "required": ["a"],
    "$defs": {"b": {"anyOf": [{"type": "array", "items": {"enum": [1]}}, {"const": "x"}]}},
}
TEXT = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
PAGE = {"url": "https://example.com", "title": "Example", "start_index": 0, "end_index": 2}
THINKING = {"type": "thinking", "thinking": "Hm", "signature": "c2ln"}
DETAILS = [{"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "c2ln"}]
STATES = {
    MESSAGES: {"blocks": [THINKING]},
    CHAT: {"field": "reasoning", "details": DETAILS, "message": {"a": 1}, "calls": {"0": {"a": 1}}},
    RESPONSES: {"encrypted_content": "c2ln", "summary": [{"type": "summary_text", "text": "Hm"}]},
    GEMINI: {"call_signature": "c2ln"},
}
SEALED = [envelope.seal(protocol, "default", state) for protocol, state in STATES.items()]
BUNDLES = [
    envelope.bundle([{"calls_before": 0, "text": "Hm", "state": state}], labelled_like=sealed)
    for state, sealed in zip(STATES.values(), SEALED, strict=True)
]

BLOCKS = [
    THINKING,
    {"type": "redacted_thinking", "data": "c2ln"},
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "q"}},
    {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]},
    {"type": "text", "text": "Hi", "citations": [PAGE]},
    {"type": "tool_use", "id": "c1", "name": "f", "input": {"a": "x"}},
]
MESSAGE = {
    "role": "assistant",
    "content": [{"type": "thinking", "thinking": [TEXT]}, {"type": "text", "text": "<think>Hm</think> Hi"}],
    "refusal": "No",
    "reasoning_content": "Hm",
    "reasoning_details": DETAILS,
    "annotations": [{"type": "url_citation", "url_citation": PAGE}],
    "tool_calls": [
        {"id": "c1", "function": {"name": "f", "arguments": '{"a":"x"}'}, "extra_content": {"google": {}}},
        {"id": "c2", "type": "custom", "custom": {"name": "patch", "input": "x"}},
    ],
}
ITEMS = [
    {"type": "reasoning", "id": "rs_1", **STATES[RESPONSES]},
    {"type": "web_search_call", "id": "ws_1", "action": {"query": "q", "sources": [PAGE]}},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi", "annotations": [PAGE]}]},
    {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No"}]},
    {"type": "function_call", "call_id": "c1", "name": "f", "namespace": "n", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "c2", "name": "patch", "input": "x"},
    {"type": "tool_search_call", "call_id": "c3", "execution": "client", "arguments": {"query": "q"}},
]
PARTS = [
    {"text": "Hm", "thought": True},
    {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB", "args": {}}, "thoughtSignature": "c2ln"},
    {"executableCode": {"language": "PYTHON", "code": "1"}},
    {"text": "Hé", "thoughtSignature": "c2ln"},
    {"functionCall": {"id": "c1", "name": "f", "args": {"a": "x"}}, "thoughtSignature": "c2ln"},
    {"functionCall": {"name": "g"}},
]
GROUNDING = {
    "webSearchQueries": ["q"],
    "groundingChunks": [{"web": {"uri": PAGE["url"], "title": "Example"}}],
    "groundingSupports": [{"segment": {"partIndex": 0, "endIndex": 3, "text": "Hé"}, "groundingChunkIndices": [0]}],
}

_FUNCTION = {"name": "f", "description": "F", "parameters": SCHEMA, "strict": True}
_GRAMMAR = {"syntax": "lark", "definition": "start: /./"}
_SOURCE = {"type": "base64", "media_type": "image/png", "data": "iVBORw0K"}
_RESULT = [TEXT, {"type": "image", "source": _SOURCE}, {"type": "tool_reference", "tool_name": "g"}]
_DOCUMENTS = [
    {"type": "document", "source": _SOURCE | {"media_type": "application/pdf"}},
    {"type": "document", "title": "T", "source": {"type": "content", "content": [TEXT]}},
    {"type": "search_result", "source": "s", "title": "T", "content": [TEXT]},
]
_INPUTS = [{"type": "input_image", "image_url": PNG}, {"type": "input_file", "file_data": PDF, "filename": "a.pdf"}]
_BLOB = {"inlineData": {"mimeType": "image/png", "data": "iVBORw0K"}}
_FILES = [
    {"inline_data": {"mime_type": "application/pdf", "data": "JVBERi0x"}},
    {"fileData": {"fileUri": "https://example.com/a.png"}},
]
_ANSWERS = [
    {"id": "c1", "name": "f", "response": {"output": "1"}, "parts": [_BLOB]},
    {"name": "g", "response": {"error": {"a": 1}}},
]
_OPENAPI = {
    "type": "OBJECT",
    "properties": {
        "a": {"type": "ARRAY", "nullable": True, "items": {"type": "INTEGER", "enum": ["1"]}, "maxItems": "2"}
    },
    "propertyOrdering": ["a"],
}
_CONTROLS = {"model": "m", "stream": True, "temperature": 0.5, "top_p": 0.5}
REQUESTS = {
    MESSAGES: _CONTROLS
    | {
        "max_tokens": 4096,
        "system": [{"type": "text", "text": "x-anthropic-billing-header: 1"}, TEXT],
        "messages": [
            {"role": "user", "content": [TEXT, *_DOCUMENTS]},
            {"role": "assistant", "content": [*(THINKING | {"signature": blob} for blob in SEALED), *BLOCKS]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": _RESULT}]},
            {"role": "system", "content": "Late", "output_config": {"effort": "low"}},
        ],
        "tools": [
            {"name": "f", "input_schema": SCHEMA, "strict": True},
            {"name": "g", "input_schema": {"oneOf": [SCHEMA]}, "defer_loading": True},
            {"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["example.com"]},
        ],
        "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": True},
        "thinking": {"type": "enabled", "budget_tokens": 2000, "display": "summarized"},
        "output_config": {"effort": "high", "format": {"type": "json_schema", "schema": SCHEMA}},
        "stop_sequences": ["END", "\n\n"],
        "metadata": {"user_id": "u"},
    },
    CHAT: _CONTROLS
    | {
        "max_tokens": 4096,
        "messages": [
            {"role": "developer", "content": "Be brief"},
            {"role": "user", "content": [TEXT, {"type": "image_url", "image_url": {"url": PNG}}]},
            MESSAGE,
            {"role": "tool", "tool_call_id": "c1", "content": "1"},
            {"role": "user", "content": [{"type": "file", "file": {"file_data": PDF}}]},
        ],
        "tools": [
            {"type": "function", "function": _FUNCTION},
            {"type": "custom", "custom": {"name": "patch", "format": {"type": "grammar", "grammar": _GRAMMAR}}},
        ],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "reasoning_effort": "high",
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": SCHEMA}},
        "stream_options": {"include_usage": True},
        "stop": ["END", "\n\n"],
    },
    RESPONSES: _CONTROLS
    | {
        "max_output_tokens": 4096,
        "instructions": "Be brief",
        "input": [
            {"type": "compaction", "encrypted_content": envelope.seal("compaction", "any", {"summary": "S"})},
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}, *_INPUTS]},
            *({"type": "reasoning", "summary": [], "encrypted_content": blob} for blob in SEALED),
            *ITEMS,
            {"type": "function_call_output", "call_id": "c1", "output": _INPUTS},
            {"type": "tool_search_output", "call_id": "c3", "tools": [_FUNCTION | {"type": "function", "name": "g"}]},
            {"type": "agent_message", "author": "a", "content": "Hi"},
            {"type": "configuration_update", "reasoning": {"effort": "low"}},
        ],
        "tools": [
            {"type": "namespace", "name": "n", "tools": [_FUNCTION | {"type": "function"}]},
            {"type": "custom", "name": "patch", "format": {"type": "grammar", **_GRAMMAR}},
            {"type": "tool_search", "execution": "client", "parameters": SCHEMA},
            {"type": "web_search", "filters": {"allowed_domains": ["example.com"]}},
        ],
        "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "custom", "name": "patch"}]},
        "reasoning": {"effort": "high", "summary": "auto"},
        "text": {"format": {"type": "json_schema", "name": "r", "schema": SCHEMA}, "verbosity": "low"},
    },
    GEMINI: {
        "model": "m",
        "stream": True,
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Hi"}, _BLOB, *_FILES]},
            {"role": "model", "parts": [*({"text": "", "thoughtSignature": blob} for blob in BUNDLES), *PARTS]},
            {"role": "user", "parts": [{"functionResponse": answer} for answer in _ANSWERS]},
        ],
        "tools": [
            {
                "functionDeclarations": [
                    {"name": "f", "parametersJsonSchema": SCHEMA},
                    {"name": "g", "parameters": _OPENAPI},
                ]
            },
            {"googleSearch": {"excludeDomains": ["example.com"]}, "urlContext": {}},
        ],
        "toolConfig": {"functionCallingConfig": {"mode": "VALIDATED", "allowedFunctionNames": ["f"]}},
        "generationConfig": {
            "maxOutputTokens": 4096,
            "temperature": 0.5,
            "top_p": 0.5,
            "stopSequences": ["END", "\n\n"],
            "thinkingConfig": {"includeThoughts": True, "thinkingBudget": 2000, "thinkingLevel": "HIGH"},
            "responseMimeType": "application/json",
            "responseSchema": _OPENAPI,
        },
        "safetySettings": [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}],
    },
}


def provider_replies(protocol):
    """Whole replies as objects, and streams as lists of events."""
    calls = [replies.Call(name, {"input": 'a "b"\n😀 c'}) for name in ("patch", "n__f", "tool_search")]
    error = replies.error(protocol, "prompt is too long")
    for answer in (replies.Answer("One two END three"), replies.Answer("Hi", "Hm, so", "c2ln", calls, "limit")):
        yield replies.whole(protocol, answer)
        frames = [frame for frame in replies.frames(protocol, answer) if b"[DONE]" not in frame]
        events = [json.loads(frame.partition(b"data: ")[2]) for frame in frames]
        yield from (events, [*events[:-2], error])
    yield error
    if protocol == CHAT:
        yield {"choices": [{"message": MESSAGE, "finish_reason": "stop"}], "citations": [PAGE["url"]]}
        yield [{"choices": [{"delta": {name: value}}]} for name, value in MESSAGE.items()]
    elif protocol == MESSAGES:
        yield {"content": BLOCKS, "stop_reason": "refusal", "stop_details": {"explanation": "No"}}
        starts = [{"type": "content_block_start", "index": n, "content_block": block} for n, block in enumerate(BLOCKS)]
        yield [*starts, {"type": "ping"}, {"type": "message_stop"}]
    elif protocol == GEMINI:
        ending = {"finishReason": "STOP", "groundingMetadata": GROUNDING}
        yield {"candidates": [{"content": {"parts": PARTS[3:4]}, **ending}]}
        yield [
            *({"candidates": [{"content": {"parts": [part]}}]} for part in [*PARTS, _BLOB]),
            {"candidates": [ending]},
        ]
        yield {"promptFeedback": {"blockReason": "SAFETY"}}
        yield {
            "error": {
                "code": 429,
                "details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"}],
            }
        }
    else:
        yield {"output": ITEMS, "status": "completed"}
        done = [{"type": "response.output_item.done", "item": item} for item in ITEMS]
        yield [*done, {"type": "response.completed", "response": {}}]


REPLIES = {protocol: list(provider_replies(protocol)) for protocol in ALL_PROTOCOLS}
