"""A conversation, written as a Chat Completions request."""

from collections.abc import Sequence
from typing import cast

from crosswire.protocol import Json
from crosswire.protocol.openai_chat_completions import Request
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text, Tool
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import history, media, tools
from crosswire.translation.rules.controls import put

from . import reasoning_state


def write(conversation: Conversation, exchange: ExchangeState) -> Request:
    messages: list[Json] = []
    if conversation.system:
        # Many chat templates take one system message only, and only as a string.
        messages.append({"role": "system", "content": history.joined(conversation.system)})
    for turn in conversation.turns:
        if turn.role == "assistant":
            messages.append(_assistant(turn.parts, exchange))
            continue
        said: list[Text | Media] = []
        for part in turn.parts:
            if isinstance(part, Result):
                messages.append(_result(part, said))
            elif isinstance(part, Text | Media):
                said.append(part)
        if said:
            messages.append({"role": turn.role, "content": _content(said)})
    body: Json = {"model": exchange.model, "messages": messages}
    if conversation.tools:
        body["tools"] = [_tool(tool) for tool in conversation.tools]
        put(body, "tool_choice", _choice(conversation))
        put(body, "parallel_tool_calls", conversation.parallel_calls)
    return cast(Request, body)


def _assistant(parts: list[Part], exchange: ExchangeState) -> Json:
    message: Json = {"role": "assistant", "content": history.joined(parts) or None}
    if calls := [
        {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": tools.arguments_text(part)}}
        for part in parts
        if type(part) is Call
    ]:
        message["tool_calls"] = calls
    reasoning = [part for part in parts if type(part) is Reasoning]
    if reasoning or exchange.target.reasoning_echo == "always":
        reasoning_state.echo(message, reasoning, exchange)
    return message


def _result(result: Result, following: list[Text | Media]) -> Json:
    """A tool message holds text only, so its media go in the user message that follows all the results."""
    text = history.result_text(result)
    if attachments := [part for part in result.content if type(part) is Media]:
        text = f"{text}\n\n[The attachments of this result follow in the next user message.]".lstrip()
        following += [Text(f"Attachments of tool call {result.call_id}:"), *attachments]
    return {"role": "tool", "tool_call_id": result.call_id, "content": text or "(no output)"}


def _content(parts: Sequence[Text | Media]) -> str | list[Json]:
    if all(type(part) is Text for part in parts):
        return history.joined(parts)
    return [{"type": "text", "text": part.text} if isinstance(part, Text) else _attachment(part) for part in parts]


def _attachment(part: Media) -> Json:
    if part.is_image:
        image = {"url": part.as_url()}
        put(image, "detail", part.detail)
        return {"type": "image_url", "image_url": image}
    if not part.is_inline:
        raise bad_request(part.path, "Chat Completions cannot fetch a document by its URL; send its data")
    return {"type": "file", "file": {"filename": media.file_name(part), "file_data": part.as_url()}}


def _tool(tool: Tool) -> Json:
    function: Json = {"name": tool.name}
    put(function, "description", tool.description or None)
    function["parameters"] = tool.schema
    put(function, "strict", tool.strict or None)
    return {"type": "function", "function": function}


def _choice(conversation: Conversation) -> Json | str | None:
    if conversation.chosen:
        return {"type": "function", "function": {"name": conversation.chosen.name}}
    if conversation.allowed:
        allowed = [{"type": "function", "function": {"name": name}} for name in conversation.allowed]
        return {"type": "allowed_tools", "allowed_tools": {"mode": conversation.choice, "tools": allowed}}
    return conversation.choice
