"""Writes repairs into a Responses provider's own reply, so that all else in it reaches a Responses client."""

from collections import defaultdict

from crosswire.protocol import Json
from crosswire.translation.conversation import Tool
from crosswire.translation.editable import objects
from crosswire.translation.repair.corrections import Corrections, TextField
from crosswire.translation.rules.ids import MARK

from .reply_reader import ENDS

ITEM_ADDED = "response.output_item.added"
ITEM_DONE = "response.output_item.done"
_TEXT_DELTA = "response.output_text.delta"
_ARGUMENTS = "response.function_call_arguments"
_AROUND_TEXT = ("response.content_part.added", "response.content_part.done", "response.output_text.done")


def declared_tools(request: Json) -> list[Tool]:
    functions = [tool for tool in objects(request.get("tools")) if tool.get("type") == "function"]
    return [Tool(str(function.get("name")), schema=function.get("parameters")) for function in functions]


def says_nothing(event: Json) -> bool:
    if event["type"] in (ITEM_ADDED, ITEM_DONE):
        return _item(event).get("type") == "message"
    if event["type"] == _TEXT_DELTA:
        return not event["delta"]
    return event["type"] in _AROUND_TEXT


def correct_whole(response: Json, corrections: Corrections, seed: str) -> None:
    originals = [item for item in objects(response.get("output")) if _is_call(item)]
    _correct_response(response, corrections, _call_items(originals, corrections, seed))


def corrected_events(events: list[Json], corrections: Corrections, seed: str, *, next_index: int) -> list[Json]:
    """The last event is the response's end. `next_index` is that of the first item that the client has yet to get."""
    *steps, end = events
    if end["type"] not in ENDS:
        return events
    response = end.setdefault("response", {})
    calls = _call_items(_original_calls(steps, response, corrections), corrections, seed)
    steps = [event for event in steps if not _is_call(_item(event)) and not event["type"].startswith(_ARGUMENTS)]
    indexes_with_text = _remove_markup(steps, corrections)
    new_indexes: dict[object, int | None] = {}  # None for an item that is left out.
    corrected = []
    for event in steps:
        index = _index(event)
        if event["type"] == ITEM_ADDED:
            new_indexes[index] = None
            if _item(event).get("type") != "message" or index in indexes_with_text:
                new_indexes[index] = next_index
                next_index += 1
        if index is not None and index in new_indexes:
            if new_indexes[index] is None:
                continue
            event["output_index"] = new_indexes[index]
        if event["type"] != _TEXT_DELTA or event["delta"]:
            corrected.append(event)
    for index, call in enumerate(calls, start=next_index):
        corrected += _call_events(call, index)
    _correct_response(response, corrections, calls)
    if response.get("status") == "incomplete":
        end["type"] = "response.incomplete"
    # The relay moves each number up to the next free one.
    return [event | {"sequence_number": 0} for event in (*corrected, end)]


def _index(event: Json) -> int | None:
    index = event.get("output_index")
    if isinstance(index, int):
        return index
    return None


def _item(event: Json) -> Json:
    item = event.get("item")
    if isinstance(item, dict):
        return item
    return {}


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call" and not item.get("namespace")


def _original_calls(steps: list[Json], response: Json, corrections: Corrections) -> list[Json]:
    """Providers differ in which of the three places have them."""
    for kind in (ITEM_ADDED, ITEM_DONE):
        items = [_item(event) for event in steps if event["type"] == kind and _is_call(_item(event))]
        if len(items) == len(corrections.given_calls):
            return items
    return [item for item in objects(response.get("output")) if _is_call(item)][corrections.calls_sent :]


def _call_items(originals: list[Json], corrections: Corrections, seed: str) -> list[Json]:
    items = []
    for call, original in corrections.calls(originals):
        item = original | {"type": "function_call", "name": call.tool.name, "arguments": call.text}
        item["id"] = original.get("id") or f"fc_{MARK}{seed}{call.index}"
        item["call_id"] = call.call_id
        item["status"] = "completed"
        items.append(item)
    return items


def _call_events(item: Json, index: int) -> list[Json]:
    place = {"item_id": item["id"], "output_index": index}
    return [
        {"type": ITEM_ADDED, "output_index": index, "item": item | {"arguments": "", "status": "in_progress"}},
        {"type": f"{_ARGUMENTS}.delta", **place, "delta": item["arguments"]},
        {"type": f"{_ARGUMENTS}.done", **place, "name": item["name"], "arguments": item["arguments"]},
        {"type": ITEM_DONE, "output_index": index, "item": item},
    ]


def _remove_markup(steps: list[Json], corrections: Corrections) -> set[int | None]:
    """Returns the indexes of the messages that still say something."""
    deltas: defaultdict[int | None, list[TextField]] = defaultdict(list)
    with_text = set()
    for event in steps:
        if event["type"] == _TEXT_DELTA:
            deltas[_index(event)].append((event, "delta"))
        elif event["type"] in _AROUND_TEXT:
            corrections.remove_markup(_text_fields([event, event.get("part")]))
        elif _item(event).get("type") == "message" and _correct_message(_item(event), corrections):
            with_text.add(_index(event))
    for index, fields in deltas.items():
        if corrections.remove_markup(fields).strip():
            with_text.add(index)
    return with_text


def _text_fields(parts: object) -> list[TextField]:
    return [(part, "text") for part in objects(parts) if isinstance(part.get("text"), str)]


def _correct_message(message: Json, corrections: Corrections) -> bool:
    """Returns whether it still says something."""
    parts = objects(message.get("content"))
    text = corrections.remove_markup(_text_fields(parts))
    return bool(text.strip()) or any(part.get("refusal") for part in parts)


def _correct_response(response: Json, corrections: Corrections, calls: list[Json]) -> None:
    if corrections.ending == "limit" and response.get("status") != "incomplete":
        response["status"] = "incomplete"
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    if not response.get("output"):
        return  # Such a provider's clients go by the items' own events.
    output = []
    calls_seen = 0
    for item in objects(response["output"]):
        if _is_call(item):
            calls_seen += 1
            if calls_seen <= corrections.calls_sent:
                output.append(item)
        elif item.get("type") != "message" or _correct_message(item, corrections):
            output.append(item)
    response["output"] = output + calls
    if isinstance(response.get("output_text"), str):
        corrections.remove_markup([(response, "output_text")])
