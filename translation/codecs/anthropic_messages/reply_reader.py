"""A Messages reply, whole or streamed, read into blocks."""

from typing import Any

from crosswire.protocol import Json, WireError, jsonio
from crosswire.protocol import anthropic_messages as wire
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.codec import ReplyReader
from crosswire.translation.events import Citation, Ending, Usage
from crosswire.translation.failure import Failure, read_error

ENDINGS: dict[str | None, Ending] = {
    "end_turn": "finished",
    "tool_use": "finished",
    "stop_sequence": "stop_sequence",
    "max_tokens": "limit",
    "model_context_window_exceeded": "limit",
    "pause_turn": "limit",  # Unfinished, and goes on if it is sent back.
    "compaction": "limit",
    "refusal": "filtered",  # A classifier stopped it. When the model itself declines, the turn simply ends.
}
FAILED_ENDINGS = ("schema_enforcement_failed", "server_timeout", "error")


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._outcome: wire.Reply = {}
        self._usage: dict[str, Any] = {}
        self._open: dict[int, wire.ReplyBlock] = {}
        self._pieces: list[str] = []  # Of thinking, or of a hosted tool's input.
        self._given_arguments: set[int] = set()
        self._hosted_use: Json = {}
        # Anthropic cuts one passage into blocks at each citation. They are joined again.
        self._passage = 0
        self._length = 0
        self._block_start = 0
        self._citations: list[wire.Citation] = []

    def whole(self, payload: Json) -> None:
        if payload.get("error") or (payload.get("base_resp") or {}).get("status_code"):
            raise read_error(payload)
        message = validate(wire.Reply, payload)
        if message.get("content") is None and not message.get("stop_reason"):
            raise WireError("it is not an Anthropic message")
        self._message(message)
        self._finish()

    def event(self, payload: Json) -> None:
        delta, index = payload.get("delta"), payload.get("index")
        if type(delta) is dict and type(index) is int and len(delta) == 2:  # Once a token: no model here.
            if type(text := delta.get("text")) is str:
                return self._text(text)
            if type(text := delta.get("thinking")) is str:
                return self._thinking(index, text)
            if type(text := delta.get("partial_json")) is str:
                return self._arguments(index, text)
        kind = payload.get("type")
        if kind == "error" or payload.get("error"):
            raise read_error(payload)
        if not isinstance(kind, str):
            raise WireError("an event is not one of Anthropic Messages")
        if kind.startswith(("message_", "content_block_")):
            self._step(validate(wire.Event, payload))
        elif kind != "ping":
            self.lose(f"the event {kind:.60}")
        return None

    def _step(self, event: wire.Event) -> None:
        index, delta = event.get("index", 0), event.get("delta", {})
        match event["type"]:
            case "message_start":
                self._message(event.get("message", {}))
            case "content_block_start" if "content_block" in event:
                self._start(index, event["content_block"])
            case "content_block_delta":
                self._text(delta.get("text", ""))
                self._thinking(index, delta.get("thinking", ""))
                self._arguments(index, delta.get("partial_json", ""))
                if "citation" in delta:
                    self._citations.append(delta["citation"])
                if (block := self._open.get(index)) and block["type"] == "thinking":
                    block["signature"] = (block.get("signature") or "") + delta.get("signature", "")
            case "content_block_stop":
                self._stop(index)
            case "message_delta":
                self._message(delta)
                self._count(event.get("usage"))
            case "message_stop":
                self._finish()

    def _message(self, message: wire.Reply) -> None:
        self.blocks.reply.model = message.get("model") or self.blocks.reply.model
        self._count(message.get("usage"))
        if message.get("stop_reason"):
            self._outcome = message
        for place, block in enumerate(message.get("content") or ()):
            self._start(-1 - place, block)
            self._stop(-1 - place)

    def _count(self, usage: wire.Usage | None) -> None:
        counts = self._usage
        counts |= {name: count for name, count in (usage or {}).items() if count is not None}
        cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        thinking = counts.get("output_tokens_details", {}).get("thinking_tokens") or 0
        total = counts.get("input_tokens", 0) + cached + written
        self.blocks.reply.usage = Usage(total, counts.get("output_tokens", 0), cached, written, thinking)

    def _start(self, index: int, block: wire.ReplyBlock) -> None:
        for unstopped in [at for at, earlier in self._open.items() if earlier["type"] != "tool_use" or at == index]:
            self._stop(unstopped)
        self._open[index], self._pieces = block, []
        if block["type"] == "text":
            self._block_start, self._citations = self._length, block.get("citations") or []
            self._text(block.get("text") or "")
            return
        self._passage, self._length = self._passage + 1, 0
        if block["type"] == "thinking":
            self._thinking(index, block.get("thinking") or "")
        elif block["type"] == "tool_use":
            self.blocks.call(index, block.get("id") or "", block.get("name") or "")

    def _text(self, text: str) -> None:
        self._length += len(text)
        self.blocks.delta("text", self._passage, text)

    def _thinking(self, index: int, text: str) -> None:
        self._pieces.append(text)
        self.blocks.delta("reasoning", index, text)

    def _arguments(self, index: int, text: str) -> None:
        if not text:
            return
        if (block := self._open.get(index)) and block["type"] != "tool_use":
            self._pieces.append(text)
        else:
            self._given_arguments.add(index)
            self.blocks.arguments(index, text)

    def _stop(self, index: int) -> None:
        if not (block := self._open.pop(index, None)):
            return
        if block["type"] == "text":
            self._cite()
        elif block["type"] == "thinking":
            signature = block.get("signature") or ""
            whole = {"type": "thinking", "thinking": "".join(self._pieces), "signature": signature}
            self.blocks.seal(index, {"blocks": [whole]}, signature)
        elif block["type"] == "redacted_thinking":
            self.blocks.seal(index, {"blocks": [block]}, block["data"])
        elif block["type"] == "tool_use":
            # An empty input at the start of a streamed call is only a placeholder.
            if index not in self._given_arguments and (given := block.get("input")):
                self.blocks.arguments(index, given if isinstance(given, str) else jsonio.dumps_text(given))
            self.blocks.end_call(index)
        elif self.blocks.watching:
            return
        elif block["type"] == "server_tool_use" and block.get("name") == "web_search":
            self._hosted_use = {**block, "input": jsonio.loads("".join(self._pieces) or "null") or block.get("input")}
        elif block["type"] == "web_search_tool_result":
            self._searched(index, block)
        else:
            self.lose(f"a {block['tag'] if block['type'] == 'other' else block['type']} block")

    def _cite(self) -> None:
        for citation in self._citations:
            if url := citation.get("url"):
                self.blocks.cite(Citation(url, citation.get("title") or url, self._block_start, self._length))
            else:
                self.lose("a citation of a document")
        self._citations = []

    def _searched(self, index: int, result: wire.WebSearchResult) -> None:
        use, self._hosted_use, found = self._hosted_use, {}, result["content"]
        if use and self.blocks.job.client != self.blocks.job.provider:
            self.blocks.seal(index, {"blocks": [use, result]})  # The pages' text is in there, for later turns.
        pages = found if isinstance(found, list) else []
        query = use["input"].get("query") if isinstance(use.get("input"), dict) else None
        citations = [Citation(str(page.get("url")), str(page.get("title"))) for page in pages]
        self.blocks.search(str(query or ""), citations, failed=pages is not found)

    def _finish(self) -> None:
        for index in list(self._open):
            self._stop(index)
        reason = self._outcome.get("stop_reason")
        if reason in FAILED_ENDINGS and not self.blocks.watching:
            raise Failure(502, f"The provider stopped early: {reason}.")
        if reason and reason not in ENDINGS:
            self.lose(f"the stop reason {reason:.60}")
        if explanation := (self._outcome.get("stop_details") or {}).get("explanation"):
            self.blocks.delta("refusal", "refusal", explanation)
        self.blocks.finish(ENDINGS.get(reason, "finished"), self._outcome.get("stop_sequence"))
