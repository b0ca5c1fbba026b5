"""Blocks, written as a Chat Completions reply or stream."""

from crosswire.protocol import Json, jsonio, sse
from crosswire.translation.events import Block, Progress, Reply, StreamWriter
from crosswire.translation.failure import Failure
from crosswire.translation.rules.ids import MARK
from crosswire.translation.rules.openai_shared import openai_error

_FINISH_REASONS = {"tool_calls": "tool_calls", "limit": "length", "filtered": "content_filter"}
_FIELDS = {"text": "content", "refusal": "refusal", "reasoning": "reasoning_content"}
_BETWEEN_BLOCKS = "\n\n"
_HOLE = "\0"  # Where a token goes in a frame that is otherwise ready.


def write(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": None, "refusal": None}
    for kind, field in _FIELDS.items():
        if texts := [block.text for block in reply.blocks if block.kind == kind and block.text]:
            message[field] = _BETWEEN_BLOCKS.join(texts)
    if calls := [_call(block, block.text) for block in reply.blocks if block.kind == "call"]:
        message["tool_calls"] = calls
    elif message["content"] is None and message["refusal"] is None:
        message["content"] = ""  # Echoed back, a message with nothing at all is refused.
    if annotations := _annotations(reply):
        message["annotations"] = annotations
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply), "logprobs": None}
    return _head(reply, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def _head(reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{MARK}{reply.seed}", "object": kind, "created": reply.created, "model": reply.model}


def _finish_reason(reply: Reply) -> str:
    return _FINISH_REASONS.get(reply.ending or "", "stop")


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def _call(block: Block, text: str) -> Json:
    kind, field = _call_shape(block)
    return {"id": block.call_id, "type": kind, kind: {"name": block.tool.name, field: text}}


def _call_shape(block: Block) -> tuple[str, str]:
    return ("custom", "input") if block.tool.kind == "freeform" else ("function", "arguments")


def _annotations(reply: Reply) -> list[Json]:
    annotations, offset = [], 0
    for block in reply.blocks:
        if block.kind == "text":
            for url, title, start, end in block.citations:
                cited = {"url": url, "title": title, "start_index": offset + start, "end_index": offset + end}
                annotations.append({"type": "url_citation", "url_citation": cited})
            offset += len(block.text) + len(_BETWEEN_BLOCKS)
    return annotations


class Writer(StreamWriter):
    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._head: Json = {}
        self._calls = 0
        self._kinds_written: set[str] = set()
        self._before = self._after = b""

    def open(self, block: Block) -> None:
        self._begin()
        delta: Json
        if block.kind == "call":
            kind, field = _call_shape(block)
            self.events.append(self._frame({"tool_calls": [{"index": self._calls} | _call(block, "")]}))
            delta = {"tool_calls": [{"index": self._calls, kind: {field: _HOLE}}]}
            self._calls += 1
        elif block.kind in _FIELDS and block.pieces:
            delta = {_FIELDS[block.kind]: _HOLE}
        else:
            return
        self._before, _, self._after = self._frame(delta)[1].rpartition(jsonio.dumps(_HOLE))
        if block.kind != "call" and block.kind in self._kinds_written:
            self.delta(block, _BETWEEN_BLOCKS)
        self._kinds_written.add(block.kind)

    def delta(self, block: Block, text: str) -> None:
        self.events.append((b"", b"".join((self._before, jsonio.dumps(text), self._after))))

    def finish(self) -> None:
        self._begin()
        if self._kinds_written <= {"reasoning"}:
            self.events.append(self._frame({"content": ""}))
        if annotations := _annotations(self.reply):
            # The official SDK wants an index on every entry of a list in a delta.
            self.events.append(
                self._frame({"annotations": [{"index": n} | note for n, note in enumerate(annotations)]})
            )
        self.events.append(self._frame({}, _finish_reason(self.reply)))
        options = self.reply.request.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            self.events.append(sse.unnamed(self._head | {"choices": [], "usage": _usage(self.reply)}))
        self.events.append(sse.DONE)

    def fail(self, failure: Failure) -> None:
        self.events.append(sse.unnamed(openai_error(failure)))

    def keep_alive(self) -> None:
        self.events.append(sse.KEEP_ALIVE)

    def _begin(self) -> None:
        if not self._head:
            self._head = _head(self.reply, "chat.completion.chunk")
            self.events.append(self._frame({"role": "assistant"}))

    def _frame(self, delta: Json, finish_reason: str | None = None) -> sse.Event:
        return sse.unnamed(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
