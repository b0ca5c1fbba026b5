"""A conversation, written as a Responses request."""

from collections.abc import Sequence
from typing import cast

from crosswire.protocol import Json
from crosswire.protocol.openai_responses import Request
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text, Tool, WebSearch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import history, media, tools
from crosswire.translation.rules.controls import put


def write(conversation: Conversation, exchange: ExchangeState) -> Request:
    body: Json = {"model": exchange.model}
    put(body, "instructions", history.joined(conversation.system) or None)
    items: list[Json] = []
    for turn in conversation.turns:
        if turn.role == "assistant":
            items += _assistant(turn.parts, exchange)
            continue
        items += [_output(part) for part in turn.parts if type(part) is Result]
        if said := [part for part in turn.parts if isinstance(part, Text | Media)]:
            role = "developer" if turn.role == "system" else "user"
            items.append({"type": "message", "role": role, "content": _content(said)})
    # With no ids and no storage, the provider keeps nothing and needs to have kept nothing.
    body |= {"input": items, "store": False, "include": ["reasoning.encrypted_content"]}
    specs = [_tool(tool) for tool in conversation.tools]
    if conversation.web_search:
        specs.insert(0, _web_search(conversation.web_search, exchange))
        body["include"].append("web_search_call.action.sources")
    if specs:
        body["tools"] = specs
        put(body, "tool_choice", _choice(conversation))
        put(body, "parallel_tool_calls", conversation.parallel_calls)
    return cast(Request, body)


def reasoning_item(state: Json) -> Json | None:
    """Only what its issuer can use again: encrypted, or an open model's raw text."""
    if not (state.get("encrypted_content") or state.get("content")):
        return None
    return {"type": "reasoning", "summary": [], **state}


def _assistant(parts: list[Part], exchange: ExchangeState) -> list[Json]:
    """Calls go last: some providers refuse anything between a call and its output."""
    items: list[Json] = []
    calls: list[Json] = []
    reasoned = False
    for part in parts:
        if isinstance(part, Call):
            arguments = tools.arguments_text(part)
            calls.append({"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments})
        elif isinstance(part, Text):
            items.append({"type": "message", "role": "assistant", "content": part.text})
            if exchange.target.full_dialect and (part.phase or reasoned):
                # The other protocols cannot keep the model's own label, but the turn's shape tells it.
                calling = any(type(other) is Call for other in parts)
                items[-1]["phase"] = part.phase or ("commentary" if calling else "final_answer")
        elif isinstance(part, Reasoning) and (item := reasoning_item(part.state)):
            items.append(item)
            reasoned = True
    return items + calls


def _output(result: Result) -> Json:
    output: str | list[Json]
    if any(type(part) is Media for part in result.content):
        output = _content([Text("Error:"), *result.content] if result.is_error else result.content)
    else:
        output = history.result_text(result)
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _content(parts: Sequence[Text | Media]) -> str | list[Json]:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return [
        {"type": "input_text", "text": part.text} if isinstance(part, Text) else _attachment(part) for part in parts
    ]


def _attachment(part: Media) -> Json:
    if part.is_image:
        return {"type": "input_image", "image_url": part.as_url(), "detail": part.detail or "auto"}
    if part.is_inline:
        return {"type": "input_file", "filename": media.file_name(part), "file_data": part.as_url()}
    return {"type": "input_file", "file_url": part.url}


def _tool(tool: Tool) -> Json:
    spec: Json = {"type": "function", "name": tool.name}
    put(spec, "description", tool.description or None)
    # Left out, `strict` means true here, and every optional argument becomes required.
    return spec | {"parameters": tool.schema, "strict": tool.strict}


def _web_search(search: WebSearch, exchange: ExchangeState) -> Json:
    spec: Json = {"type": "web_search"}
    if search.allowed_domains:
        spec["filters"] = {"allowed_domains": search.allowed_domains}
    if search.location:
        spec["user_location"] = {"type": "approximate"} | search.location
    put(spec, "external_web_access", search.live)
    if search.max_uses:
        exchange.losses.add(f"{search.path}.max_uses", "Responses has no limit for one tool")
    return spec


def _choice(conversation: Conversation) -> Json | str | None:
    if conversation.chosen:
        return {"type": "function", "name": conversation.chosen.name}
    if conversation.allowed:
        allowed = [{"type": "function", "name": name} for name in conversation.allowed]
        return {"type": "allowed_tools", "mode": conversation.choice, "tools": allowed}
    if conversation.choice == "web_search":
        return {"type": "allowed_tools", "mode": "required", "tools": [{"type": "web_search"}]}
    return conversation.choice
