"""A Chat Completions request, read into a conversation."""

from collections.abc import Iterable

from crosswire.protocol import Json
from crosswire.protocol import openai_chat_completions as wire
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
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import freeform, media, reasoning, saved_reasoning, tools

_PLAIN_FIELDS = frozenset(("role", "content", "tool_calls"))
_LEGACY = "the deprecated `functions` form cannot be translated; use `tools`"


def read(request: wire.Request, exchange: ExchangeState) -> Conversation:
    if (request.pop("n", None) or 1) > 1:
        raise bad_request("n", "this provider gives one choice for each request")
    if "audio" in (request.pop("modalities", None) or ()):
        raise bad_request("modalities", "this provider cannot answer in audio")
    if request.pop("functions", None):
        raise bad_request("functions", _LEGACY)
    conversation = Conversation(parallel_calls=request.get("parallel_tool_calls"))
    conversation.turns = [_turn(message, place, exchange) for place, message in enumerate(request["messages"])]
    for place, tool in enumerate(request.get("tools") or ()):
        if tool["type"] == "other":
            conversation.lost_tools[f"tools[{place}]"] = tool["tag"]
        else:
            conversation.tools.append(_tool(tool))
    if (search := request.pop("web_search_options", None)) is not None:
        location = search.get("user_location")
        conversation.web_search = WebSearch(
            "web_search_options", location=location["approximate"] if location else None
        )
    choice = request.get("tool_choice")
    if isinstance(choice, str):
        conversation.choice = "required" if choice == "any" else choice
    elif choice and choice["type"] == "allowed_tools":
        conversation.choice = choice["allowed_tools"]["mode"]
        conversation.allowed = [_name(allowed) for allowed in choice["allowed_tools"]["tools"]]
    elif choice:
        conversation.choice, conversation.chosen = "tool", Tool(_name(choice))
    return conversation


def _name(choice: wire.NamedChoice) -> str:
    named = choice.get("function") or choice.get("custom")
    return named["name"] if named else ""


def _tool(tool: wire.FunctionTool | wire.CustomTool) -> Tool:
    if tool["type"] == "custom":
        custom = tool["custom"]
        grammar = (custom.get("format") or {}).get("grammar") or {"syntax": "", "definition": ""}
        return freeform.tool(custom["name"], custom.get("description"), grammar["syntax"], grammar["definition"])
    function = tool["function"]
    declared = Tool(
        function["name"], function.get("description"), function.get("parameters"), bool(function.get("strict"))
    )
    declared.cache = tool.get("cache_control")
    return declared


def _turn(message: wire.Message, place: int, exchange: ExchangeState) -> Turn:
    role, given = message["role"], message.get("content")
    content: list[Text | Media] = [Text(given)] if isinstance(given, str) else _parts(given or (), place, exchange)
    if role == "tool":
        cache = content[-1].cache if content else None
        return Turn("user", [Result(message.get("tool_call_id") or "", content, False, cache)])
    parts: list[Part] = [*content]
    is_plain = role != "function" and message.keys() <= _PLAIN_FIELDS
    if not is_plain:
        parts += _seldom_used(message, f"messages[{place}]", exchange)
    if role != "assistant":
        return Turn("user" if role == "user" else "system", parts)
    recalled = False
    for number, made in enumerate(message.get("tool_calls") or ()):
        call = _call(made, f"messages[{place}].tool_calls[{number}]", exchange)
        if call.id in exchange.context.recalled and (
            states := list(saved_reasoning.recall(call.id, call.name, call.arguments, exchange))
        ):
            at, recalled = len(parts) if number else 0, True
            parts[at:at] = states
        parts.append(call)
        is_plain = is_plain and "extra_content" not in made
    if not (recalled or is_plain) and (own := _own_reasoning(message)):
        parts[:0] = [own] if reasoning.replayable(None, own.state, f"messages[{place}]", exchange) else []
    return Turn("assistant", parts)


def _seldom_used(message: wire.Message, path: str, exchange: ExchangeState) -> list[Part]:
    if message["role"] == "function" or (message.get("function_call") or {}).get("name"):
        raise bad_request(path, _LEGACY)
    if (message.get("audio") or {}).get("id"):
        raise bad_request(f"{path}.audio", media.HELD_ELSEWHERE)
    if message.get("name"):
        exchange.losses.add(f"{path}.name", "this provider has no names for participants")
    return [Text(message.get("refusal") or "")]


def _call(made: wire.ToolCall, path: str, exchange: ExchangeState) -> Call:
    if (function := made.get("function")) and (name := function.get("name")):
        return tools.read_call(made.get("id"), name, function.get("arguments"), path, exchange)
    if (custom := made.get("custom")) and (name := custom.get("name")):
        return freeform.call(made.get("id"), name, custom.get("input"))
    raise bad_request(path, "the call has no name")


def _own_reasoning(message: wire.Message) -> Reasoning | None:
    text = message.get("reasoning_content") or message.get("reasoning") or ""
    state: Json = {"field": "reasoning_content" if message.get("reasoning_content") else "reasoning"} if text else {}
    if details := message.get("reasoning_details"):
        state["details"] = details
    if extra := message.get("extra_content"):
        state["message"] = extra
    for place, call in enumerate(message.get("tool_calls") or ()):
        if extra := call.get("extra_content"):
            state.setdefault("calls", {})[str(place)] = extra
    return Reasoning(text, state) if state else None


def _parts(content: Iterable[wire.Part], message: int, exchange: ExchangeState) -> list[Text | Media]:
    parts: list[Text | Media] = []
    for place, part in enumerate(content):
        path = f"messages[{message}].content[{place}]"
        if part["type"] == "text":
            parts.append(Text(part["text"], part.get("cache_control")))
        elif part["type"] == "refusal":
            parts.append(Text(part["refusal"]))
        elif part["type"] == "image_url":
            image: wire.ImageUrl = {"url": given} if isinstance(given := part["image_url"], str) else given
            parts.append(attachment := media.from_url(image["url"], media.IMAGE, path))
            attachment.detail, attachment.cache = image.get("detail"), part.get("cache_control")
        elif part["type"] == "file":
            parts.append(
                attachment := media.from_file(part["file"].get("file_data"), part["file"].get("filename"), path)
            )
            attachment.cache = part.get("cache_control")
        elif part["type"] == "document_url":
            parts.append(media.from_url(part["document_url"], media.PDF, path))
        elif part["type"] == "thinking":
            exchange.losses.add(path, reasoning.FOREIGN)
        else:
            raise bad_request(path, f"a part of type {part['tag']} cannot be sent to this provider")
    return parts
