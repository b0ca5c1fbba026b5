"""The endpoint `/responses/compact`, for a provider that does not have it."""

from crosswire.protocol import Json


def with_trigger(payload: Json) -> Json:
    """Its request, as the ordinary request that asks for the same."""
    return payload | {"input": [*_items(payload), {"type": "compaction_trigger"}], "stream": False}


def as_resource(response: Json, payload: Json) -> Json:
    """Its reply: the user's messages, then the one compaction item."""
    messages: list[Json] = []
    for item in _items(payload):
        if item.get("role") in ("user", "developer", "system") and "content" in item:
            message_id = f"msg_{response['id'].removeprefix('resp_')}u{len(messages)}"
            messages.append(_as_output(item, message_id))
    shared = {name: response[name] for name in ("id", "created_at", "usage")}
    return shared | {"object": "response.compaction", "output": messages + response["output"]}


def _as_output(item: Json, message_id: str) -> Json:
    message = {"id": message_id, "type": "message", "status": "completed", **item}
    if isinstance(item["content"], str):
        message["content"] = [{"type": "input_text", "text": item["content"]}]
    return message


def _items(payload: Json) -> list[Json]:
    items = payload.get("input") or []
    if isinstance(items, list):
        return items
    return [{"role": "user", "content": items}]
