"""A conversation, written as a Messages request."""

from collections.abc import Sequence
from typing import cast

from crosswire.protocol import Json
from crosswire.protocol.anthropic_messages import Request
from crosswire.translation.conversation import Call, Conversation, Media, Part, Result, Text, Tool, WebSearch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import media
from crosswire.translation.rules.controls import put

from . import caching

SEARCH_TOOL = "web_search"
_CHOICES = {"auto": "auto", "none": "none", "required": "any", "tool": "tool", "web_search": "tool"}


def write(conversation: Conversation, exchange: ExchangeState) -> Request:
    body: Json = {"model": exchange.model}
    if conversation.system:
        body["system"] = _blocks(conversation.system, exchange)
    tools = [_tool(tool) for tool in conversation.tools]
    if conversation.web_search:
        tools.insert(0, _web_search(conversation.web_search))
    if tools:
        body["tools"] = tools
        put(body, "tool_choice", _choice(conversation))
    # Content is always a list, so that it does not change shape as cache markers come and go.
    body["messages"] = [{"role": turn.role, "content": _blocks(turn.parts, exchange)} for turn in conversation.turns]
    last = body["messages"][-1]
    if last["role"] == "assistant" and "text" in (prefill := last["content"][-1]):
        prefill["text"] = prefill["text"].rstrip()  # Anthropic refuses a prefill that ends in white space.
    caching.add_breakpoints(body, exchange)
    return cast(Request, body)


def _blocks(parts: Sequence[Part], exchange: ExchangeState) -> list[Json]:
    blocks: list[Json] = []
    for part in parts:
        block: Json
        if isinstance(part, Text):
            block = {"type": "text", "text": part.text}
        elif isinstance(part, Call):
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        elif isinstance(part, Result):
            block = {"type": "tool_result", "tool_use_id": part.call_id}
            if len(part.content) == 1 and isinstance(part.content[0], Text):
                block["content"] = part.content[0].text
            elif part.content:
                block["content"] = [_unmarked(inner) for inner in _blocks(part.content, exchange)]
            if part.is_error:
                block["is_error"] = True
        elif isinstance(part, Media):
            block = _attachment(part)
        else:
            blocks += [block for block in part.state.get("blocks", ()) if is_replayable(block, exchange)]
            continue
        if part.cache:
            block["cache_control"] = part.cache
        blocks.append(block)
    return blocks


def _unmarked(block: Json) -> Json:
    block.pop("cache_control", None)
    return block


def is_replayable(block: Json, exchange: ExchangeState) -> bool:
    """Third parties send thinking unsigned and want it back. Anthropic refuses it."""
    return block.get("type") != "thinking" or bool(block.get("signature")) or not exchange.target.full_dialect


def _attachment(part: Media) -> Json:
    if not part.is_image and part.media_type != media.PDF:
        raise bad_request(part.path, "this provider takes images, PDFs and text, but no other kind of file")
    source = (
        {"type": "base64", "media_type": part.media_type, "data": part.as_base64()}
        if part.is_inline
        else {"type": "url", "url": part.url}
    )
    block: Json = {"type": "image" if part.is_image else "document", "source": source}
    if part.name and not part.is_image:
        block["title"] = part.name
    return block


def _tool(tool: Tool) -> Json:
    spec: Json = {"name": tool.name}
    put(spec, "description", tool.description or None)
    spec["input_schema"] = tool.schema
    put(spec, "strict", tool.strict or None)
    put(spec, "cache_control", tool.cache)
    return spec


def _web_search(search: WebSearch) -> Json:
    spec: Json = {"type": "web_search_20250305", "name": SEARCH_TOOL}
    # Anthropic refuses an empty list, and both lists together.
    put(spec, "allowed_domains", search.allowed_domains or None)
    put(spec, "blocked_domains", search.blocked_domains or None)
    if search.allowed_domains and search.blocked_domains:
        raise bad_request(search.path, "this provider cannot both allow and block domains")
    put(spec, "max_uses", search.max_uses)
    if location := {key: value for key, value in (search.location or {}).items() if value and key != "type"}:
        spec["user_location"] = {"type": "approximate", **location}
    return spec


def _choice(conversation: Conversation) -> Json | None:
    serial = conversation.parallel_calls is False and conversation.choice != "none"
    if not conversation.choice and not serial:
        return None
    choice: Json = {"type": _CHOICES[conversation.choice or "auto"]}
    if choice["type"] == "tool":
        choice["name"] = conversation.chosen.name if conversation.chosen else SEARCH_TOOL
    put(choice, "disable_parallel_tool_use", serial or None)
    return choice
