"""The state that clients expect a server to hold: stored responses, and a Chat client's signed reasoning."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from crosswire.addon.store import Store
from crosswire.addon.store.backend import RECORD_OVERHEAD, Backend
from crosswire.addon.store.responses import Item, Missing, Record, Responses, key_for
from crosswire.protocol import Json
from crosswire.translation.failure import Failure, bad_request

_PREVIOUS = "previous_response_id"
_GONE = "It was never stored for this API key, has expired or was deleted."
_BROKEN = "Part of its history has expired, was deleted or is held only by another provider."
# Optional in a request, required in a listing.
_NEEDS_STATUS = ("message", "function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output")


def refers_to_state(payload: Json) -> bool:
    items = payload.get("input")
    return _previous_id(payload) is not None or (
        isinstance(items, list) and any(_is_reference(item) for item in items if type(item) is dict and "id" in item)
    )


class State:
    """`scope` stands for the caller. `native_issuer` names the provider, if it is one that holds responses itself."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def expand(self, scope: str, payload: Json, native_issuer: str | None) -> Json:
        """The request with its history written out, except for what the provider can look up itself."""
        if not refers_to_state(payload):
            return payload
        return await self._store.run(lambda backend: _expand(Responses(backend, scope), payload, native_issuer))

    async def remember(self, scope: str, payload: Json, response: Json, native_issuer: str | None) -> None:
        """`payload` is the request as the client sent it."""

        def write(backend: Backend) -> None:
            responses, items = Responses(backend, scope), _input(payload)
            known = responses.find_items(item["id"] for item in items if _is_reference(item))
            inputs = _resolved(items, known)
            whole = not payload.get("conversation")  # Only the provider has a conversation's earlier turns.
            self._put(backend, responses.prepare(response, inputs, _previous_id(payload), native_issuer, whole=whole))

        # With no id, nothing can ask for it. An unfinished one is the provider's to give.
        if isinstance(response.get("id"), str) and response.get("status") not in ("queued", "in_progress"):
            await self._store.run(write)

    async def retrieve(self, scope: str, id: str) -> Json:
        def read(backend: Backend) -> Json:
            responses = Responses(backend, scope)
            with suppress(Missing):
                return responses.response(_require(responses, id))
            raise _not_found(id, _GONE)

        return await self._store.run(read)

    async def delete(self, scope: str, id: str) -> Json:
        def remove(backend: Backend) -> None:
            responses = Responses(backend, scope)
            responses.delete(_require(responses, id))

        await self._store.run(remove)
        return {"id": id, "object": "response", "deleted": True}

    async def input_items(self, scope: str, id: str, query: Mapping[str, str]) -> Json:
        """One page of all that the model was given, earlier turns included."""

        def read(backend: Backend) -> Json:
            responses = Responses(backend, scope)
            with suppress(Missing):
                return _page(_as_listed(responses.history(_require(responses, id), with_output=False), id), query)
            raise _not_found(id, _BROKEN)

        return await self._store.run(read)

    async def keep(self, scope: str, kept: Mapping[str, str]) -> None:
        if records := {key_for(scope, "kept", call_id): text.encode() for call_id, text in kept.items()}:
            await self._store.run(lambda backend: self._put(backend, records))

    async def recall(self, scope: str, call_ids: Sequence[str]) -> dict[str, str]:
        def read(backend: Backend) -> dict[str, str]:
            ids = {key_for(scope, "kept", call_id): call_id for call_id in call_ids}
            return {ids[key]: value.decode() for key, value in backend.get(ids).items()}

        return await self._store.run(read) if call_ids else {}

    def _put(self, backend: Backend, records: Mapping[str, bytes]) -> None:
        # It would evict everything else, and then itself.
        if sum(len(value) + RECORD_OVERHEAD for value in records.values()) > self._store.max_bytes:
            raise Failure(503, f"This exchange is larger than Crosswire's whole store ({self._store.max_bytes} bytes).")
        backend.put(records)


def _expand(responses: Responses, payload: Json, native_issuer: str | None) -> Json:
    expanded, items = dict(payload), _input(payload)
    if (previous_id := _previous_id(payload)) is not None:
        record, history = responses.find(previous_id), None
        # Read even if the provider has it: the chain is in use, and its next turn may go elsewhere.
        with suppress(Missing):
            history = responses.history(record, with_output=True) if record else None
        if native_issuer is None or (record and record["issuer"] != native_issuer):
            if history is None:
                message = f"Previous response with id '{previous_id[:200]}' not found. {_BROKEN if record else _GONE}"
                raise Failure(400, message, "previous_response_not_found", _PREVIOUS)
            del expanded[_PREVIOUS]
            expanded["input"] = items = history + items
    if ids := [item["id"] for item in items if _is_reference(item)]:
        known = responses.find_items(ids)
        if native_issuer is not None:
            known = {item_id: item for item_id, item in known.items() if item.issuer != native_issuer}
        elif unknown := [item_id for item_id in ids if item_id not in known]:
            raise Failure(404, f"Item with id '{unknown[0][:200]}' not found. {_GONE}", param="input")
        expanded["input"] = _resolved(items, known)
    return expanded


def _resolved(items: list[Any], known: Mapping[str, Item]) -> list[Any]:
    return [known[item["id"]].value if _is_reference(item) and item["id"] in known else item for item in items]


def _previous_id(payload: Json) -> str | None:
    return value if isinstance(value := payload.get(_PREVIOUS), str) else None


def _is_reference(item: object) -> bool:
    if not isinstance(item, dict):
        return False
    kind = item.get("type")
    shaped = kind == "item_reference" or (kind is None and item.keys() <= {"id", "type"})
    return shaped and isinstance(item.get("id"), str)


def _input(payload: Json) -> list[Any]:
    match payload.get("input"):
        case None:
            return []
        case str(text):
            return [{"type": "message", "role": "user", "content": text}]
        case list(items):
            return items
    raise bad_request("input", "must be a string or a list of items")


def _require(responses: Responses, response_id: str) -> Record:
    if record := responses.find(response_id):
        return record
    raise _not_found(response_id, _GONE)


def _not_found(response_id: str, reason: str) -> Failure:
    return Failure(404, f"Response with id '{response_id[:200]}' not found. {reason}")


def _as_listed(items: list[Any], response_id: str) -> list[Json]:
    """Requests may use shorthands. A listing has the full shapes, and ids that are unique, since they are cursors."""
    listed: dict[str, Json] = {}
    for position, given in enumerate(item for item in items if isinstance(item, dict)):
        item = {**given, "type": given.get("type") or ("item_reference" if _is_reference(given) else "message")}
        if not isinstance(item.get("id"), str) or not item["id"] or item["id"] in listed:
            prefix = "msg" if item["type"] == "message" else "item"
            item["id"] = f"{prefix}_{key_for(response_id, 'item', str(position))}"
        if item["type"] in _NEEDS_STATUS:
            item["status"] = item.get("status") or "completed"
        if item["type"] == "message":
            content = item.get("content")
            parts = [{"type": "input_text", "text": content}] if isinstance(content, str) else content
            if isinstance(parts, list):
                item["content"] = [_as_listed_part(part, item.get("role")) for part in parts]
        listed[item["id"]] = item
    return list(listed.values())


def _as_listed_part(part: object, role: object) -> object:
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
    limit, order = query.get("limit", "20").strip(), query.get("order", "desc").strip().lower()
    if not (limit.isdecimal() and len(limit) <= 3 and 1 <= int(limit) <= 100):
        raise bad_request("limit", "must be a whole number from 1 to 100")
    if order not in ("asc", "desc"):
        raise bad_request("order", "must be asc or desc")
    items = items if order == "asc" else items[::-1]
    if after := query.get("after"):
        ids = [item["id"] for item in items]
        if after not in ids:
            raise Failure(404, f"Item with id '{after[:200]}' not found in this response's input.", param="after")
        items = items[ids.index(after) + 1 :]
    data = items[: int(limit)]
    first_id, last_id = (data[0]["id"], data[-1]["id"]) if data else ("", "")
    return {
        "object": "list",
        "data": data,
        "first_id": first_id,
        "last_id": last_id,
        "has_more": len(items) > len(data),
    }
