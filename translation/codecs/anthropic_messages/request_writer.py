"""A conversation, written as a Messages request."""

from collections.abc import Mapping, Sequence
from typing import cast

from crosswire.protocol import anthropic_messages as wire
from crosswire.translation.conversation import Call, Conversation, Media, Part, Result, Text, Tool, Turn, WebSearch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import media

from . import caching

SEARCH_TOOL = "web_search"


def write(conversation: Conversation, exchange: ExchangeState) -> wire.Request:
    system = [_system_block(text) for text in conversation.system]
    tools = _tools(conversation)
    earlier = cast("Sequence[wire.Message]", exchange.prefix.written)
    messages = [*earlier, *write_turns(conversation.turns, exchange)]
    if messages[-1]["role"] == "assistant":
        _trim_prefill(caching.blocks_of(messages[-1])[-1])
    caching.add_markers([*tools, *system], messages, exchange)
    preamble: wire.OptionalFields = {}
    if system:
        preamble["system"] = system
    if tools:
        preamble["tools"] = tools
        if conversation.choice or conversation.parallel_calls is False:
            preamble["tool_choice"] = _choice(conversation)
    return {"model": exchange.model, **preamble, "messages": messages}


def write_turns(turns: list[Turn], exchange: ExchangeState) -> list[wire.Message]:
    """Content is always a list, so that it does not change shape as cache markers come and go."""
    return [{"role": turn.role, "content": _blocks(turn.parts, exchange)} for turn in turns]


def is_replayable(block: Mapping[str, object], exchange: ExchangeState) -> bool:
    """Third parties send thinking unsigned and want it back. Anthropic rejects it."""
    return block.get("type") != "thinking" or bool(block.get("signature")) or not exchange.target.full_dialect


def _tools(conversation: Conversation) -> list[wire.Tool]:
    tools: list[wire.Tool] = [_tool(tool) for tool in conversation.tools]
    if conversation.web_search:
        tools.insert(0, _web_search(conversation.web_search))
    return tools


def _system_block(text: Text) -> wire.Text:
    block: wire.Text = {"type": "text", "text": text.text}
    if text.cache:
        block["cache_control"] = text.cache
    return block


def _trim_prefill(last: wire.Block) -> None:
    """Anthropic rejects a prefill that ends in white space."""
    if last["type"] == "text":
        last["text"] = last["text"].rstrip()


def _blocks(parts: Sequence[Part], exchange: ExchangeState) -> list[wire.Block]:
    blocks: list[wire.Block] = []
    for part in parts:
        block: wire.Text | wire.ToolUse | wire.ToolResult | wire.Image | wire.Document
        if isinstance(part, Text):
            block = {"type": "text", "text": part.text}
        elif isinstance(part, Call):
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        elif isinstance(part, Result):
            block = _result(part)
        elif isinstance(part, Media):
            block = _attachment(part)
        else:
            blocks += [saved for saved in part.state.get("blocks", ()) if is_replayable(saved, exchange)]
            continue
        if part.cache:
            block["cache_control"] = part.cache
        blocks.append(block)
    return blocks


def _result(result: Result) -> wire.ToolResult:
    block: wire.ToolResult = {"type": "tool_result", "tool_use_id": result.call_id}
    content = result.content
    if len(content) == 1 and isinstance(content[0], Text):
        block["content"] = content[0].text
    elif content:
        block["content"] = [_result_part(part) for part in content]
    if result.is_error:
        block["is_error"] = True
    return block


def _result_part(part: Text | Media) -> wire.Content:
    """With no cache marker: that goes on the result as a whole."""
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return _attachment(part)


def _attachment(part: Media) -> wire.Image | wire.Document:
    if part.is_image:
        return {"type": "image", "source": _source(part)}
    if part.media_type != media.PDF:
        raise bad_request(part.path, "this provider takes images, PDFs and text, but no other kind of file")
    document: wire.Document = {"type": "document", "source": _source(part)}
    if part.name:
        document["title"] = part.name
    return document


def _source(part: Media) -> wire.InlineSource | wire.UrlSource:
    if part.is_inline:
        return {"type": "base64", "media_type": part.media_type, "data": part.as_base64()}
    return {"type": "url", "url": part.url}


def _tool(tool: Tool) -> wire.CustomTool:
    spec: wire.CustomTool = {"name": tool.name}
    if tool.description:
        spec["description"] = tool.description
    spec["input_schema"] = tool.schema
    if tool.strict:
        spec["strict"] = True
    if tool.cache is not None:
        spec["cache_control"] = tool.cache
    return spec


def _web_search(search: WebSearch) -> wire.WebSearchTool:
    if search.allowed_domains and search.blocked_domains:
        raise bad_request(search.path, "this provider cannot both allow and block domains")
    spec: wire.WebSearchTool = {"type": "web_search_20250305", "name": SEARCH_TOOL}
    # Anthropic rejects an empty list.
    if search.allowed_domains:
        spec["allowed_domains"] = search.allowed_domains
    if search.blocked_domains:
        spec["blocked_domains"] = search.blocked_domains
    if search.max_uses is not None:
        spec["max_uses"] = search.max_uses
    location = {key: value for key, value in (search.location or {}).items() if value and key != "type"}
    if location:
        spec["user_location"] = {"type": "approximate", **location}
    return spec


def _choice(conversation: Conversation) -> wire.ToolChoice:
    choice: wire.ToolChoice
    if conversation.choice == "none":
        return {"type": "none"}
    if conversation.choice == "required":
        choice = {"type": "any"}
    elif conversation.choice in ("auto", None):
        choice = {"type": "auto"}
    elif conversation.chosen:
        choice = {"type": "tool", "name": conversation.chosen.name}
    else:
        choice = {"type": "tool", "name": SEARCH_TOOL}
    if conversation.parallel_calls is False:
        choice["disable_parallel_tool_use"] = True
    return choice
