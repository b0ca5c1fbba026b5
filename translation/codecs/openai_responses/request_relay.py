"""A Responses request for a Responses provider. All passes untouched, but for what other providers left in it."""

from crosswire.protocol import Json
from crosswire.translation import envelope
from crosswire.translation.editable import objects, without
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import compaction, history, ids, image_types, openai_messages, reasoning

from .request_writer import reasoning_item

CALLS = ("function_call", "custom_tool_call")

_PLAIN_ITEMS = (None, "message", "function_call", "function_call_output", "reasoning", "item_reference")
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc"}
_LONGEST_ID = 64


def needs_lowering(payload: Json, exchange: ExchangeState) -> bool:
    target = exchange.target
    tools = payload.get("tools") or []
    items = exchange.client.history(payload)
    takes_late_system = target.full_dialect and target.late_system
    if not takes_late_system and openai_messages.has_late_system_message(items):
        return True
    if target.full_dialect:
        if not target.custom_tools and _has_type(tools + items, "custom"):
            return True
        return not target.tool_search and _has_type(tools + items, "tool_search")
    if any(item.get("type") not in _PLAIN_ITEMS or item.get("namespace") for item in items):
        return True
    if any(item.get("type") == "function_call_output" and not item.get("call_id") for item in items):
        return True
    return any(tool.get("type") != "function" or tool.get("defer_loading") for tool in tools)


def _has_type(entries: object, prefix: str) -> bool:
    """Return whether a tool or an item, or a tool within one, has a type with this prefix."""
    for entry in objects(entries):
        if str(entry.get("type")).startswith(prefix) or _has_type(entry.get("tools"), prefix):
            return True
    return False


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    if not isinstance(payload.get("input"), list):
        return payload
    items = (_for_this_provider(item, place, exchange) for place, item in enumerate(payload["input"]))
    return payload | {"input": [item for item in items if item is not None]}


def _for_this_provider(item: Json, place: int, exchange: ExchangeState) -> Json | None:
    kind = item.get("type")
    is_minted = ids.is_minted(item.get("id"))
    if kind == "reasoning":
        return _reasoning_for_this_provider(item, f"input[{place}]", exchange)
    if kind == "compaction" and envelope.is_ours(item.get("encrypted_content")):
        summary = compaction.expand(item["encrypted_content"], f"input[{place}]", exchange)
        return {"type": "message", "role": "user", "content": summary}
    if kind == "web_search_call" and is_minted:
        account = history.stand_in(kind, item, f"input[{place}]", exchange)
        return {"type": "message", "role": "assistant", "content": account.text}
    if kind in CALLS and item.get("id") and not item.get("call_id"):
        return without(item, "id") | {"call_id": item["id"]}  # Some clients keep only that id, and answer to it.
    if kind == "item_reference" or not (kind or "role" in item):
        return item
    item = _with_true_image_types(item)
    if not kind and not exchange.target.full_dialect:
        item = {**item, "type": "message"}  # llama.cpp cannot tell an assistant's message without it.
    # The provider would fail to find such an id, or the reasoning item that it expects beside it.
    if is_minted or (exchange.target.full_dialect and _has_foreign_id(item)):
        return without(item, "id")
    return item


def _with_true_image_types(item: Json) -> Json:
    if "output" in item:
        return image_types.relabel_parts(item, "output", _with_true_image_type)
    return image_types.relabel_parts(item, "content", _with_true_image_type)


def _with_true_image_type(part: Json) -> Json:
    url = image_types.with_true_type(part.get("image_url"))
    if url is part.get("image_url"):
        return part
    return part | {"image_url": url}


def _reasoning_for_this_provider(item: Json, path: str, exchange: ExchangeState) -> Json | None:
    blob = item.get("encrypted_content")
    is_vendor = exchange.target.full_dialect
    is_minted = ids.is_minted(item.get("id"))
    if envelope.is_ours(blob):
        return reasoning_item(reasoning.replayable(blob, None, path, exchange) or {})
    if is_vendor and item.get("content"):  # An open model's raw text, which OpenAI refuses.
        exchange.losses.add(f"{path}.content", reasoning.FOREIGN)
        if blob:
            return without(item, "content", "id")
        return None
    # With nothing encrypted and nothing stored, the vendor cannot have issued it.
    if not blob and (is_minted or (is_vendor and exchange.payload.get("store") is False)):
        exchange.losses.add(path, reasoning.FOREIGN)
        return None
    if is_minted:
        return without(item, "id")
    return item


def _has_foreign_id(item: Json) -> bool:
    given = item.get("id")
    prefix = _ID_PREFIXES.get(str(item.get("type") or "message"), "")
    return isinstance(given, str) and (len(given) > _LONGEST_ID or not given.startswith(prefix))
