"""A conversation, written as a Chat Completions request."""

from collections.abc import Sequence
from typing import cast

from crosswire.protocol import openai_chat_completions as wire
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text, Tool, Turn
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import history, media, tools

from . import reasoning_state


def write(conversation: Conversation, exchange: ExchangeState) -> wire.Request:
    body: wire.Request = {"model": exchange.model, "messages": _messages(conversation, exchange)}
    if conversation.tools:
        body["tools"] = [_tool(tool) for tool in conversation.tools]
        _put_choice(body, conversation)
        if conversation.parallel_calls is not None:
            body["parallel_tool_calls"] = conversation.parallel_calls
    return body


def _messages(conversation: Conversation, exchange: ExchangeState) -> list[wire.Message]:
    messages: list[wire.Message] = []
    if conversation.system:
        # Many chat templates take one system message only, and only as a string.
        messages.append({"role": "system", "content": history.joined(conversation.system)})
    messages += cast("Sequence[wire.Message]", exchange.prefix.written)
    messages += write_turns(conversation.turns, exchange)
    return messages


def write_turns(turns: list[Turn], exchange: ExchangeState) -> list[wire.Message]:
    messages: list[wire.Message] = []
    for turn in turns:
        if turn.role == "assistant":
            messages.append(_assistant(turn.parts, exchange))
            continue
        said: list[Text | Media] = []
        for part in turn.parts:
            if isinstance(part, Result):
                messages.append(_result(part, said))
            elif isinstance(part, (Text, Media)):
                said.append(part)
        if said:
            messages.append({"role": turn.role, "content": _content(said)})
    return messages


def _assistant(parts: list[Part], exchange: ExchangeState) -> wire.Message:
    message: wire.Message = {"role": "assistant", "content": history.joined(parts) or None}
    calls: list[wire.ToolCall] = []
    reasoning: list[Reasoning] = []
    for part in parts:
        if type(part) is Call:
            function: wire.Invocation = {"name": part.name, "arguments": tools.arguments_text(part)}
            calls.append({"id": part.id, "type": "function", "function": function})
        elif type(part) is Reasoning:
            reasoning.append(part)
    if calls:
        message["tool_calls"] = calls
    if reasoning or exchange.target.reasoning_echo == "always":
        reasoning_state.echo(message, reasoning, exchange)
    return message


def _result(result: Result, next_user_message: list[Text | Media]) -> wire.Message:
    """A tool message holds text only, so its media go in the user message that follows all the results."""
    text = history.result_text(result)
    attachments = [part for part in result.content if type(part) is Media]
    if attachments:
        text = f"{text}\n\n[The attachments of this result follow in the next user message.]".lstrip()
        next_user_message += [Text(f"Attachments of tool call {result.call_id}:"), *attachments]
    return {"role": "tool", "tool_call_id": result.call_id, "content": text or "(no output)"}


def _content(parts: Sequence[Text | Media]) -> str | list[wire.Part]:
    if all(type(part) is Text for part in parts):
        return history.joined(parts)
    return [_part(part) for part in parts]


def _part(part: Text | Media) -> wire.Part:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if part.is_image:
        image: wire.ImageUrl = {"url": part.as_url()}
        if part.detail is not None:
            image["detail"] = part.detail
        return {"type": "image_url", "image_url": image}
    if not part.is_inline:
        raise bad_request(part.path, "Chat Completions cannot fetch a document by its URL; send its data")
    return {"type": "file", "file": {"filename": media.file_name(part), "file_data": part.as_url()}}


def _tool(tool: Tool) -> wire.FunctionTool:
    function: wire.Function = {"name": tool.name}
    if tool.description:
        function["description"] = tool.description
    function["parameters"] = tool.schema
    if tool.strict:
        function["strict"] = True
    return {"type": "function", "function": function}


def _put_choice(body: wire.Request, conversation: Conversation) -> None:
    choice = conversation.choice
    if conversation.chosen:
        body["tool_choice"] = _named(conversation.chosen.name)
    elif conversation.allowed and choice in ("auto", "required"):
        allowed = [_named(name) for name in conversation.allowed]
        body["tool_choice"] = {"type": "allowed_tools", "allowed_tools": {"mode": choice, "tools": allowed}}
    elif choice in ("auto", "required", "none"):
        body["tool_choice"] = choice


def _named(name: str) -> wire.NamedChoice:
    return {"type": "function", "function": {"name": name}}
