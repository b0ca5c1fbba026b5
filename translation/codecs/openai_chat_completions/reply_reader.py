"""A Chat Completions reply, whole or streamed, read into blocks. Compatible providers each bend it in their own way."""

from crosswire.protocol import Json, WireError, jsonio
from crosswire.protocol import openai_chat_completions as wire
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Citation, Ending, Usage
from crosswire.translation.failure import Failure, is_error, not_a_reply, read_error, shorten
from crosswire.translation.reply_reader import ReplyReader

from . import reasoning_state
from .think_tags import ThinkTags

ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "end_turn"), "finished"),
    **dict.fromkeys(
        ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"), "limit"
    ),
    **dict.fromkeys(("content_filter", "sensitive", "safety", "recitation", "prohibited_content"), "filtered"),
}
_FAILED_ENDINGS = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
# Fields of a chunk that the quick way through `_token` would miss.
_NEEDS_A_LOOK = frozenset(("usage", "error", "base_resp", "x_groq", "citations", "type"))


def _says_more(chunk: Json) -> bool:
    return bool(chunk.get("usage") or chunk.get("x_groq") or chunk.get("citations")) or is_error(chunk)


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._began = self._claims_call = False
        self._ending: Ending | None = None
        self._stop_sequence: str | None = None
        self._tags = ThinkTags(expected=blocks.exchange.target.reads_think_tags)
        self._state: Json = {}  # Of the reasoning that is under way.
        self._calls: list[tuple[str, list[str]]] = []  # The id of each, and the input of a custom one.
        self._by_index: dict[int | None, int] = {}
        self._names: dict[int, str] = {}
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
        if not (self._began and self._token(payload)):
            self._chunk(self._checked(payload), whole=False)

    @property
    def has_ending(self) -> bool:
        return self._ending is not None and not self._other_choices

    @property
    def is_complete(self) -> bool:
        return self._has_final_usage and not self._other_choices

    def end(self, *, said_done: bool) -> None:
        if self._ending or (said_done and self._began):
            self._spoken(*self._tags.release())
            self._end_reasoning()
            for place, (_, custom_input) in enumerate(self._calls):
                if custom_input:
                    self.blocks.arguments(place, jsonio.dumps_text({"input": "".join(custom_input)}))
            for source in self._sources:
                self.blocks.cite(source)
            self.blocks.finish(self._ending or "finished", self._stop_sequence, claims_call=self._claims_call)

    def _token(self, payload: Json) -> bool:
        """Takes a chunk that holds one more piece and nothing else. That is nearly all of them, so no model is used."""
        try:
            (choice,) = payload["choices"]
            delta = choice["delta"]
            if choice.get("finish_reason") or choice.get("index") or choice.get("error") or choice.get("usage"):
                return False
            if not _NEEDS_A_LOOK.isdisjoint(payload) and _says_more(payload):
                return False
            if len(delta) > 1:
                delta = {name: value for name, value in delta.items() if value and name != "role"}
            ((name, piece),) = delta.items()
            if name == "tool_calls":
                (call,) = piece
                ((name, piece),) = call["function"].items()
                if name != "arguments" or type(piece) is not str or len(call) != 2:
                    return False
                self.blocks.arguments(self._by_index[call["index"]], piece)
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
        self._count(chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"))
        if urls := [url for url in chunk.get("citations") or () if isinstance(url, str)]:
            self._sources = [Citation(url, url) for url in urls]
        for choice in chunk.get("choices") or ():
            if error := choice.get("error"):
                raise read_error({"error": error})
            index = choice.get("index")
            if index:  # Further choices are only ever relayed.
                self._other_choices.add(index)
                if choice.get("finish_reason"):
                    self._other_choices.remove(index)
                continue
            self._began = True
            self._delta((choice.get("message") if whole else choice.get("delta")) or {}, whole=whole)
            self._count(choice.get("usage"))
            if reason := choice.get("finish_reason"):
                self._finishing(reason.lower(), choice)
        if self._ending and self.blocks.reply.usage is not usage_before:
            self._has_final_usage = True

    def _finishing(self, reason: str, choice: wire.Choice) -> None:
        if reason.endswith(_FAILED_ENDINGS):
            raise Failure(502, f"The provider stopped early: {shorten(reason, 100)}.")
        if reason not in ENDINGS:
            self.blocks.lose(f"the finish reason {reason:.60}")
        self._claims_call |= reason in ("tool_calls", "function_call")
        ending = ENDINGS.get(reason, "finished")
        if ending == "finished":  # OpenRouter says `tool_calls` of a call that was cut off.
            ending = ENDINGS.get((choice.get("native_finish_reason") or "").lower(), ending)
        if ending == "finished" and isinstance(stop := choice.get("stop_reason"), str):
            ending, self._stop_sequence = "stop_sequence", stop  # vLLM names the one that matched.
        if self._ending in (None, "finished"):
            self._ending = ending

    def _count(self, usage: wire.Usage | None) -> None:
        if not usage or not (usage.get("prompt_tokens") or usage.get("completion_tokens")):
            return
        prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        details = usage.get("prompt_tokens_details") or {}
        cached = (
            details.get("cached_tokens")
            or usage.get("prompt_cache_hit_tokens")
            or usage.get("num_cached_tokens")
            or usage.get("cached_tokens")
            or usage.get("cache_read_input_tokens")
        )
        written = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        # xAI and Gemini count reasoning in the total only.
        unlisted = max((usage.get("total_tokens") or 0) - prompt - completion, 0)
        reasoning = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or unlisted
        self.blocks.reply.usage = Usage(prompt, completion + unlisted, cached or 0, written or 0, reasoning)

    def _delta(self, delta: wire.Delta, *, whole: bool) -> None:
        details = delta.get("reasoning_details") or []
        if details:
            self._state.setdefault("details", []).extend(details)
        if extra := delta.get("extra_content"):
            self._state["message"] = extra
        # Some providers send the same text under two names.
        if text := delta.get("reasoning_content"):
            self._think(text, "reasoning_content")
        elif text := delta.get("reasoning"):
            self._think(text, "reasoning")
        else:
            self._think("".join(str(detail.get("text") or detail.get("summary") or "") for detail in details), None)
        content = delta.get("content") or ""
        for part in [content] if isinstance(content, str) else content:
            self._part(part)
        if refusal := delta.get("refusal"):
            self._end_reasoning()
            self.blocks.delta("refusal", "refusal", refusal)
        for note in delta.get("annotations") or ():
            if (cited := note.get("url_citation")) and (url := cited.get("url")):
                span = cited.get("start_index") or 0, cited.get("end_index") or 0
                self.blocks.cite(Citation(url, cited.get("title") or url, *span))
        for call in delta.get("tool_calls") or ():
            self._call(call, whole=whole)
        if (legacy := delta.get("function_call")) and any(legacy.values()):
            self._call({"function": legacy}, whole=whole)
        if delta.get("images") or (delta.get("audio") or {}).get("data"):
            self.blocks.lose("the images or audio that the model made")

    def _part(self, part: str | wire.Part) -> None:
        if isinstance(part, str):
            self._spoken(*(("", part) if self._tags.settled else self._tags.feed(part)))
        elif part["type"] == "text":
            self._part(part["text"])
        elif part["type"] == "thinking":
            inner = part["thinking"]
            self._think(
                inner if isinstance(inner, str) else "".join(p["text"] for p in inner if p["type"] == "text"), None
            )
        else:
            self.blocks.lose(f"a part of type {part['tag'] if part['type'] == 'other' else part['type']}")

    def _spoken(self, thought: str, answer: str) -> None:
        self._think(thought, "think")
        if answer:
            self._end_reasoning()
            self.blocks.delta("text", "text", answer)

    def _think(self, text: str, field: str | None) -> None:
        if text:
            if field:
                self._state.setdefault("field", field)
            self.blocks.delta("reasoning", "reasoning", text)

    def _end_reasoning(self) -> None:
        if state := self._state:
            if "details" in state:
                state["details"] = reasoning_state.merged(state["details"])
            self._state = {}
            self.blocks.seal("reasoning", state)

    def _call(self, call: wire.ToolCall, *, whole: bool) -> None:
        custom, function = call.get("custom") or {}, call.get("function") or {}
        call_id, name = call.get("id") or "", function.get("name") or custom.get("name") or ""
        arguments = function.get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else jsonio.dumps_text(arguments)
        place = self._by_index.get(call.get("index"), len(self._calls) - 1 if call.get("index") is None else -1)
        if whole or place < 0 or self._begins_another(place, call_id, name, arguments):
            place = len(self._calls)
            self._calls.append((call_id, []))
        self._by_index[call.get("index")] = place
        self._spoken(*self._tags.release())
        if extra := call.get("extra_content"):
            self._state["calls"] = {str(place): extra}
        self._end_reasoning()
        if name:
            self._names[place] = name
        self.blocks.call(place, call_id, name, Tool(name, kind="freeform") if custom.get("name") else None)
        self.blocks.arguments(place, arguments)
        if text := custom.get("input"):
            self._calls[place][1].append(text)

    def _begins_another(self, place: int, call_id: str, name: str, arguments: str) -> bool:
        """Some providers give every call one index, and even one id. Others repeat id and name on every piece."""
        if not name or place not in self._names:
            return False
        earlier_id = self._calls[place][0]
        if name != self._names[place] or (call_id and earlier_id and call_id != earlier_id):
            return True
        return arguments.lstrip().startswith("{") and self.blocks.has_whole_arguments(place)
