"""A Chat Completions reply, whole or streamed, read into blocks. Compatible providers each bend it in their own way."""

from dataclasses import dataclass, field

from crosswire.protocol import Json, WireError, jsonio
from crosswire.protocol import openai_chat_completions as wire
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.error_reader import is_error, not_a_reply, read_error
from crosswire.translation.events import Citation, Ending
from crosswire.translation.failure import Failure, bad_tool_call, shorten
from crosswire.translation.reply_reader import ReplyReader

from . import reasoning_state, usage_reader
from .think_tags import ThinkTags

ENDINGS: dict[str, Ending] = {
    "stop": "finished",
    "tool_calls": "finished",
    "function_call": "finished",
    "eos": "finished",
    "end_turn": "finished",
    "length": "limit",
    "max_tokens": "limit",
    "max_output_tokens": "limit",
    "model_length": "limit",
    "model_context_window_exceeded": "limit",
    "content_filter": "filtered",
    "sensitive": "filtered",
    "safety": "filtered",
    "recitation": "filtered",
    "prohibited_content": "filtered",
}
_FAILED_ENDINGS = ("error", "abort", "insufficient_system_resource")
_REASONING_FIELDS = (*reasoning_state.TEXT_FIELDS, "reasoning_text", "thinking", "thinking_content", "thought")
# Seldom in a chunk, but `_read_as_token` would miss what they say.
_RARE_FIELDS = frozenset(("error", "base_resp", "x_groq", "citations", "type"))


def _uses_rare_fields(chunk: Json) -> bool:
    return bool(chunk.get("x_groq") or chunk.get("citations")) or is_error(chunk)


@dataclass(slots=True)
class _Call:
    id: str
    name: str = ""
    custom_input: list[str] = field(default_factory=list)


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._began = False
        self._claims_call = False
        self._ending: Ending | None = None
        self._stop_sequence: str | None = None
        self._tags = ThinkTags(expected=blocks.exchange.target.reads_think_tags)
        self._state: Json = {}  # Of the reasoning that is under way.
        self._calls: list[_Call] = []
        self._place_by_index: dict[int | None, int] = {}  # From the provider's index to a place in `_calls`.
        self._sources: list[Citation] = []
        self._has_final_usage = False
        self._other_choices: set[int] = set()  # Those after the first that have not finished.

    def whole(self, payload: Json) -> None:
        reply = self._checked(payload)
        if all(choice.get("message") is None or choice.get("index") for choice in reply.get("choices") or ()):
            raise not_a_reply(payload, "a chat completion")
        self._chunk(reply, whole=True)
        self.end(said_done=True)

    def event(self, payload: Json) -> None:
        if not (self._began and self._read_as_token(payload)):
            self._chunk(self._checked(payload), whole=False)

    @property
    def is_holding(self) -> bool:
        return self._tags.is_holding

    @property
    def has_ending(self) -> bool:
        return self._ending is not None and not self._other_choices

    @property
    def is_complete(self) -> bool:
        return self._has_final_usage and not self._other_choices

    def end(self, *, said_done: bool) -> None:
        has_ended = self._ending or (said_done and self._began)
        if not has_ended:
            return
        self._release_held_text()
        self._end_reasoning()
        for place, call in enumerate(self._calls):
            if call.custom_input:
                self.blocks.arguments(place, jsonio.dumps_text({"input": "".join(call.custom_input)}))
        for source in self._sources:
            self.blocks.cite(source)
        self.blocks.finish(self._ending or "finished", self._stop_sequence, claims_call=self._claims_call)

    def _read_as_token(self, payload: Json) -> bool:
        """Takes a chunk that holds one more piece and nothing else, and says whether it was one.

        Nearly all are, so no model is used: any other shape fails to unpack, and is left to `_chunk`.
        """
        try:
            (choice,) = payload["choices"]
            delta = choice["delta"]
            if choice.get("finish_reason") or choice.get("index") or choice.get("error") or choice.get("usage"):
                return False
            if payload.get("usage") or (not _RARE_FIELDS.isdisjoint(payload) and _uses_rare_fields(payload)):
                return False
            if len(delta) > 1:
                delta = {name: value for name, value in delta.items() if value and name != "role"}
            ((name, piece),) = delta.items()
            if name == "tool_calls":
                (call,) = piece
                ((name, piece),) = call["function"].items()
                if name != "arguments" or type(piece) is not str or len(call) != 2:
                    return False
                self.blocks.arguments(self._place_by_index[call["index"]], piece)
            elif type(piece) is not str or not piece:
                return False
            elif name == "content" and self._tags.settled and not self._state:
                self.blocks.delta("text", "text", piece)
            elif name == self._state.get("field"):
                self.blocks.delta("reasoning", "reasoning", piece)
            else:
                return False
        except WireError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError):
            return False
        return True

    def _checked(self, payload: Json) -> wire.Reply:
        if is_error(payload):
            raise read_error(payload)
        return validate(wire.Reply, payload)

    def _chunk(self, chunk: wire.Reply, *, whole: bool) -> None:
        self.blocks.reply.model = chunk.get("model") or self.blocks.reply.model
        usage_before = self.blocks.reply.usage
        self._note_usage(chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"))
        urls = [url for url in chunk.get("citations") or () if isinstance(url, str)]
        if urls:
            self._sources = [Citation(url, url) for url in urls]
        for choice in chunk.get("choices") or ():
            self._choice(choice, whole=whole)
        if self._ending and self.blocks.reply.usage is not usage_before:
            self._has_final_usage = True

    def _choice(self, choice: wire.Choice, *, whole: bool) -> None:
        if choice.get("error"):
            raise read_error({"error": choice["error"]})
        index = choice.get("index")
        reason = choice.get("finish_reason")
        if index:  # Further choices are only ever relayed.
            if reason:
                self._other_choices.discard(index)
            else:
                self._other_choices.add(index)
            return
        self._began = True
        if whole:
            delta = choice.get("message")
        else:
            delta = choice.get("delta")
        self._delta(delta or {}, whole=whole)
        self._note_usage(choice.get("usage"))
        if reason:
            self._note_ending(reason.lower(), choice)

    def _note_ending(self, reason: str, choice: wire.Choice) -> None:
        if reason.endswith("malformed_function_call"):
            raise bad_tool_call(f"the provider stopped early: {shorten(reason, 100)}")
        if reason.endswith(_FAILED_ENDINGS):
            raise Failure(502, f"The provider stopped early: {shorten(reason, 100)}.")
        if reason not in ENDINGS:
            self.blocks.lose(f"the finish reason {shorten(reason, 60)}")
        self._claims_call |= reason in ("tool_calls", "function_call")
        ending = ENDINGS.get(reason, "finished")
        if ending == "finished":  # OpenRouter says `tool_calls` of a call that was truncated.
            native_reason = choice.get("native_finish_reason") or ""
            ending = ENDINGS.get(native_reason.lower(), ending)
        matched_stop = choice.get("stop_reason")  # vLLM names the stop sequence that matched.
        if ending == "finished" and isinstance(matched_stop, str):
            ending = "stop_sequence"
            self._stop_sequence = matched_stop
        if self._ending in (None, "finished"):
            self._ending = ending

    def _note_usage(self, usage: wire.Usage | None) -> None:
        if usage:
            self.blocks.reply.usage = usage_reader.read(usage) or self.blocks.reply.usage

    def _delta(self, delta: wire.Delta, *, whole: bool) -> None:
        self._reasoning_fields(delta)
        content = delta.get("content") or ""
        if isinstance(content, str):
            self._content(content)
        else:
            for part in content:
                self._part(part)
        refusal = delta.get("refusal")
        if refusal:
            self._end_reasoning()
            self.blocks.delta("refusal", "refusal", refusal)
        for annotation in delta.get("annotations") or ():
            self._cite(annotation)
        for call in delta.get("tool_calls") or ():
            self._call(call, whole=whole)
        legacy_call = delta.get("function_call")
        if legacy_call and any(legacy_call.values()):
            self._call({"function": legacy_call}, whole=whole)
        if delta.get("images") or (delta.get("audio") or {}).get("data"):
            self.blocks.lose("the images or audio that the model made")

    def _reasoning_fields(self, delta: wire.Delta) -> None:
        details = delta.get("reasoning_details") or []
        if details:
            self._state.setdefault("details", []).extend(details)
        if delta.get("extra_content"):
            self._state["message"] = delta["extra_content"]
        # Some providers send the same text under two names, so only the first counts.
        for name in _REASONING_FIELDS:
            text = delta.get(name)
            if text and isinstance(text, str):
                self._reasoning(text, name)
                return
        if details:
            self._reasoning("".join(str(detail.get("text") or detail.get("summary") or "") for detail in details))

    def _cite(self, annotation: wire.Annotation) -> None:
        cited = annotation.get("url_citation") or {}
        url = cited.get("url")
        if url:
            start = cited.get("start_index") or 0
            end = cited.get("end_index") or 0
            self.blocks.cite(Citation(url, cited.get("title") or url, start, end))

    def _part(self, part: wire.Part) -> None:
        if part["type"] == "text":
            self._content(part["text"])
        elif part["type"] == "thinking":
            thinking = part["thinking"]
            if not isinstance(thinking, str):
                thinking = "".join(inner["text"] for inner in thinking if inner["type"] == "text")
            self._reasoning(thinking)
        elif part["type"] == "other":
            self.blocks.lose(f"a part of type {part['tag']}")
        else:
            self.blocks.lose(f"a part of type {part['type']}")

    def _content(self, text: str) -> None:
        if not self._tags.settled:
            reasoning, text = self._tags.feed(text)
            self._reasoning(reasoning, "think")
        self._answer(text)

    def _release_held_text(self) -> None:
        reasoning, answer = self._tags.release()
        self._reasoning(reasoning, "think")
        self._answer(answer)

    def _answer(self, text: str) -> None:
        if text:
            self._end_reasoning()
            self.blocks.delta("text", "text", text)

    def _reasoning(self, text: str, field_name: str | None = None) -> None:
        if not text:
            return
        if field_name:
            self._state.setdefault("field", field_name)
        self.blocks.delta("reasoning", "reasoning", text)

    def _end_reasoning(self) -> None:
        state = self._state
        if not state:
            return
        if "details" in state:
            state["details"] = reasoning_state.merged(state["details"])
        self._state = {}
        self.blocks.seal("reasoning", state)

    def _call(self, piece: wire.ToolCall, *, whole: bool) -> None:
        custom = piece.get("custom") or {}
        function = piece.get("function") or {}
        call_id = piece.get("id") or ""
        name = function.get("name") or custom.get("name") or ""
        arguments = function.get("arguments") or ""
        if not isinstance(arguments, str):
            arguments = jsonio.dumps_text(arguments)
        place = self._known_place(piece.get("index"))
        if not whole and self._is_stray_piece(place, call_id, name, arguments):
            name = ""
            if place is None:
                place = len(self._calls) - 1
        elif whole or place is None or self._begins_another(place, call_id, name, arguments):
            place = len(self._calls)
            self._calls.append(_Call(call_id))
        self._place_by_index[piece.get("index")] = place
        self._release_held_text()
        if piece.get("extra_content"):
            self._state["calls"] = {str(place): piece["extra_content"]}
        self._end_reasoning()
        call = self._calls[place]
        call.name = name or call.name
        tool = None
        if custom.get("name"):
            tool = Tool(name, kind="freeform")
        self.blocks.call(place, call_id, name, tool)
        self.blocks.arguments(place, arguments)
        if isinstance(function.get("arguments"), dict):
            self.blocks.note_wrong_encoding(place)
        custom_input = custom.get("input")
        if custom_input:
            call.custom_input.append(custom_input)

    def _known_place(self, index: int | None) -> int | None:
        if index in self._place_by_index:
            return self._place_by_index[index]
        if index is None and self._calls:
            return len(self._calls) - 1
        return None

    def _is_stray_piece(self, place: int | None, call_id: str, name: str, arguments: str) -> bool:
        """Whether the piece goes on with a call, though it has a name, or an index, as if it began one."""
        if place is not None:
            return bool(name) and self.blocks.joins_call(place, call_id, name, arguments)
        if name or call_id or not self._calls:
            return False
        return self.blocks.joins_call(len(self._calls) - 1, "", "", arguments)

    def _begins_another(self, place: int, call_id: str, name: str, arguments: str) -> bool:
        """Some providers give every call one index, and even one id. Others repeat id and name on every piece."""
        earlier = self._calls[place]
        if not name or not earlier.name:
            return False
        if name != earlier.name or (call_id and earlier.id and call_id != earlier.id):
            return True
        return arguments.lstrip().startswith("{") and self.blocks.has_whole_arguments(place)
