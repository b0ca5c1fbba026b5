"""Writes repairs into a Messages provider's own reply, so that all else in it reaches a Messages client."""

from collections import defaultdict

from crosswire.protocol import Json
from crosswire.translation.conversation import Tool
from crosswire.translation.editable import objects
from crosswire.translation.events import Block
from crosswire.translation.repair.corrections import Corrections, TextField

_START = "content_block_start"
_DELTA = "content_block_delta"
_STOP = "content_block_stop"
_ENDS = ("message_delta", "message_stop")


def declared_tools(request: Json) -> list[Tool]:
    tools = objects(request.get("tools"))
    return [Tool(str(tool["name"]), schema=tool.get("input_schema")) for tool in tools if tool.get("name")]


def says_nothing(event: Json) -> bool:
    if event["type"] == _START:
        block = event.get("content_block") or {}
        return block.get("type") == "text" and not block.get("text")
    if event["type"] == _DELTA:
        return (event.get("delta") or {}).get("text") == ""
    return event["type"] in (_STOP, "ping", *_ENDS)


def correct_whole(message: Json, corrections: Corrections) -> None:
    blocks = objects(message.get("content"))
    content = []
    for block in blocks:
        if block.get("type") == "text" and isinstance(block.get("text"), str):
            if corrections.remove_markup([(block, "text")]).strip():
                content.append(block)
        elif block.get("type") != "tool_use":
            content.append(block)
    originals = [block for block in blocks if block.get("type") == "tool_use"]
    message["content"] = content + [_tool_use(call, original) for call, original in corrections.calls(originals)]
    _correct_stop_reason(message, corrections)


def corrected_events(events: list[Json], corrections: Corrections, *, next_index: int) -> list[Json]:
    """`next_index` is that of the first block whose start the client has yet to get."""
    starts = [event for event in events if event["type"] == _START]
    originals = [start["content_block"] for start in starts if _block_type(start) == "tool_use"]
    texts = _texts_without_markup(events, corrections)
    new_indexes: dict[object, int | None] = {}  # None for a block that is left out.
    corrected = []
    for event in events:
        index = event.get("index")
        if event["type"] == _START:
            is_blank = _block_type(event) == "text" and not texts.get(index, "").strip()
            new_indexes[index] = None
            if _block_type(event) != "tool_use" and not is_blank:
                new_indexes[index] = next_index
                next_index += 1
        if event["type"] in (_START, _DELTA, _STOP) and index in new_indexes:
            if new_indexes[index] is None:
                continue
            event["index"] = new_indexes[index]
        if event["type"] not in _ENDS and (event.get("delta") or {}).get("text") != "":
            corrected.append(event)
    for index, (call, original) in enumerate(corrections.calls(originals), start=next_index):
        corrected += _call_events(call, original, index)
    for event in events:
        if event["type"] == "message_delta":
            _correct_stop_reason(event.setdefault("delta", {}), corrections)
        if event["type"] in _ENDS:
            corrected.append(event)
    return corrected


def _block_type(start: Json) -> object:
    return (start.get("content_block") or {}).get("type")


def _texts_without_markup(events: list[Json], corrections: Corrections) -> dict[object, str]:
    fields: defaultdict[object, list[TextField]] = defaultdict(list)
    for event in events:
        if event["type"] not in (_START, _DELTA):
            continue
        holder = event.get("delta") or event.get("content_block") or {}
        if holder.get("text") and isinstance(holder["text"], str):
            fields[event.get("index")].append((holder, "text"))
    return {index: corrections.remove_markup(pieces) for index, pieces in fields.items()}


def _tool_use(call: Block, original: Json) -> Json:
    return original | {"type": "tool_use", "id": call.call_id, "name": call.tool.name, "input": call.arguments}


def _call_events(call: Block, original: Json, index: int) -> list[Json]:
    return [
        {"type": _START, "index": index, "content_block": _tool_use(call, original) | {"input": {}}},
        {"type": _DELTA, "index": index, "delta": {"type": "input_json_delta", "partial_json": call.text}},
        {"type": _STOP, "index": index},
    ]


def _correct_stop_reason(holder: Json, corrections: Corrections) -> None:
    if corrections.ending == "tool_calls":
        holder["stop_reason"] = "tool_use"
    elif corrections.ending == "limit" and holder.get("stop_reason") in ("tool_use", "end_turn"):
        holder["stop_reason"] = "max_tokens"
