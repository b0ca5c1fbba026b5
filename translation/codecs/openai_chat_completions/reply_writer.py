"""Blocks, written as a Chat Completions reply or stream."""

from typing import Literal

from crosswire.protocol import jsonio, sse
from crosswire.protocol import openai_chat_completions_written as wire
from crosswire.translation.events import Block, Ending, Kind, Progress, Reply, StreamWriter
from crosswire.translation.failure import Failure
from crosswire.translation.rules.ids import MARK
from crosswire.translation.rules.openai_shared import openai_error

_FINISH_REASONS: dict[Ending | None, wire.FinishReason] = {
    "tool_calls": "tool_calls",
    "limit": "length",
    "filtered": "content_filter",
}
_TEXT_FIELDS: dict[Kind, Literal["content", "refusal", "reasoning_content"]] = {
    "text": "content",
    "refusal": "refusal",
    "reasoning": "reasoning_content",
}
_BETWEEN_BLOCKS = "\n\n"
_GAP = "\0"  # Where a token goes in a chunk that is otherwise ready.


def write(reply: Reply) -> wire.Completion:
    choice: wire.Choice = {
        "index": 0,
        "message": _message(reply),
        "finish_reason": _finish_reason(reply),
        "logprobs": None,
    }
    return {**_head(reply, "chat.completion"), "choices": [choice], "usage": _usage(reply)}


def _message(reply: Reply) -> wire.Message:
    message: wire.Message = {"role": "assistant", "content": None, "refusal": None}
    for kind, field in _TEXT_FIELDS.items():
        texts = [block.text for block in reply.blocks if block.kind == kind and block.text]
        if texts:
            message[field] = _BETWEEN_BLOCKS.join(texts)
    calls = [_call(block, block.text) for block in reply.blocks if block.kind == "call"]
    if calls:
        message["tool_calls"] = calls
    elif message["content"] is None and message["refusal"] is None:
        message["content"] = ""  # Sent back as history, a message with nothing at all is rejected.
    annotations = _annotations(reply)
    if annotations:
        message["annotations"] = annotations
    return message


def _head(reply: Reply, kind: Literal["chat.completion", "chat.completion.chunk"]) -> wire.Head:
    return {"id": f"chatcmpl-{MARK}{reply.seed}", "object": kind, "created": reply.created, "model": reply.model}


def _finish_reason(reply: Reply) -> wire.FinishReason:
    return _FINISH_REASONS.get(reply.ending, "stop")


def _usage(reply: Reply) -> wire.Usage:
    usage = reply.usage
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def _call(block: Block, text: str) -> wire.ToolCall:
    if block.tool.kind == "freeform":
        return {"id": block.call_id, "type": "custom", "custom": {"name": block.tool.name, "input": text}}
    return {"id": block.call_id, "type": "function", "function": {"name": block.tool.name, "arguments": text}}


def _call_piece(block: Block, index: int, text: str) -> wire.ToolCall:
    if block.tool.kind == "freeform":
        return {"index": index, "custom": {"input": text}}
    return {"index": index, "function": {"arguments": text}}


def _annotations(reply: Reply) -> list[wire.Annotation]:
    annotations: list[wire.Annotation] = []
    offset = 0
    for block in reply.blocks:
        if block.kind != "text":
            continue
        for citation in block.citations:
            cited: wire.UrlCitation = {
                "url": citation.url,
                "title": citation.title,
                "start_index": offset + citation.start,
                "end_index": offset + citation.end,
            }
            annotations.append({"type": "url_citation", "url_citation": cited})
        offset += len(block.text) + len(_BETWEEN_BLOCKS)
    return annotations


class Writer(StreamWriter):
    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._head: wire.Head | None = None  # Fixed by the first chunk.
        self._call_count = 0
        self._kinds_written: set[Kind] = set()
        # There is a chunk for each token, so the JSON around it is made once for each block.
        self._before_token = b""
        self._after_token = b""

    def open(self, block: Block) -> None:
        self._begin()
        if block.kind == "call":
            self._open_call(block)
        elif block.kind in _TEXT_FIELDS and block.pieces:
            self._open_text(block)

    def delta(self, block: Block, text: str) -> None:
        self.events.append((b"", b"".join((self._before_token, jsonio.dumps(text), self._after_token))))

    def finish(self) -> None:
        head = self._begin()
        if self._kinds_written <= {"reasoning"}:
            self._send({"content": ""})
        annotations = _annotations(self.reply)
        if annotations:
            # The official SDK wants an index on every entry of a list in a delta.
            self._send({"annotations": [{"index": index, **note} for index, note in enumerate(annotations)]})
        self._send({}, _finish_reason(self.reply))
        options = self.reply.request.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            chunk: wire.UsageChunk = {**head, "choices": [], "usage": _usage(self.reply)}
            self.events.append(sse.unnamed(chunk))
        self.events.append(sse.DONE)

    def fail(self, failure: Failure) -> None:
        self.events.append(sse.unnamed(openai_error(failure)))

    def keep_alive(self) -> None:
        self.events.append(sse.KEEP_ALIVE)

    def _begin(self) -> wire.Head:
        if self._head is None:
            self._head = _head(self.reply, "chat.completion.chunk")
            self._send({"role": "assistant"})
        return self._head

    def _open_call(self, block: Block) -> None:
        index = self._call_count
        self._call_count += 1
        self._send({"tool_calls": [{"index": index, **_call(block, "")}]})
        self._prepare_for_tokens({"tool_calls": [_call_piece(block, index, _GAP)]})
        self._kinds_written.add("call")

    def _open_text(self, block: Block) -> None:
        delta: wire.Delta = {}
        delta[_TEXT_FIELDS[block.kind]] = _GAP
        self._prepare_for_tokens(delta)
        if block.kind in self._kinds_written:
            self.delta(block, _BETWEEN_BLOCKS)
        self._kinds_written.add(block.kind)

    def _prepare_for_tokens(self, delta_with_gap: wire.Delta) -> None:
        data = jsonio.dumps(self._chunk(delta_with_gap, None))
        self._before_token, _, self._after_token = data.rpartition(jsonio.dumps(_GAP))

    def _send(self, delta: wire.Delta, finish_reason: wire.FinishReason | None = None) -> None:
        self.events.append(sse.unnamed(self._chunk(delta, finish_reason)))

    def _chunk(self, delta: wire.Delta, finish_reason: wire.FinishReason | None) -> wire.Chunk:
        return {**self._begin(), "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
