"""A conversation, written as a Gemini request."""

from collections.abc import Sequence
from typing import cast

from crosswire.protocol import Json
from crosswire.protocol import gemini_generate_content as wire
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
from crosswire.translation.rules import history, media

from . import files, signatures

_OPENING = "[The conversation begins.]"


def write(conversation: Conversation, exchange: ExchangeState) -> wire.Request:
    body: wire.Request = {"model": exchange.model, "contents": _contents(conversation, exchange)}
    if conversation.system:
        body["systemInstruction"] = {"parts": [{"text": text.text} for text in conversation.system]}
    tools: list[wire.Tool] = []
    if conversation.tools:
        tools.append({"functionDeclarations": [_declaration(tool) for tool in conversation.tools]})
    searches = conversation.web_search is not None and conversation.choice != "none"
    if conversation.web_search and searches:
        tools.append(_search(conversation.web_search, exchange))
    if tools:
        body["tools"] = tools
    config = _tool_config(conversation, searches=searches)
    if config:
        body["toolConfig"] = config
    if conversation.choice == "web_search":
        exchange.losses.add("tool_choice", "Gemini cannot be forced to search")
    if conversation.parallel_calls is False and conversation.tools:
        exchange.losses.add("parallel_tool_calls", "Gemini cannot be kept to one call at a time")
    return body


def _contents(conversation: Conversation, exchange: ExchangeState) -> list[wire.Content]:
    earlier = cast("Sequence[wire.Content]", exchange.prefix.written)
    contents = [*earlier, *write_turns(conversation.turns)]
    if contents[0]["role"] == "model":  # Google rejects a call that follows no turn of the user.
        contents.insert(0, {"role": "user", "parts": [{"text": _OPENING}]})
    return contents


def write_turns(turns: list[Turn]) -> list[wire.Content]:
    contents: list[wire.Content] = []
    names: dict[str, str] = {}  # A response must name its function.
    for turn in turns:
        if turn.role == "assistant":
            contents.append({"role": "model", "parts": _model_parts(turn.parts, names)})
        else:
            contents.append({"role": "user", "parts": _user_parts(turn.parts, names)})
    return contents


def _model_parts(parts: list[Part], names: dict[str, str]) -> list[wire.Part]:
    written: list[wire.Part] = []
    call_signature = signatures.STAND_IN  # Only the first call needs one.
    text_signature = ""
    for part in parts:
        if type(part) is Text:
            written.append({"text": part.text})
        elif type(part) is Call:
            names[part.id] = part.name
            call: wire.Part = {"functionCall": {"id": part.id, "name": part.name, "args": part.arguments}}
            if call_signature:
                call["thoughtSignature"] = call_signature
            call_signature = ""
            written.append(call)
        elif type(part) is Reasoning:
            call_signature = part.state.get("call_signature", call_signature)
            text_signature = part.state.get("text_signature", text_signature)
            if "part" in part.state:
                written.append(cast(wire.Part, part.state["part"]))
    if text_signature:
        _sign_last_text(written, text_signature)
    return written


def _sign_last_text(parts: list[wire.Part], signature: str) -> None:
    for part in reversed(parts):
        if "text" in part:
            part["thoughtSignature"] = signature
            return


def _user_parts(parts: list[Part], names: dict[str, str]) -> list[wire.Part]:
    written: list[wire.Part] = []
    after_results: list[wire.Part] = []
    for part in parts:
        if type(part) is Text:
            after_results.append({"text": part.text})
        elif type(part) is Media:
            after_results.append(_attachment(part))
        elif type(part) is Result:
            written.append({"functionResponse": _response(part, names[part.call_id], after_results)})
    return written + after_results


def _response(result: Result, name: str, after_results: list[wire.Part]) -> wire.FunctionResponse:
    # The text stays a string even if it is JSON: Google takes a `$ref` in an object for a reference to a file.
    text = history.joined(result.content)
    response: Json = {"output": text}
    if result.is_error:
        response = {"error": text}
    answer: wire.FunctionResponse = {"id": result.call_id, "name": name, "response": response}
    for part in result.content:
        if type(part) is Media and part.is_inline:
            answer.setdefault("parts", []).append(_attachment(part))
        elif type(part) is Media:  # Only Vertex takes an address within a response.
            after_results.append(_attachment(part))
    return answer


def _attachment(part: Media) -> wire.Part:
    if part.is_inline:
        return {"inlineData": {"mimeType": part.media_type, "data": part.as_base64()}}
    media_type = part.media_type
    if media_type == media.IMAGE:  # Google demands a type where other vendors look at the file.
        media_type = files.type_by_ending(part.url) or "image/jpeg"
    return {"fileData": {"mimeType": media_type, "fileUri": part.url}}


def _declaration(tool: Tool) -> wire.FunctionDeclaration:
    declaration: wire.FunctionDeclaration = {"name": tool.name}
    if tool.description:
        declaration["description"] = tool.description
    if tool.schema:
        declaration["parametersJsonSchema"] = tool.schema
    return declaration


def _search(search: WebSearch, exchange: ExchangeState) -> wire.Tool:
    if search.allowed_domains:  # A filter is never widened.
        raise bad_request(search.path, "Google's search cannot be kept to certain domains")
    if search.location:
        exchange.losses.add(f"{search.path}.user_location", "Google's search takes no such location")
    if search.max_uses is not None:
        exchange.losses.add(f"{search.path}.max_uses", "Google's search has no such limit")
    if search.live is False:
        exchange.losses.add(f"{search.path}.external_web_access", "Google's search cannot be kept to cached pages")
    return {"googleSearch": {}}


def _tool_config(conversation: Conversation, *, searches: bool) -> wire.ToolConfig:
    config: wire.ToolConfig = {}
    if not conversation.tools:
        return config
    calling = _calling_config(conversation)
    if calling:
        config["functionCallingConfig"] = calling
    if searches:
        config["includeServerSideToolInvocations"] = True  # Without it, search is rejected beside functions.
    return config


def _calling_config(conversation: Conversation) -> wire.FunctionCallingConfig:
    config: wire.FunctionCallingConfig = {}
    if conversation.chosen:
        config["allowedFunctionNames"] = [conversation.chosen.name]
    elif conversation.allowed:
        config["allowedFunctionNames"] = conversation.allowed
    if conversation.choice == "none":
        config["mode"] = "NONE"
    elif conversation.choice in ("required", "tool"):
        config["mode"] = "ANY"
    elif conversation.allowed or any(tool.strict for tool in conversation.tools):
        config["mode"] = "VALIDATED"  # Like the default, AUTO, which takes no names and enforces no schema.
    return config
