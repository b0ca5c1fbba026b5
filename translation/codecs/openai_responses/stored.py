"""Stored responses: `previous_response_id`, item references, `conversation` and the listing of input items."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from crosswire.protocol import Json
from crosswire.translation.failure import Failure, bad_request
from crosswire.translation.rules import ids
from crosswire.translation.stored import ResponseParts, StoredHistory

_PREVIOUS = "previous_response_id"
# A response repeats these from its request. They are large and seldom change.
_ECHOED = ("instructions", "tools", "text")
# Their status is optional in a request, and required in a listing.
_NEEDS_STATUS = ("message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")
_LONGEST_QUOTED_ID = 200


class ResponsesHistory(StoredHistory):
    def wants_storing(self, payload: Json) -> bool:
        return payload.get("store") is not False

    def refers_to_state(self, payload: Json) -> bool:
        if self.previous_id(payload) is not None:
            return True
        items = payload.get("input")
        if not isinstance(items, list):
            return False
        return any(_is_reference(item) for item in items if isinstance(item, dict) and "id" in item)

    def previous_id(self, payload: Json) -> str | None:
        return _text_field(payload, _PREVIOUS)

    def conversation_id(self, payload: Json) -> str | None:
        return _text_field(payload, "conversation") or _text_field(payload.get("conversation"), "id")

    def inputs(self, payload: Json) -> list[Any]:
        match payload.get("input"):
            case None:
                return []
            case str(text):
                return [{"type": "message", "role": "user", "content": text}]
            case list(items):
                return items
        raise bad_request("input", "must be a string or a list of items")

    def with_inputs(self, payload: Json, items: list[Any]) -> Json:
        return payload | {"input": items}

    def without_previous(self, payload: Json) -> Json:
        return {name: value for name, value in payload.items() if name != _PREVIOUS}

    def item_id(self, item: object) -> str | None:
        return _text_field(item, "id")

    def reference_id(self, item: object) -> str | None:
        if _is_reference(item):
            return self.item_id(item)
        return None

    def with_unknown_id(self, item: Json) -> Json:
        # An id that was minted here is taken off before the item is sent, and an item that is nothing without its
        # id is listed as a loss.
        return item | {"id": f"item_{ids.MARK}{ids.digest(item['id'], 24)}"}

    def response_id(self, response: Json) -> str | None:
        return _text_field(response, "id")

    def is_finished(self, response: Json) -> bool:
        return response.get("status") not in ("queued", "in_progress")

    def split(self, response: Json) -> ResponseParts:
        head = dict(response)
        outputs = head.pop("output", None)
        if not isinstance(outputs, list):
            outputs = []
        echoed = {field: head.pop(field) for field in _ECHOED if field in head}
        return ResponseParts(head, outputs, echoed)

    def join(self, parts: ResponseParts) -> Json:
        return {**parts.head, **parts.echoed, "output": parts.outputs}

    def deleted(self, response_id: str) -> Json:
        return {"id": response_id, "object": "response", "deleted": True}

    def input_page(self, items: list[Any], response_id: str, query: Mapping[str, str]) -> Json:
        return _page(_as_listed(items, response_id), query)

    def response_not_found(self, response_id: str, reason: str) -> Failure:
        return Failure(404, _not_found("Response", response_id, reason))

    def previous_not_found(self, response_id: str, reason: str) -> Failure:
        message = _not_found("Previous response", response_id, reason)
        return Failure(400, message, code="previous_response_not_found", param=_PREVIOUS)

    def item_not_found(self, item_id: str, reason: str) -> Failure:
        return Failure(404, _not_found("Item", item_id, reason), param="input")

    def conversation_not_found(self, conversation_id: str, reason: str) -> Failure:
        return Failure(404, _not_found("Conversation", conversation_id, reason), param="conversation")


STORED_HISTORY = ResponsesHistory()


def _text_field(value: object, name: str) -> str | None:
    if isinstance(value, dict):
        field = value.get(name)
        if isinstance(field, str):
            return field
    return None


def _is_reference(item: object) -> bool:
    if not isinstance(item, dict) or not isinstance(item.get("id"), str):
        return False
    if item.get("type") is None:
        return item.keys() <= {"id", "type"}
    return bool(item["type"] == "item_reference")


def _not_found(what: str, given_id: str, reason: str) -> str:
    # An id is quoted whole or not at all: a key that was cut in two could no longer be redacted.
    if len(given_id) > _LONGEST_QUOTED_ID:
        return f"{what} with an id of {len(given_id)} characters not found. {reason}"
    return f"{what} with id '{given_id}' not found. {reason}"


def _as_listed(items: list[Any], response_id: str) -> list[Json]:
    """Requests may use shorthands. A listing has the full shapes, and unique ids, since they serve as cursors."""
    listed: dict[str, Json] = {}
    for position, given in enumerate(item for item in items if isinstance(item, dict)):
        item = _in_full(given)
        given_id = _text_field(item, "id")
        if not given_id or given_id in listed:
            item["id"] = _listing_id(item, response_id, position)
        listed[item["id"]] = item
    return list(listed.values())


def _listing_id(item: Json, response_id: str, position: int) -> str:
    """The same on every page and in every release, as clients hand it back."""
    digest = blake2b(f"item:{len(response_id)}:{response_id}{position}".encode(), digest_size=16).hexdigest()
    if item["type"] == "message":
        return f"msg_{digest}"
    return f"item_{digest}"


def _in_full(given: Json) -> Json:
    item = dict(given)
    if _is_reference(item):
        item["type"] = "item_reference"
    item["type"] = item.get("type") or "message"
    if item["type"] in _NEEDS_STATUS:
        item["status"] = item.get("status") or "completed"
    if item["type"] == "message":
        parts = item.get("content")
        if isinstance(parts, str):
            parts = [{"type": "input_text", "text": parts}]
        if isinstance(parts, list):
            item["content"] = [_part_in_full(part, item.get("role")) for part in parts]
    return item


def _part_in_full(part: object, role: object) -> object:
    match part:
        case {"type": "input_text" | "output_text", **rest} if role == "assistant":
            return {
                **rest,
                "type": "output_text",
                "annotations": rest.get("annotations") or [],
                "logprobs": rest.get("logprobs") or [],
            }
        case {"type": "input_image", **rest}:
            return {**rest, "type": "input_image", "detail": rest.get("detail") or "auto"}
    return part


def _page(items: list[Json], query: Mapping[str, str]) -> Json:
    limit = query.get("limit", "20").strip()
    if not (limit.isdecimal() and len(limit) <= 3 and 1 <= int(limit) <= 100):
        raise bad_request("limit", "must be a whole number from 1 to 100")

    order = query.get("order", "desc").strip().lower()
    if order not in ("asc", "desc"):
        raise bad_request("order", "must be asc or desc")
    if order == "desc":
        items = items[::-1]

    after = query.get("after")
    if after:
        item_ids = [item["id"] for item in items]
        if after not in item_ids:
            raise Failure(404, _not_found("Item", after, "It is not in this response's input."), param="after")
        items = items[item_ids.index(after) + 1 :]

    data = items[: int(limit)]
    page = {"object": "list", "data": data, "first_id": "", "last_id": "", "has_more": len(items) > len(data)}
    if data:
        page["first_id"] = data[0]["id"]
        page["last_id"] = data[-1]["id"]
    return page
