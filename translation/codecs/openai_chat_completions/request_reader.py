"""A Chat Completions request, read into a conversation."""

from collections.abc import Iterable

from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.conversation import (
    Call,
    Conversation,
    Media,
    Part,
    Result,
    Text,
    Tool,
    Turn,
    WebSearch,
    drained,
)
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import freeform, media, reasoning, saved_reasoning, tools

from . import reasoning_state

_USUAL_FIELDS = frozenset(("role", "content", "tool_calls"))  # A message with no others needs fewer checks.
_LEGACY = "the deprecated `functions` form cannot be translated; use `tools`"


def read(request: wire.Request, exchange: ExchangeState) -> Conversation:
    _check_translatable(request)
    conversation = Conversation(parallel_calls=request.get("parallel_tool_calls"))
    for place, message in enumerate(drained(request["messages"]), start=exchange.prefix.length):
        conversation.turns.append(_turn(message, place, exchange))
    for place, tool in enumerate(request.get("tools") or ()):
        if tool["type"] == "other":
            conversation.lost_tools[f"tools[{place}]"] = tool["tag"]
        else:
            conversation.tools.append(_tool(tool))
    search = request.pop("web_search_options", None)
    if search is not None:
        conversation.web_search = _web_search(search)
    _choose(request, conversation)
    return conversation


def _check_translatable(request: wire.Request) -> None:
    if (request.pop("n", None) or 1) > 1:
        raise bad_request("n", "this provider gives one choice for each request")
    if "audio" in (request.pop("modalities", None) or ()):
        raise bad_request("modalities", "this provider cannot answer in audio")
    if request.pop("functions", None):
        raise bad_request("functions", _LEGACY)


def _web_search(options: wire.WebSearchOptions) -> WebSearch:
    search = WebSearch("web_search_options")
    location = options.get("user_location")
    if location:
        search.location = location["approximate"]
    return search


def _choose(request: wire.Request, conversation: Conversation) -> None:
    choice = request.get("tool_choice")
    if choice == "any":
        conversation.choice = "required"
    elif not isinstance(choice, dict):
        conversation.choice = choice
    elif choice["type"] == "allowed_tools":
        conversation.choice = choice["allowed_tools"]["mode"]
        conversation.allowed = [_name(allowed) for allowed in choice["allowed_tools"]["tools"]]
    else:
        conversation.choice = "tool"
        conversation.chosen = Tool(_name(choice))


def _name(choice: wire.NamedChoice) -> str:
    named = choice.get("function") or choice.get("custom")
    if not named:
        return ""
    return named["name"]


def _tool(spec: wire.FunctionTool | wire.CustomTool) -> Tool:
    if spec["type"] == "custom":
        custom = spec["custom"]
        grammar = (custom.get("format") or {}).get("grammar") or {"syntax": "", "definition": ""}
        return freeform.tool(custom["name"], custom.get("description"), grammar["syntax"], grammar["definition"])
    function = spec["function"]
    tool = Tool(function["name"], function.get("description"), function.get("parameters"))
    tool.strict = bool(function.get("strict"))
    tool.cache = spec.get("cache_control")
    return tool


def _turn(message: wire.Message, place: int, exchange: ExchangeState) -> Turn:
    role = message["role"]
    given = message.get("content")
    content: list[Text | Media]
    if isinstance(given, str):
        content = [Text(given)]
    else:
        content = _parts(given or (), place, exchange)
    if role == "tool":
        result = Result(message.get("tool_call_id") or "", content)
        if content:
            result.cache = content[-1].cache
        return Turn("user", [result])
    parts: list[Part] = [*content]
    is_usual = role != "function" and message.keys() <= _USUAL_FIELDS
    if not is_usual:
        parts += _read_rare_fields(message, f"messages[{place}]", exchange)
    if role == "assistant":
        _add_calls_and_reasoning(parts, message, place, exchange, is_usual=is_usual)
        return Turn("assistant", parts)
    if role == "user":
        return Turn("user", parts)
    return Turn("system", parts)


def _add_calls_and_reasoning(
    parts: list[Part], message: wire.Message, place: int, exchange: ExchangeState, *, is_usual: bool
) -> None:
    """Reasoning that was saved with a call is used in preference to any that the client kept."""
    has_saved_reasoning = False
    for number, made in enumerate(message.get("tool_calls") or ()):
        call = _call(made, f"messages[{place}].tool_calls[{number}]", exchange)
        if call.id in exchange.context.recalled:
            saved = list(saved_reasoning.recall(call.id, call.name, call.arguments, exchange))
            has_saved_reasoning |= bool(saved)
            if number == 0:
                parts[:0] = saved  # It came before the text too.
            else:
                parts += saved
        parts.append(call)
        if "extra_content" in made:
            is_usual = False
    if has_saved_reasoning or is_usual:
        return
    kept = reasoning_state.read(message)
    if kept and reasoning.replayable(None, kept.state, f"messages[{place}]", exchange):
        parts.insert(0, kept)


def _read_rare_fields(message: wire.Message, path: str, exchange: ExchangeState) -> list[Part]:
    if message["role"] == "function" or (message.get("function_call") or {}).get("name"):
        raise bad_request(path, _LEGACY)
    if (message.get("audio") or {}).get("id"):
        raise bad_request(f"{path}.audio", media.HELD_ELSEWHERE)
    if message.get("name"):
        exchange.losses.add(f"{path}.name", "this provider has no names for participants")
    return [Text(message.get("refusal") or "")]


def _call(made: wire.ToolCall, path: str, exchange: ExchangeState) -> Call:
    function = made.get("function") or {}
    name = function.get("name")
    if name:
        return tools.read_call(made.get("id"), name, function.get("arguments"), path, exchange)
    custom = made.get("custom") or {}
    name = custom.get("name")
    if name:
        return freeform.call(made.get("id"), name, custom.get("input"))
    raise bad_request(path, "the call has no name")


def _parts(content: Iterable[wire.Part], message_place: int, exchange: ExchangeState) -> list[Text | Media]:
    parts: list[Text | Media] = []
    for place, part in enumerate(content):
        if part["type"] == "text":
            parts.append(Text(part["text"], part.get("cache_control")))
            continue
        path = f"messages[{message_place}].content[{place}]"
        if part["type"] == "refusal":
            parts.append(Text(part["refusal"]))
        elif part["type"] == "image_url":
            parts.append(_image(part, path))
        elif part["type"] == "file":
            file = media.from_file(part["file"].get("file_data"), part["file"].get("filename"), path)
            file.cache = part.get("cache_control")
            parts.append(file)
        elif part["type"] == "document_url":
            parts.append(media.from_url(part["document_url"], media.PDF, path))
        elif part["type"] == "thinking":
            exchange.losses.add(path, reasoning.FOREIGN)
        else:
            raise bad_request(path, f"a part of type {part['tag']} cannot be sent to this provider")
    return parts


def _image(part: wire.Image, path: str) -> Media:
    given = part["image_url"]
    if isinstance(given, str):
        given = {"url": given}
    image = media.from_url(given["url"], media.IMAGE, path)
    image.detail = given.get("detail")
    image.cache = part.get("cache_control")
    return image
