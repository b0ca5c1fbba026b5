"""A Messages request for a Messages provider. All passes untouched, but for what other providers left in it."""

from collections import deque
from collections.abc import Iterator
from operator import is_
from typing import Any

from crosswire.protocol import Json
from crosswire.translation import envelope
from crosswire.translation.conversation import Text
from crosswire.translation.editable import objects, without
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import argument_names, history, ids, image_types, reasoning

from .request_reader import BILLING_LINE, HOSTED_BLOCKS, without_billing
from .request_writer import is_replayable

type _SentIds = dict[str, deque[str]]  # For each call id of the client's, those under which its calls were sent.

_DIALECT_BLOCKS = ("tool_reference", "tool_addition", "search_result", "compaction", *HOSTED_BLOCKS)


def needs_lowering(payload: Json, exchange: ExchangeState) -> bool:
    target = exchange.target
    messages = payload["messages"]
    takes_late_system = target.full_dialect and target.late_system
    if not takes_late_system and any(message.get("role") == "system" for message in messages):
        return True
    schemas = [tool.get("input_schema") for tool in payload.get("tools") or ()]
    if target.full_dialect:
        return exchange.provider.needs_plain_argument_names and any(map(argument_names.odd_names, schemas))
    for tool in payload.get("tools") or ():
        if tool.get("defer_loading") or tool.get("type") not in (None, "custom"):
            return True
    return any(str(block.get("type")).endswith(_DIALECT_BLOCKS) for block in blocks_in(messages))


def blocks_in(holders: list[Json]) -> Iterator[Json]:
    for holder in holders:
        blocks = objects(holder.get("content"))
        if blocks:
            yield from blocks
            yield from blocks_in(blocks)


def prepare(payload: Json, exchange: ExchangeState) -> Json:
    messages = list(_messages_for_this_provider(payload["messages"], exchange))
    if messages and messages[-1].get("role") == "assistant" and not exchange.target.prefill:
        messages.append({"role": "user", "content": history.GO_ON})
    body = payload | {"messages": messages}
    if not exchange.target.billing_line and body.get("system"):
        body["system"] = _without_billing(body["system"])
    return body


def _messages_for_this_provider(messages: list[Json], exchange: ExchangeState) -> Iterator[Json]:
    provider_ids = ids.ProviderIds(exchange)
    unanswered: _SentIds = {}
    for place, message in enumerate(messages):
        content = message.get("content")
        if not isinstance(content, list):
            yield message
        elif message.get("role") == "assistant":
            path = f"messages[{place}].content"
            blocks = [each for block in content for each in _blocks_for_this_provider(block, path, exchange)]
            if exchange.target.full_dialect:
                _rename_calls(blocks, provider_ids, unanswered)
            if blocks:
                yield _with_content(message, blocks)
        else:
            if unanswered:
                message = _with_content(message, [_with_its_calls_id(block, unanswered) for block in content])
            yield _with_true_image_types(message)


def _with_content(message: Json, blocks: list[Any]) -> Json:
    """The same object if nothing has changed, since a settled message has its JSON ready."""
    content = message["content"]
    if len(blocks) == len(content) and all(map(is_, blocks, content)):
        return message
    return message | {"content": blocks}


def _with_true_image_types(holder: Json) -> Json:
    source = holder.get("source")
    if holder.get("type") != "image" or not isinstance(source, dict) or not isinstance(source.get("data"), str):
        return image_types.relabel_parts(holder, "content", _with_true_image_types)
    media_type = image_types.true_type(source.get("media_type", ""), source["data"])
    if media_type == source.get("media_type", ""):
        return holder
    return holder | {"source": source | {"media_type": media_type}}


def _rename_calls(blocks: list[Any], provider_ids: ids.ProviderIds, unanswered: _SentIds) -> None:
    """A third party's ids were relayed as they came, and Anthropic rejects odd or repeated ones."""
    for place, block in enumerate(blocks):
        if not (isinstance(block, dict) and block.get("type") == "tool_use" and isinstance(block.get("id"), str)):
            continue
        call_id = provider_ids.next(block["id"])
        unanswered.setdefault(block["id"], deque()).append(call_id)
        if call_id != block["id"]:
            blocks[place] = block | {"id": call_id}


def _with_its_calls_id(block: Any, unanswered: _SentIds) -> Any:
    """A result answers the first call of its id that has no result yet."""
    if not isinstance(block, dict):
        return block
    waiting = unanswered.get(str(block.get("tool_use_id")))
    if not waiting:
        return block
    call_id = waiting.popleft()
    if call_id == block.get("tool_use_id"):
        return block
    return block | {"tool_use_id": call_id}


def _without_billing(system: Any) -> Any:
    if isinstance(system, str):
        return without_billing([Text(system)])[0].text
    if not isinstance(system, list):
        return system
    blocks = []
    for block in system:
        if not (isinstance(block, dict) and str(block.get("text")).startswith(BILLING_LINE)):
            blocks.append(block)
            continue
        rest = _without_billing(block["text"])
        if rest.strip():
            blocks.append(block | {"text": rest})
    return blocks


def _blocks_for_this_provider(block: Any, path: str, exchange: ExchangeState) -> list[Any]:
    if not isinstance(block, dict):
        return [block]
    kind = block.get("type")
    if kind in ("thinking", "redacted_thinking"):
        return _thinking_for_this_provider(block, path, exchange)
    if kind == "text":
        return _text_for_this_provider(block, path, exchange)
    if kind != "tool_use" and ids.is_minted(block.get("id") or block.get("tool_use_id")):  # Another vendor's search.
        return [{"type": "text", "text": history.stand_in(str(kind), block, path, exchange).text}]
    return [block]


def _thinking_for_this_provider(block: Json, path: str, exchange: ExchangeState) -> list[Any]:
    native = None
    if is_replayable(block, exchange):
        native = {"blocks": [block]}
    state = reasoning.replayable(block.get("signature") or block.get("data"), native, path, exchange) or {}
    return list(state.get("blocks", ()))


def _text_for_this_provider(block: Json, path: str, exchange: ExchangeState) -> list[Any]:
    if not str(block.get("text")).strip():
        return []
    if block.get("citations") and envelope.PREFIX in str(block["citations"]):
        exchange.losses.add(path, "citations from another vendor's search cannot be replayed")
        return [without(block, "citations")]
    return [block]
