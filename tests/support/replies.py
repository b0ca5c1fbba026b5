"""A model's reply in no protocol, rendered whole or streamed as each vendor would send it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Literal

from tests.support import gemini_replies
from tests.support.protocols import CHAT, GEMINI, MESSAGES, RESPONSES


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict
    id: str = field(default_factory=lambda: f"call_{token_hex(8)}")


@dataclass(frozen=True)
class Usage:
    input: int = 100  # Includes `cached`.
    output: int = 20
    cached: int = 0


@dataclass(frozen=True)
class Answer:
    text: str = ""
    reasoning: str = ""
    signature: str = ""  # `Provider` signs reasoning that has none.
    calls: Sequence[Call] = ()
    ending: Literal["finished", "limit", "filtered"] = "finished"
    usage: Usage = Usage()


def whole(protocol, answer, model="scripted"):
    renderers = {RESPONSES: _response, CHAT: _completion, MESSAGES: _message, GEMINI: gemini_replies.whole}
    return renderers[protocol](answer, model)


def frames(protocol, answer, model="scripted"):
    """The stream as a list of SSE frames, with one word in each delta."""
    if protocol == GEMINI:
        return gemini_replies.frames(answer, model, _words)
    reply = whole(protocol, answer, model)
    if protocol == CHAT:
        return [*(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in _chunks(reply)), b"data: [DONE]\n\n"]
    if protocol == MESSAGES:
        return [frame(event) for event in _message_events(reply)]
    return [frame(event | {"sequence_number": number}) for number, event in enumerate(_response_events(reply))]


def frame(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


def error(protocol, message, kind="invalid_request_error", code=None, status=400):
    if protocol == GEMINI:
        return gemini_replies.error(status, message)
    if protocol == MESSAGES:
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _words(text):
    return re.findall(r"\S+\s*|\s+", text)


def _message(answer, model):
    content = []
    if answer.reasoning:
        content.append({"type": "thinking", "thinking": answer.reasoning, "signature": answer.signature})
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in answer.calls
    ]
    endings = {"finished": "tool_use" if answer.calls else "end_turn", "limit": "max_tokens", "filtered": "refusal"}
    return {
        "id": f"msg_{token_hex(8)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": endings[answer.ending],
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.usage.input - answer.usage.cached,
            "cache_read_input_tokens": answer.usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": answer.usage.output,
        },
    }


def _message_events(message):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": word} for word in _words(json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _completion(answer, model):
    message = {"role": "assistant", "content": answer.text or None}
    if answer.reasoning:  # OpenAI's own Chat has no signed reasoning; this is OpenRouter's form.
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        message["reasoning"] = answer.reasoning
        message["reasoning_details"] = [detail | {"text": answer.reasoning, "signature": answer.signature}]
    if answer.calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in answer.calls
        ]
    endings = {"finished": "tool_calls" if answer.calls else "stop", "limit": "length", "filtered": "content_filter"}
    return {
        "id": f"chatcmpl-{token_hex(8)}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": endings[answer.ending]}],
        "usage": {
            "prompt_tokens": answer.usage.input,
            "prompt_tokens_details": {"cached_tokens": answer.usage.cached},
            "completion_tokens": answer.usage.output,
            "total_tokens": answer.usage.input + answer.usage.output,
        },
    }


def _chunks(completion):
    [choice] = completion["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant", "content": ""}]
    for detail in message.get("reasoning_details", []):
        head = {key: detail[key] for key in ("type", "format", "index")}
        deltas += [{"reasoning": word, "reasoning_details": [head | {"text": word}]} for word in _words(detail["text"])]
        deltas.append({"reasoning_details": [head | {"signature": detail["signature"]}]})
    deltas += [{"content": word} for word in _words(message["content"] or "")]
    for index, call in enumerate(message.get("tool_calls", [])):
        pieces = [call | {"function": call["function"] | {"arguments": ""}}]
        pieces += [{"function": {"arguments": word}} for word in _words(call["function"]["arguments"])]
        deltas += [{"tool_calls": [{"index": index} | piece]} for piece in pieces]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    yield from (chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas)
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": completion["usage"]}


def _response(answer, model):
    def item(prefix, kind, fields):
        return {"id": f"{prefix}_{token_hex(8)}", "type": kind, "status": "completed"} | fields

    output = []
    if answer.reasoning:
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        output.append(item("rs", "reasoning", {"summary": summary, "encrypted_content": answer.signature}))
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        output.append(item("msg", "message", {"role": "assistant", "content": content}))
    output += [
        item("fc", "function_call", {"call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)})
        for call in answer.calls
    ]
    reason = {"finished": None, "limit": "max_output_tokens", "filtered": "content_filter"}[answer.ending]
    return {
        "id": f"resp_{token_hex(8)}",
        "object": "response",
        "created_at": 1_800_000_000,
        "model": model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.usage.input,
            "input_tokens_details": {"cached_tokens": answer.usage.cached, "cache_write_tokens": 0},
            "output_tokens": answer.usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.usage.input + answer.usage.output,
        },
    }


def _response_events(response):
    opening = {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    yield {"type": "response.created", "response": response | opening}
    for index, item in enumerate(response["output"]):
        where = {"item_id": item["id"], "output_index": index}
        if item["type"] == "reasoning":
            empty = {"summary": [], "encrypted_content": None}
            names = "reasoning_summary_part", "reasoning_summary_text"
            events = _part_events(*names, item["summary"][0], where | {"summary_index": 0})
        elif item["type"] == "message":
            empty = {"content": []}
            events = _part_events("content_part", "output_text", item["content"][0], where | {"content_index": 0})
        else:
            empty = {"arguments": ""}
            name = "response.function_call_arguments"
            events = [{"type": f"{name}.delta", "delta": word} | where for word in _words(item["arguments"])]
            events.append({"type": f"{name}.done", "arguments": item["arguments"]} | where)
        started = item | empty | {"status": "in_progress"}
        yield {"type": "response.output_item.added", "output_index": index, "item": started}
        yield from events
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{response['status']}", "response": response}


def _part_events(part_name, text_name, part, where):
    text_fields = where | ({"logprobs": []} if text_name == "output_text" else {})
    yield {"type": f"response.{part_name}.added", "part": part | {"text": ""}} | where
    yield from ({"type": f"response.{text_name}.delta", "delta": word} | text_fields for word in _words(part["text"]))
    yield {"type": f"response.{text_name}.done", "text": part["text"]} | text_fields
    yield {"type": f"response.{part_name}.done", "part": part} | where
