"""A block, written as an item of a response's output."""

from crosswire.protocol import openai_responses_written as wire
from crosswire.translation.events import Block, Reply
from crosswire.translation.rules.ids import MARK

_ID_PREFIXES = {"text": "msg", "refusal": "msg", "reasoning": "rs", "search": "ws", "compaction": "cmp"}
_CALL_ID_PREFIXES = {"function": "fc", "freeform": "ctc", "search": "tsc"}


def item_id(block: Block, reply: Reply) -> str:
    if block.kind == "call":
        prefix = _CALL_ID_PREFIXES[block.tool.kind]
    else:
        prefix = _ID_PREFIXES[block.kind]
    return f"{prefix}_{MARK}{reply.seed}{block.index}"


def whole(block: Block, reply: Reply) -> wire.Item:
    own_id = item_id(block, reply)
    if block.kind == "call":
        return _call(block, own_id, _status(block), block.text)
    if block.kind == "reasoning":
        return _reasoning(block, own_id)
    if block.kind == "search":
        return _web_search(block, own_id)
    if block.kind == "compaction":
        return {"id": own_id, "type": "compaction", "encrypted_content": block.opaque}
    return _message(block, own_id)


def begun(block: Block, reply: Reply) -> wire.Item:
    """As a stream announces it, before its deltas."""
    own_id = item_id(block, reply)
    if block.kind == "call":
        call = _call(block, own_id, "in_progress", "")
        if call["type"] == "tool_search_call":
            call["arguments"] = ""
        return call
    if block.kind == "reasoning":
        return {"id": own_id, "type": "reasoning", "summary": []}
    if block.kind == "search":
        search = _web_search(block, own_id)
        search["status"] = "in_progress"
        return search
    if block.kind == "compaction":
        return whole(block, reply)
    # Its phase is not known until the next block begins.
    return {"id": own_id, "status": "in_progress", "type": "message", "role": "assistant", "content": []}


def content_part(block: Block, text: str) -> wire.OutputText | wire.Refusal:
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    part: wire.OutputText = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    if text:
        part["annotations"] = [
            {"type": "url_citation", "url": url, "title": title, "start_index": start, "end_index": end}
            for url, title, start, end in block.citations
        ]
    return part


def summary_part(text: str) -> wire.SummaryText:
    return {"type": "summary_text", "text": text}


def _status(block: Block) -> wire.ItemStatus:
    if block.truncated or block.failed:
        return "incomplete"
    return "completed"


def _message(block: Block, own_id: str) -> wire.Message:
    message: wire.Message = {
        "id": own_id,
        "status": _status(block),
        "type": "message",
        "role": "assistant",
        "content": [content_part(block, block.text)],
        "phase": "final_answer",
    }
    if block.before_call:
        message["phase"] = "commentary"
    return message


def _reasoning(block: Block, own_id: str) -> wire.Reasoning:
    item: wire.Reasoning = {"id": own_id, "type": "reasoning", "summary": []}
    if block.text:
        item["summary"].append(summary_part(block.text))
    if block.opaque:
        item["encrypted_content"] = block.opaque
    return item


def _web_search(block: Block, own_id: str) -> wire.WebSearchCall:
    sources: list[wire.Source] = [{"type": "url", "url": page.url} for page in block.citations]
    action: wire.SearchAction = {"type": "search", "query": block.text, "sources": sources}
    item: wire.WebSearchCall = {"id": own_id, "status": "completed", "type": "web_search_call", "action": action}
    if block.failed:
        item["status"] = "failed"
    return item


def _call(block: Block, own_id: str, status: wire.ItemStatus, text: str) -> wire.Call:
    call: wire.Call
    if block.tool.kind == "search":
        call = {
            "id": own_id,
            "status": status,
            "type": "tool_search_call",
            "execution": "client",
            "arguments": block.arguments,
            "call_id": block.call_id,
        }
    elif block.tool.kind == "freeform":
        call = {
            "id": own_id,
            "status": status,
            "type": "custom_tool_call",
            "name": block.tool.name,
            "input": text,
            "call_id": block.call_id,
        }
    else:
        call = {
            "id": own_id,
            "status": status,
            "type": "function_call",
            "name": block.tool.name,
            "arguments": text,
            "call_id": block.call_id,
        }
    if block.tool.namespace:
        call["namespace"] = block.tool.namespace
    return call
