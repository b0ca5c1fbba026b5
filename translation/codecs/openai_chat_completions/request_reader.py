"""A Chat Completions request, read into a conversation."""

from crosswire.protocol import Json
from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.conversation import Conversation, Media, Part, Reasoning, Result, Text, Tool, Turn, WebSearch
from crosswire.translation.failure import refusal
from crosswire.translation.job import Job
from crosswire.translation.rules import freeform, kept, media, reasoning, tools

_LEGACY = "the deprecated `functions` form cannot be translated; use `tools`"


def read(request: wire.Request, job: Job) -> Conversation:
    if (request.pop("n", None) or 1) > 1:
        raise refusal("n", "this provider gives one choice for each request")
    if "audio" in (request.pop("modalities", None) or ()):
        raise refusal("modalities", "this provider cannot answer in audio")
    if request.pop("functions", None):
        raise refusal("functions", _LEGACY)
    conversation = Conversation(parallel_calls=request.get("parallel_tool_calls"))
    conversation.turns = [
        _turn(message, f"messages[{place}]", job) for place, message in enumerate(request["messages"])
    ]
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


def _turn(message: wire.Message, path: str, job: Job) -> Turn:
    role, content = message["role"], _content(message.get("content"), path, job)
    if role == "tool":
        cache = content[-1].cache if content else None
        return Turn("user", [Result(message.get("tool_call_id") or "", content, cache=cache)])
    if role == "function" or (message.get("function_call") or {}).get("name"):
        raise refusal(path, _LEGACY)
    if message.get("name"):
        job.losses.add(f"{path}.name", "this provider has no names for participants")
    if role == "assistant":
        return Turn("assistant", _assistant(message, content, path, job))
    return Turn("user" if role == "user" else "system", list(content))


def _assistant(message: wire.Message, content: list[Text | Media], path: str, job: Job) -> list[Part]:
    if (message.get("audio") or {}).get("id"):
        raise refusal(f"{path}.audio", media.HELD_ELSEWHERE)
    parts: list[Part] = [*content, Text(refused)] if (refused := message.get("refusal")) else list(content)
    recalled = False
    for place, made in enumerate(message.get("tool_calls") or ()):
        custom, function = made.get("custom") or {}, made.get("function") or {}
        if name := custom.get("name"):
            call = freeform.call(made.get("id"), name, custom.get("input"))
        elif name := function.get("name"):
            call = tools.read_call(made.get("id"), name, function.get("arguments"), f"{path}.tool_calls[{place}]", job)
        else:
            raise refusal(f"{path}.tool_calls[{place}]", "the call has no name")
        if call.id in job.context.recalled and (states := list(kept.recall(call.id, name, call.arguments, job))):
            at, recalled = len(parts) if place else 0, True
            parts[at:at] = states
        parts.append(call)
    if not recalled and (own := _own_reasoning(message)):
        parts[:0] = [own] if reasoning.replayable(None, own.state, path, job) else []
    return parts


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


def _content(content: str | list[wire.Part] | None, message_path: str, job: Job) -> list[Text | Media]:
    if not isinstance(content, list):
        return [Text(content)] if content else []
    parts: list[Text | Media] = []
    for place, part in enumerate(content):
        path = f"{message_path}.content[{place}]"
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
            job.losses.add(path, reasoning.FOREIGN)
        else:
            raise refusal(path, f"a part of type {part['tag']} cannot be sent to this provider")
    return parts
