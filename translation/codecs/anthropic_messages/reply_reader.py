"""A Messages reply, whole or streamed, read into blocks."""

from typing import Any

from crosswire.protocol import Json, jsonio
from crosswire.protocol import anthropic_messages as wire
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.error_reader import is_error, not_a_reply, read_error
from crosswire.translation.events import Citation, Ending, Usage
from crosswire.translation.failure import Failure, shorten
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
_STEPS = (
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
)
_DELTAS = ("text_delta", "thinking_delta", "signature_delta", "input_json_delta", "citations_delta", None)


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._outcome: wire.Reply = {}  # The message or delta that gave the stop reason.
        self._usage: dict[str, Any] = {}
        self._has_final_usage = False
        self._open_blocks: dict[int, wire.ReplyBlock] = {}
        self._latest_index = 0  # Only calls may stay open beside a later block.
        self._pieces: list[str] = []  # Of thinking, or of a hosted tool's input.
        self._signature: list[str] = []
        self._calls_with_deltas: set[int] = set()
        self._search_call: Json = {}  # It waits for its result.
        # Anthropic cuts one passage into blocks at each citation. They are joined again.
        self._passage = 0
        self._passage_length = 0
        self._block_start = 0
        self._citations: list[wire.Citation] = []

    def whole(self, payload: Json) -> None:
        if is_error(payload):
            raise read_error(payload)
        message = validate(wire.Reply, payload)
        content = message.get("content")
        if content is None and not message.get("stop_reason"):
            raise not_a_reply(payload, "an Anthropic message")
        if content and ENDINGS.get(message.get("stop_reason")) in ("limit", "filtered"):
            last = content[-1]
            if last["type"] == "tool_use":
                last["input"] = None  # Anthropic closes a truncated input, which then looks whole.
        self._message(message)
        self._finish()

    def event(self, payload: Json) -> None:
        """A plain delta comes once for each token, so it is read without a model."""
        delta = payload.get("delta")
        index = payload.get("index")
        is_delta = payload.get("type") == "content_block_delta" and type(index) is int
        if not is_delta or type(delta) is not dict or len(delta) != 2:
            self._checked_event(payload)
        elif len(payload) > 3 and is_error(payload):
            raise read_error(payload)
        elif type(delta.get("text")) is str:
            self._text(delta["text"])
        elif type(delta.get("thinking")) is str:
            self._thinking(payload["index"], delta["thinking"])
        elif type(delta.get("partial_json")) is str:
            self._arguments(payload["index"], delta["partial_json"])
        else:
            self._checked_event(payload)

    @property
    def is_complete(self) -> bool:
        return self._has_final_usage and bool(self._outcome)

    def end(self, *, said_done: bool) -> None:
        if said_done and self.is_complete:
            self._finish()

    def _checked_event(self, payload: Json) -> None:
        if is_error(payload):
            raise read_error(payload)
        kind = payload.get("type")
        if not isinstance(kind, str):
            raise not_a_reply(payload, "a stream of Anthropic Messages")
        delta = payload.get("delta")
        if kind == "content_block_delta" and isinstance(delta, dict) and delta.get("type") not in _DELTAS:
            self.blocks.lose(f"a delta of type {shorten(str(delta['type']), 60)}")
        elif kind in _STEPS:
            self._step(validate(wire.Event, payload))
        elif kind != "ping":
            self.blocks.lose(f"the event {shorten(kind, 60)}")

    def _step(self, event: wire.Event) -> None:
        index = event.get("index", 0)
        delta = event.get("delta", {})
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
                if index == self._latest_index:
                    self._signature.append(delta.get("signature", ""))
            case "content_block_stop":
                self._stop(index, truncated=bool(event.get("incomplete")))
            case "message_delta":
                self._message(delta)
                self._note_usage(event.get("usage"))
                self._has_final_usage = bool(event.get("usage"))
            case "message_stop":
                self._finish()

    def _message(self, message: wire.Reply) -> None:
        self.blocks.reply.model = message.get("model") or self.blocks.reply.model
        self._note_usage(message.get("usage"))
        if message.get("stop_reason"):
            self._outcome = message
        for place, block in enumerate(message.get("content") or ()):
            index = -1 - place  # Apart from the indexes of streamed blocks.
            self._start(index, block)
            self._stop(index)

    def _note_usage(self, usage: wire.Usage | None) -> None:
        given = {name: count for name, count in (usage or {}).items() if count is not None}
        # A later event may revise the input counts, but zeros throughout only fill the fields.
        revises = any(count for name, count in given.items() if name.endswith("input_tokens"))
        counts = self._usage
        counts |= {name: count for name, count in given.items() if count or revises}
        cached = counts.get("cache_read_input_tokens", 0)
        cache_write = counts.get("cache_creation_input_tokens", 0)
        self.blocks.reply.usage = Usage(
            input=counts.get("input_tokens", 0) + cached + cache_write,
            output=counts.get("output_tokens", 0),
            cached=cached,
            cache_write=cache_write,
            reasoning=counts.get("output_tokens_details", {}).get("thinking_tokens") or 0,
            hour_cache_write=counts.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0,
        )

    def _start(self, index: int, block: wire.ReplyBlock) -> None:
        latest = self._open_blocks.get(self._latest_index)
        if latest and latest["type"] != "tool_use":
            self._stop(self._latest_index)
        self._stop(index)
        self._calls_with_deltas.discard(index)
        self._open_blocks[index] = block
        self._latest_index = index
        self._pieces = []
        self._signature = []
        if block["type"] == "text":
            self._block_start = self._passage_length
            self._citations = block.get("citations") or []
            self._text(block.get("text") or "")
            return
        self._passage += 1
        self._passage_length = 0
        if block["type"] == "thinking":
            self._thinking(index, block.get("thinking") or "")
        elif block["type"] == "tool_use":
            self.blocks.call(index, block.get("id") or "", block.get("name") or "")

    def _text(self, text: str) -> None:
        self._passage_length += len(text)
        self.blocks.delta("text", self._passage, text)

    def _thinking(self, index: int, text: str) -> None:
        self._pieces.append(text)
        self.blocks.delta("reasoning", index, text)

    def _arguments(self, index: int, text: str) -> None:
        if not text:
            return
        block = self._open_blocks.get(index)
        if block and block["type"] != "tool_use":
            self._pieces.append(text)
        else:
            self._calls_with_deltas.add(index)
            self.blocks.arguments(index, text)

    def _stop(self, index: int, *, truncated: bool = False) -> None:
        block = self._open_blocks.pop(index, None)
        if not block:
            return
        if block["type"] == "text":
            self._cite()
        elif block["type"] == "thinking":
            signature = (block.get("signature") or "") + "".join(self._signature)
            whole: wire.Thinking = {"type": "thinking", "thinking": "".join(self._pieces), "signature": signature}
            self.blocks.seal(index, {"blocks": [whole]}, signature)
        elif block["type"] == "redacted_thinking":
            self.blocks.seal(index, {"blocks": [block]}, block["data"])
        elif block["type"] == "tool_use":
            self._end_call(index, block, truncated=truncated)
        elif block["type"] == "server_tool_use" and block.get("name") == "web_search":
            self._search_call = {**block, "input": "".join(self._pieces) or block.get("input")}
        elif block["type"] == "web_search_tool_result":
            self._end_search(index, block)
        elif block["type"] == "other":
            self.blocks.lose(f"a {block['tag']} block")
        else:
            self.blocks.lose(f"a {block['type']} block")

    def _end_call(self, index: int, call: wire.ReplyToolUse, *, truncated: bool) -> None:
        arguments = call.get("input")
        # An empty input at the start of a streamed call is only a placeholder.
        if arguments and index not in self._calls_with_deltas:
            if not isinstance(arguments, str):
                arguments = jsonio.dumps_text(arguments)
            self.blocks.arguments(index, arguments)
            if isinstance(call.get("input"), str):
                self.blocks.note_wrong_encoding(index)
        self.blocks.end_call(index, truncated=truncated)

    def _cite(self) -> None:
        for citation in self._citations:
            url = citation.get("url")
            if url:
                self.blocks.cite(Citation(url, citation.get("title") or url, self._block_start, self._passage_length))
            else:
                self.blocks.lose("a citation of a document")
        self._citations = []

    def _end_search(self, index: int, result: wire.WebSearchResult) -> None:
        call = self._search_call
        self._search_call = {}
        if isinstance(call.get("input"), str):
            call["input"] = object_in(call["input"]) or {}
        if call and not self.blocks.exchange.same_protocol:
            self.blocks.seal(index, {"blocks": [call, result]})  # The pages' text is in there, for later turns.
        query = ""
        if isinstance(call.get("input"), dict):
            query = str(call["input"].get("query") or "")
        found = result["content"]
        if isinstance(found, list):
            pages = [Citation(str(page.get("url")), str(page.get("title"))) for page in found]
            self.blocks.search(query, pages, failed=False)
        else:
            self.blocks.search(query, [], failed=True)

    def _finish(self) -> None:
        for index in list(self._open_blocks):
            self._stop(index)
        reason = self._outcome.get("stop_reason")
        if reason in FAILED_ENDINGS:
            self.blocks.cannot_carry(Failure(502, f"The provider stopped early: {reason}."))
        if reason and reason not in ENDINGS:
            self.blocks.lose(f"the stop reason {shorten(reason, 60)}")
        details = self._outcome.get("stop_details") or {}
        self.blocks.delta("refusal", "refusal", details.get("explanation") or "")
        ending = ENDINGS.get(reason, "finished")
        self.blocks.finish(ending, self._outcome.get("stop_sequence"), claims_call=reason == "tool_use")
