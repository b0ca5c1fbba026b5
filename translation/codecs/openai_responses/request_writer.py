"""A conversation, written as a Responses request."""

from collections.abc import Sequence
from typing import cast

from crosswire.protocol import Json
from crosswire.protocol import openai_responses as wire
from crosswire.translation.conversation import (
    Call,
    Conversation,
    Media,
    Part,
    Reasoning,
    Result,
    Text,
    Tool,
    Turn,
    WebSearch,
)
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import history, media, tools


def write(conversation: Conversation, exchange: ExchangeState) -> wire.Request:
    body: wire.Request = {"model": exchange.model}
    instructions = history.joined(conversation.system)
    if instructions:
        body["instructions"] = instructions
    earlier = cast("Sequence[wire.Item]", exchange.prefix.written)
    body["input"] = [*earlier, *write_turns(conversation.turns, exchange)]
    # With no ids and no storage, the provider keeps nothing and needs to have kept nothing.
    body["store"] = False
    include = ["reasoning.encrypted_content"]
    body["include"] = include
    specs: list[wire.Tool] = [_tool(tool) for tool in conversation.tools]
    if conversation.web_search:
        specs.insert(0, _web_search(conversation.web_search, exchange))
        include.append("web_search_call.action.sources")
    if specs:
        body["tools"] = specs
        _put_choice(body, conversation)
        if conversation.parallel_calls is not None:
            body["parallel_tool_calls"] = conversation.parallel_calls
    return body


def reasoning_item(state: Json) -> Json | None:
    """For a relayed request, whose items are plain JSON."""
    item = _reasoning(state)
    if not item:
        return None
    return dict(item)


def _reasoning(state: Json) -> wire.Reasoning | None:
    """Only what its issuer can use again: encrypted, or an open model's raw text."""
    item: wire.Reasoning = {"type": "reasoning", "summary": state.get("summary", [])}
    if state.get("encrypted_content"):
        item["encrypted_content"] = state["encrypted_content"]
    elif state.get("content"):
        item["content"] = state["content"]
    else:
        return None
    return item


def write_turns(turns: list[Turn], exchange: ExchangeState) -> list[wire.Item]:
    items: list[wire.Item] = []
    for turn in turns:
        if turn.role == "assistant":
            items += _assistant(turn.parts, exchange)
            continue
        said: list[Text | Media] = []
        for part in turn.parts:
            if isinstance(part, Result):
                items.append(_output(part))
            elif isinstance(part, (Text, Media)):
                said.append(part)
        if said:
            message: wire.Message = {"type": "message", "role": "user", "content": _content(said)}
            if turn.role == "system":
                message["role"] = "developer"
            items.append(message)
    return items


def _assistant(parts: list[Part], exchange: ExchangeState) -> list[wire.Item]:
    """Calls go last: some providers reject anything between a call and its output."""
    calls = [_call(part) for part in parts if type(part) is Call]
    # The other protocols cannot keep the phase that the model gave its text, but the turn's shape tells it.
    likely_phase = "final_answer"
    if calls:
        likely_phase = "commentary"
    items: list[wire.Item] = []
    follows_reasoning = False
    for part in parts:
        if isinstance(part, Text):
            message: wire.Message = {"type": "message", "role": "assistant", "content": part.text}
            if exchange.target.full_dialect and (part.phase or follows_reasoning):
                message["phase"] = part.phase or likely_phase
            items.append(message)
        elif isinstance(part, Reasoning):
            item = _reasoning(part.state)
            if item:
                items.append(item)
                follows_reasoning = True
    items += calls
    return items


def _call(call: Call) -> wire.ToolCall:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": tools.arguments_text(call)}


def _output(result: Result) -> wire.ToolOutput:
    output: wire.Parts
    if not any(type(part) is Media for part in result.content):
        output = history.result_text(result)
    elif result.is_error:
        output = _content([Text("Error:"), *result.content])
    else:
        output = _content(result.content)
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _content(parts: Sequence[Text | Media]) -> wire.Parts:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return [_part(part) for part in parts]


def _part(part: Text | Media) -> wire.Part:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if part.is_image:
        return {"type": "input_image", "image_url": part.as_url(), "detail": part.detail or "auto"}
    if part.is_inline:
        return {"type": "input_file", "filename": media.file_name(part), "file_data": part.as_url()}
    return {"type": "input_file", "file_url": part.url}


def _tool(tool: Tool) -> wire.FunctionTool:
    spec: wire.FunctionTool = {"type": "function", "name": tool.name}
    if tool.description:
        spec["description"] = tool.description
    spec["parameters"] = tool.schema
    # Left out, `strict` means true here, and every optional argument becomes required.
    spec["strict"] = tool.strict
    return spec


def _web_search(search: WebSearch, exchange: ExchangeState) -> wire.WebSearch:
    spec: wire.WebSearch = {"type": "web_search"}
    if search.allowed_domains:
        spec["filters"] = {"allowed_domains": search.allowed_domains}
    if search.location:
        spec["user_location"] = {"type": "approximate"} | search.location
    if search.live is not None:
        spec["external_web_access"] = search.live
    if search.max_uses:
        exchange.losses.add(f"{search.path}.max_uses", "Responses has no limit for one tool")
    return spec


def _put_choice(body: wire.Request, conversation: Conversation) -> None:
    choice = conversation.choice
    if conversation.chosen:
        body["tool_choice"] = {"type": "function", "name": conversation.chosen.name}
    elif conversation.allowed and choice in ("auto", "required"):
        allowed: list[wire.NamedChoice] = [{"type": "function", "name": name} for name in conversation.allowed]
        body["tool_choice"] = {"type": "allowed_tools", "mode": choice, "tools": allowed}
    elif choice == "web_search":
        body["tool_choice"] = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}]}
    elif choice in ("auto", "required", "none"):
        body["tool_choice"] = choice
