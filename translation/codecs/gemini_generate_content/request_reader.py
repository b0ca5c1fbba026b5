"""A Gemini request, read into a conversation."""

from collections import defaultdict, deque
from itertools import groupby

from crosswire.protocol import Json, jsonio
from crosswire.protocol import gemini_generate_content as wire
from crosswire.translation import envelope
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
from crosswire.translation.rules import history, media, reasoning

from . import files, schemas, signatures

type _Numbered = tuple[int, wire.Content]

_HOSTED_PARTS = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_SEARCH_TOOLS = ("googleSearch", "googleSearchRetrieval")
_ROLES = {"": "user", "user": "user", "function": "user", "tool": "user", "model": "model", "assistant": "model"}


def read(request: wire.Request, exchange: ExchangeState) -> Conversation:
    if request.pop("cachedContent", None):
        raise bad_request("cachedContent", "content that is held by Google cannot be sent to another provider")
    conversation = Conversation()
    for place, part in enumerate(request.get("systemInstruction", {}).get("parts", ())):
        if part.keys() - {"text"}:
            raise bad_request(f"systemInstruction.parts[{place}]", "a system instruction holds text only")
        conversation.system.append(Text(part.get("text", "")))
    conversation.turns = _History(exchange).read(request["contents"])
    for place, tool in enumerate(request.get("tools", ())):
        _read_tool(tool, f"tools[{place}]", conversation, exchange)
    _read_choice(request.get("toolConfig", {}).get("functionCallingConfig", {}), conversation, exchange)
    return conversation


def _read_tool(tool: wire.Tool, path: str, conversation: Conversation, exchange: ExchangeState) -> None:
    for function in tool.get("functionDeclarations", ()):
        schema = schemas.read(function.get("parametersJsonSchema"), function.get("parameters"))
        conversation.tools.append(Tool(function["name"], function.get("description"), schema))
    for kind in tool:
        if kind in _SEARCH_TOOLS:
            conversation.web_search = WebSearch(f"{path}.{kind}")
        elif kind != "functionDeclarations":
            conversation.lost_tools[f"{path}.{kind}"] = kind
    for option, value in tool.get("googleSearch", {}).items():
        if option == "excludeDomains" and isinstance(value, list) and conversation.web_search:
            conversation.web_search.blocked_domains = [str(domain) for domain in value]
        else:
            exchange.losses.add(f"{path}.googleSearch.{option}", "this provider's search has no such option")


def _read_choice(config: wire.FunctionCallingConfig, conversation: Conversation, exchange: ExchangeState) -> None:
    mode = config.get("mode")
    names = config.get("allowedFunctionNames")
    if mode == "NONE" and conversation.web_search:
        conversation.tools = []  # The mode is about functions, so the search stays allowed.
    elif mode == "NONE":
        conversation.choice = "none"
    elif mode == "ANY" and names and len(names) == 1:
        conversation.choice = "tool"
        conversation.chosen = Tool(names[0])
    elif mode == "ANY":
        conversation.choice = "required"
        conversation.allowed = names or None
    elif names:
        conversation.choice = "auto"
        conversation.allowed = names
        if conversation.web_search:
            conversation.allowed = [*names, "web_search"]
    if mode == "VALIDATED":
        for tool in conversation.tools:
            tool.strict = bool(tool.schema) and schemas.is_closed(tool.schema)
            if tool.schema and not tool.strict:
                exchange.losses.add(f"tools.{tool.name}", "a schema that allows other properties is not enforced")


class _History:
    """Calls need have no ids here. A response then answers the first unanswered call of its name."""

    def __init__(self, exchange: ExchangeState) -> None:
        self._exchange = exchange
        self._calls_read = exchange.prefix.call_count
        # Of the latest model turn.
        self._unanswered: set[str] = set()
        self._ids_by_name: defaultdict[str, deque[str]] = defaultdict(deque)

    def read(self, contents: list[wire.Content]) -> list[Turn]:
        turns = []
        for role, run in groupby(enumerate(contents, start=self._exchange.prefix.length), _role):
            if role == "model":  # Google's SDKs keep each chunk of a stream as a content of its own.
                turns.append(self._model_turn(list(run)))
            else:
                turns += [self._user_turn(number, content) for number, content in run]
        return turns

    def _user_turn(self, number: int, content: wire.Content) -> Turn:
        parts: list[Part] = []
        for place, part in enumerate(content.get("parts", ())):
            if "text" in part:
                parts.append(Text(part["text"]))
            elif "functionResponse" in part:
                parts.append(self._result(part["functionResponse"], number, place))
            elif "functionCall" in part:
                raise bad_request(_path(number, place), "a functionCall belongs in a turn of the model")
            else:
                parts += self._other(part, _path(number, place))
        return Turn("user", parts)

    def _model_turn(self, run: list[_Numbered]) -> Turn:
        self._unanswered = set()
        self._ids_by_name.clear()
        parts: list[Part] = []
        texts = 0
        bundled: list[envelope.Piece] = []
        for number, content in run:
            for place, part in enumerate(content.get("parts", ())):
                signature = part.get("thoughtSignature")
                if signature and envelope.is_bundle(signature):
                    bundled += self._unbundled(signature, _path(number, place))
                elif signature and signatures.is_real(signature):
                    parts += self._own_reasoning(part, _path(number, place))
                if "functionCall" in part:
                    parts.append(self._call(part["functionCall"], number, place))
                elif "functionResponse" in part:
                    raise bad_request(_path(number, place), "a functionResponse belongs in a turn of the user")
                elif "text" not in part:
                    parts += self._other(part, _path(number, place))
                elif not part.get("thought"):
                    parts.append(Text(part["text"]))
                    texts += 1
        if texts > 1:
            parts = _with_text_joined(parts)
        if bundled:
            parts = _with_reasoning(parts, bundled)
        return Turn("assistant", parts)

    def _unbundled(self, signature: str, path: str) -> list[envelope.Piece]:
        exchange = self._exchange
        exchange.embedded_json.add(signature, envelope.json_within)
        pieces = envelope.unbundle(signature, exchange.provider.name, exchange.target.issuer)
        if pieces is None:
            exchange.losses.add(path, reasoning.FOREIGN)
            return []
        for piece in pieces:
            piece["calls_before"] += len(self._unanswered)
        return pieces

    def _own_reasoning(self, part: wire.Part, path: str) -> list[Reasoning]:
        native: Json = {"text_signature": part["thoughtSignature"]}
        if "functionCall" in part:
            native = {"call_signature": part["thoughtSignature"]}
        state = reasoning.replayable(None, native, path, self._exchange)
        if state is None:
            return []
        return [Reasoning("", state)]

    def _call(self, call: wire.FunctionCall, number: int, place: int) -> Call:
        name = call.get("name")
        if not name:
            raise bad_request(_path(number, place), "the call has no name")
        self._calls_read += 1
        call_id = call.get("id")
        if not call_id or call_id in self._unanswered:
            call_id = f"call_unnamed_{self._calls_read}"
        self._unanswered.add(call_id)
        self._ids_by_name[name].append(call_id)
        return Call(call_id, name, call.get("args") or {})

    def _result(self, answer: wire.FunctionResponse, number: int, place: int) -> Result:
        result = _read_response(answer.get("response", {}), self._answered_id(answer))
        for inner, part in enumerate(answer.get("parts", ())):
            result.content += self._media(part, f"{_path(number, place)}.functionResponse.parts[{inner}]")
        return result

    def _answered_id(self, answer: wire.FunctionResponse) -> str:
        call_id = answer.get("id", "")
        candidates = self._ids_by_name[answer["name"]]
        while call_id not in self._unanswered and candidates:
            call_id = candidates.popleft()
        self._unanswered.discard(call_id)
        return call_id or answer["name"]

    def _other(self, part: wire.Part, path: str) -> list[Text] | list[Media]:
        for kind, value in part.items():
            if kind in _HOSTED_PARTS and isinstance(value, dict):
                return [history.stand_in(kind, value, path, self._exchange)]
        return self._media(part, path)

    def _media(self, part: wire.MediaPart, path: str) -> list[Media]:
        if "inlineData" in part:
            blob = part["inlineData"]
            found = Media(
                path, blob["mimeType"], data=files.standard_base64(blob["data"]), name=blob.get("displayName")
            )
        elif "fileData" in part:
            found = self._file(part["fileData"], path)
        else:
            return []
        found.media_type = found.media_type.lower().replace("image/jpg", "image/jpeg")
        if found.media_type.startswith(("audio/", "video/")) and not self._exchange.same_protocol:
            raise bad_request(path, "audio and video cannot be sent to this provider")
        return [found]

    def _file(self, file: wire.FileData, path: str) -> Media:
        url = file["fileUri"]
        if not files.is_public(url) and not self._exchange.same_protocol:
            raise bad_request(path, media.HELD_ELSEWHERE)
        media_type = file.get("mimeType") or files.type_by_ending(url)
        if not media_type:
            raise bad_request(f"{path}.fileData.mimeType", "this provider must be told the file's type")
        return Media(path, media_type, url=url, name=file.get("displayName"))


def _role(numbered: _Numbered) -> str:
    number, content = numbered
    role = _ROLES.get(content.get("role", "").lower())
    if role is None:
        raise bad_request(f"contents[{number}].role", "the role must be user or model")
    return role


def _path(number: int, place: int) -> str:
    return f"contents[{number}].parts[{place}]"


def _read_response(response: Json, call_id: str) -> Result:
    """By convention, a tool's text is the one field of an object."""
    is_error = bool(response.get("error")) and "output" not in response
    if len(response) == 1:
        ((name, value),) = response.items()
        if name in ("output", "result", "error") and isinstance(value, str):
            return Result(call_id, [Text(value)], is_error)
    return Result(call_id, [Text(jsonio.dumps_text(response))], is_error)


def _with_text_joined(parts: list[Part]) -> list[Part]:
    """The model's text may be cut anywhere, even within a word."""
    joined: list[Part] = []
    for kind, run in groupby(parts, type):
        if kind is Text:
            joined.append(Text("".join([part.text for part in run if type(part) is Text])))
        else:
            joined += run
    return joined


def _with_reasoning(parts: list[Part], pieces: list[envelope.Piece]) -> list[Part]:
    """Puts each piece back where the provider wrote it: at the turn's start, or after one of its calls."""
    by_place: defaultdict[int, list[Part]] = defaultdict(list)
    for piece in pieces:
        by_place[piece["calls_before"]].append(Reasoning(piece["text"], piece["state"]))
    calls = 0
    placed = by_place[calls]
    for part in parts:
        placed.append(part)
        if type(part) is Call:
            calls += 1
            placed += by_place[calls]
    return placed
