"""Writes repairs into a Chat provider's own reply, so that all else in it reaches a Chat client."""

from crosswire.protocol import Json
from crosswire.translation.conversation import Tool
from crosswire.translation.editable import objects, without
from crosswire.translation.repair.corrections import Corrections, TextField


def declared_tools(request: Json) -> list[Tool]:
    functions = [tool.get("function") for tool in objects(request.get("tools"))]
    if not all(isinstance(function, dict) for function in functions):
        return []  # Calls of other kinds could not be written back.
    return [Tool(str(function.get("name")), schema=function.get("parameters")) for function in objects(functions)]


def says_nothing(chunk: Json) -> bool:
    deltas = [choice.get("delta") or {} for choice in chunk.get("choices") or ()]
    return not any(value for delta in deltas for name, value in delta.items() if name != "role")


def has_ending(chunk: Json) -> bool:
    return any(choice.get("finish_reason") for choice in chunk.get("choices") or ())


def correct_whole(completion: Json, corrections: Corrections, calls: list[Json]) -> None:
    for choice in _first_choices([completion]):
        message = choice.get("message") or {}
        _remove_calls([message], corrections)
        if calls:
            message["tool_calls"] = calls
            message["content"] = message.get("content") or None
        choice["finish_reason"] = _finish_reason(choice, corrections)


def corrected_chunks(chunks: list[Json], corrections: Corrections, calls: list[Json]) -> list[Json]:
    if not chunks:
        return []
    # The other chunks are dropped if the repair leaves them empty.
    always_kept = [says_nothing(chunk) or _has_role_usage_or_ending(chunk) for chunk in chunks]
    choices = _first_choices(chunks)
    _remove_calls([choice.get("delta") or {} for choice in choices], corrections)
    endings = [choice for choice in choices if choice.get("finish_reason")]
    for choice in endings:
        choice["finish_reason"] = _finish_reason(choice, corrections)

    head = without(chunks[0], "choices", "usage")
    added = []
    for index, call in enumerate(calls, start=corrections.calls_sent):
        added.append(_chunk(head, {"tool_calls": [call | {"index": index}]}, None))
    if not endings:
        added.append(_chunk(head, {}, _finish_reason({}, corrections)))

    kept = [chunk for chunk, keep in zip(chunks, always_kept, strict=True) if keep or not says_nothing(chunk)]
    place = _end_of_content(kept)
    return kept[:place] + added + kept[place:]


def _chunk(head: Json, delta: Json, finish_reason: str | None) -> Json:
    return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _first_choices(chunks: list[Json]) -> list[Json]:
    return [choice for chunk in chunks for choice in chunk.get("choices") or () if not choice.get("index")]


def _has_role_usage_or_ending(chunk: Json) -> bool:
    choices = chunk.get("choices") or ()
    has_role = any((choice.get("delta") or {}).get("role") for choice in choices)
    return has_role or bool(chunk.get("usage")) or has_ending(chunk)


def _end_of_content(chunks: list[Json]) -> int:
    end = 0
    for place, chunk in enumerate(chunks):
        choices = _first_choices([chunk])
        if any(choice.get("finish_reason") for choice in choices):
            return place
        if choices:
            end = place + 1
    return end


def _remove_calls(messages: list[Json], corrections: Corrections) -> None:
    fields: list[TextField] = []
    for message in messages:
        message.pop("tool_calls", None)
        message.pop("function_call", None)
        content = message.get("content")
        if content and isinstance(content, str):
            fields.append((message, "content"))
        fields += [(part, "text") for part in objects(content) if isinstance(part.get("text"), str)]
    corrections.remove_markup(fields)


def _finish_reason(choice: Json, corrections: Corrections) -> str:
    if corrections.ending == "tool_calls":
        return "tool_calls"
    if corrections.ending == "limit":
        return "length"
    return choice.get("finish_reason") or "stop"
