"""A Messages reply, whole or streamed, read into blocks."""

from typing import Any

from crosswire.protocol import Json, jsonio
from crosswire.protocol import anthropic_messages as wire
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.events import Citation, Ending, Usage
from crosswire.translation.failure import Failure, is_error, not_a_reply, read_error
from crosswire.translation.partial_json import object_in
from crosswire.translation.reply_reader import ReplyReader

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
STEPS = tuple(f"{whole}_{step}" for whole in ("message", "content_block") for step in ("start", "delta", "stop"))
DELTAS = ("text_delta", "thinking_delta", "signature_delta", "input_json_delta", "citations_delta", None)


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._outcome: wire.Reply = {}
        self._usage: dict[str, Any] = {}
        self._has_final_usage = False
        self._open: dict[int, wire.ReplyBlock] = {}
        self._latest = 0  # Only calls may stay open beside a later block.
        self._pieces: list[str] = []  # Of thinking, or of a hosted tool's input.
        self._signature: list[str] = []
        self._given_arguments: set[int] = set()
        self._hosted_use: Json = {}
        # Anthropic cuts one passage into blocks at each citation. They are joined again.
        self._passage = 0
        self._length = 0
        self._block_start = 0
        self._citations: list[wire.Citation] = []

    def whole(self, payload: Json) -> None:
        if is_error(payload):
            raise read_error(payload)
        message = validate(wire.Reply, payload)
        if message.get("content") is None and not message.get("stop_reason"):
            raise not_a_reply(payload, "an Anthropic message")
        last = next(reversed(message.get("content") or ()), None)
        if last and last["type"] == "tool_use" and ENDINGS.get(message.get("stop_reason")) in ("limit", "filtered"):
            last["input"] = None  # Anthropic closes a cut-off input, which then looks whole.
        self._message(message)
        self._finish()

    def event(self, payload: Json) -> None:
        kind, delta, index = payload.get("type"), payload.get("delta"), payload.get("index")
        # Once a token: no model here.
        if kind == "content_block_delta" and type(delta) is dict and type(index) is int and len(delta) == 2:
            if len(payload) > 3 and is_error(payload):
                raise read_error(payload)
            if type(text := delta.get("text")) is str:
                return self._text(text)
            if type(text := delta.get("thinking")) is str:
                return self._thinking(index, text)
            if type(text := delta.get("partial_json")) is str:
                return self._arguments(index, text)
        if is_error(payload):
            raise read_error(payload)
        if not isinstance(kind, str):
            raise not_a_reply(payload, "a stream of Anthropic Messages")
        if kind == "content_block_delta" and isinstance(delta, dict) and delta.get("type") not in DELTAS:
            self.blocks.lose(f"a delta of type {delta['type']!s:.60}")
        elif kind in STEPS:
            self._step(validate(wire.Event, payload))
        elif kind != "ping":
            self.blocks.lose(f"the event {kind:.60}")
        return None

    @property
    def is_complete(self) -> bool:
        return self._has_final_usage and bool(self._outcome)

    def end(self, *, said_done: bool) -> None:
        if said_done and self.is_complete:
            self._finish()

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
                if index == self._latest:
                    self._signature.append(delta.get("signature", ""))
            case "content_block_stop":
                self._stop(index, truncated=bool(event.get("incomplete")))
            case "message_delta":
                self._message(delta)
                self._count(event.get("usage"))
                self._has_final_usage = bool(event.get("usage"))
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
        counts, given = self._usage, {name: count for name, count in (usage or {}).items() if count is not None}
        # A later event may revise the input counts, but zeros throughout only fill the fields.
        revises = any(count for name, count in given.items() if name.endswith("input_tokens"))
        counts |= {name: count for name, count in given.items() if count or revises}
        cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        thinking = counts.get("output_tokens_details", {}).get("thinking_tokens") or 0
        total = counts.get("input_tokens", 0) + cached + written
        self.blocks.reply.usage = Usage(total, counts.get("output_tokens", 0), cached, written, thinking)

    def _start(self, index: int, block: wire.ReplyBlock) -> None:
        if (latest := self._open.get(self._latest)) and latest["type"] != "tool_use":
            self._stop(self._latest)
        self._stop(index)
        self._given_arguments.discard(index)
        self._open[index], self._latest, self._pieces, self._signature = block, index, [], []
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

    def _stop(self, index: int, *, truncated: bool = False) -> None:
        if not (block := self._open.pop(index, None)):
            return
        if block["type"] == "text":
            self._cite()
        elif block["type"] == "thinking":
            signature = (block.get("signature") or "") + "".join(self._signature)
            whole = {"type": "thinking", "thinking": "".join(self._pieces), "signature": signature}
            self.blocks.seal(index, {"blocks": [whole]}, signature)
        elif block["type"] == "redacted_thinking":
            self.blocks.seal(index, {"blocks": [block]}, block["data"])
        elif block["type"] == "tool_use":
            # An empty input at the start of a streamed call is only a placeholder.
            if index not in self._given_arguments and (given := block.get("input")):
                self.blocks.arguments(index, given if isinstance(given, str) else jsonio.dumps_text(given))
            self.blocks.end_call(index, truncated=truncated)
        elif block["type"] == "server_tool_use" and block.get("name") == "web_search":
            self._hosted_use = {**block, "input": "".join(self._pieces) or block.get("input")}
        elif block["type"] == "web_search_tool_result":
            self._searched(index, block)
        else:
            self.blocks.lose(f"a {block['tag'] if block['type'] == 'other' else block['type']} block")

    def _cite(self) -> None:
        for citation in self._citations:
            if url := citation.get("url"):
                self.blocks.cite(Citation(url, citation.get("title") or url, self._block_start, self._length))
            else:
                self.blocks.lose("a citation of a document")
        self._citations = []

    def _searched(self, index: int, result: wire.WebSearchResult) -> None:
        use, self._hosted_use, found = self._hosted_use, {}, result["content"]
        if isinstance(use.get("input"), str):
            use["input"] = object_in(use["input"]) or {}
        if use and not self.blocks.exchange.same_protocol:
            self.blocks.seal(index, {"blocks": [use, result]})  # The pages' text is in there, for later turns.
        pages = found if isinstance(found, list) else []
        query = use["input"].get("query") if isinstance(use.get("input"), dict) else None
        citations = [Citation(str(page.get("url")), str(page.get("title"))) for page in pages]
        self.blocks.search(str(query or ""), citations, failed=pages is not found)

    def _finish(self) -> None:
        for index in list(self._open):
            self._stop(index)
        reason = self._outcome.get("stop_reason")
        if reason in FAILED_ENDINGS:
            self.blocks.cannot_carry(Failure(502, f"The provider stopped early: {reason}."))
        if reason and reason not in ENDINGS:
            self.blocks.lose(f"the stop reason {reason:.60}")
        if explanation := (self._outcome.get("stop_details") or {}).get("explanation"):
            self.blocks.delta("refusal", "refusal", explanation)
        ending = ENDINGS.get(reason, "finished")
        self.blocks.finish(ending, self._outcome.get("stop_sequence"), claims_call=reason == "tool_use")
