"""Blocks, written as a Responses reply or stream."""

from math import ceil

from crosswire.protocol import Json, jsonio, sse
from crosswire.protocol.openai_responses import Error
from crosswire.translation.events import Block, Progress, Reply, StreamWriter
from crosswire.translation.failure import OVERFLOW, Failure
from crosswire.translation.rules.ids import MARK

_INCOMPLETE = {"limit": "max_output_tokens", "filtered": "content_filter"}
# What a response repeats of its request, with the defaults.
_ECHOED: Json = {
    "instructions": None,
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "max_output_tokens": None,
    "temperature": 1,
    "top_p": 1,
    "reasoning": None,
    "text": {"format": {"type": "text"}},
    "truncation": "disabled",
    "store": True,
    "metadata": {},
}
# For each sort of block: its id's prefix, its events' name, and the field that its deltas fill.
_SHAPES = {
    "text": ("msg", "output_text", "text"),
    "refusal": ("msg", "refusal", "refusal"),
    "reasoning": ("rs", "reasoning_summary_text", "text"),
    "function": ("fc", "function_call_arguments", "arguments"),
    "freeform": ("ctc", "custom_tool_call_input", "input"),
    "tool_search": ("tsc", "", ""),
    "search": ("ws", "", ""),
    "compaction": ("cmp", "", ""),
}


def write(reply: Reply) -> Json:
    reason = _INCOMPLETE.get(reply.ending or "")
    return snapshot(reply) | {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": [_item(block, reply) for block in reply.blocks],
        "usage": _usage(reply),
    }


def snapshot(reply: Reply) -> Json:
    request = reply.request
    return {
        "id": f"resp_{MARK}{reply.seed}",
        "object": "response",
        "created_at": reply.created,
        "model": reply.model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "usage": None,
        "previous_response_id": request.get("previous_response_id"),
        **{name: default if request.get(name) is None else request[name] for name, default in _ECHOED.items()},
    }


def failed(response: Json, failure: Failure) -> Json:
    """Codex decides by the code whether to try again, and reads the wait from the message.

    It gives up on `server_is_overloaded`, so an overload is told as the error that it retries.
    """
    error: Error = {"code": "server_error", "message": failure.message}
    if failure.code in (OVERFLOW, "insufficient_quota") or (
        failure.code and failure.original and failure.status != 503
    ):
        error["code"] = failure.code
    elif failure.status == 429:
        error["code"] = "rate_limit_exceeded"
        if failure.retry_after:
            error["message"] += f" Please try again in {ceil(failure.retry_after)}s."
    elif failure.status < 500 and failure.status not in (408, 409):
        error["code"] = "invalid_prompt"
    return response | {"status": "failed", "error": error}


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }


def _sort(block: Block) -> str:
    if block.kind != "call":
        return block.kind
    return "tool_search" if block.tool.kind == "search" else block.tool.kind


def _item_id(block: Block, reply: Reply) -> str:
    return f"{_SHAPES[_sort(block)][0]}_{MARK}{reply.seed}{block.index}"


def _item(block: Block, reply: Reply) -> Json:
    item: Json = {
        "id": _item_id(block, reply),
        "status": "incomplete" if block.truncated or block.failed else "completed",
    }
    match _sort(block):
        case "text" | "refusal":
            phase = "commentary" if block.before_call else "final_answer"
            return item | {
                "type": "message",
                "role": "assistant",
                "content": [_part(block, block.text)],
                "phase": phase,
            }
        case "reasoning":
            summary = [_part(block, block.text)] if block.text else []
            return {
                "id": item["id"],
                "type": "reasoning",
                "summary": summary,
                "encrypted_content": block.opaque or None,
            }
        case "compaction":
            return {"id": item["id"], "type": "compaction", "encrypted_content": block.opaque}
        case "search":
            sources = [{"type": "url", "url": page.url} for page in block.citations]
            action = {"type": "search", "query": block.text, "sources": sources}
            return item | {
                "type": "web_search_call",
                "status": "failed" if block.failed else "completed",
                "action": action,
            }
        case "tool_search":
            item |= {"type": "tool_search_call", "execution": "client", "arguments": block.arguments}
        case "freeform":
            item |= {"type": "custom_tool_call", "name": block.tool.name, "input": block.text}
        case _:
            item |= {"type": "function_call", "name": block.tool.name, "arguments": block.text}
    return item | {"call_id": block.call_id} | ({"namespace": block.tool.namespace} if block.tool.namespace else {})


def _part(block: Block, text: str) -> Json:
    if block.kind == "reasoning":
        return {"type": "summary_text", "text": text}
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    annotations = [
        {"type": "url_citation", "url": url, "title": title, "start_index": start, "end_index": end}
        for url, title, start, end in (block.citations if text else ())
    ]
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


class Writer(StreamWriter):
    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._at: Json = {}  # The fields that place an event in the open block.
        self._delta_name = self._delta_data = self._echo = b""

    def open(self, block: Block) -> None:
        self._begin()
        item = _item(block, self.reply)
        emptied = {"status": "in_progress", "content": [], "summary": [], "input": "", "arguments": ""}
        if block.kind == "reasoning":
            del item["encrypted_content"]
        item.pop("phase", None)  # Not known until the next block begins.
        added = {name: emptied.get(name, value) for name, value in item.items()}
        self._send("output_item.added", {"output_index": block.index, "item": added})
        self._at = {"item_id": item["id"], "output_index": block.index}
        if part := self._part_event(block):
            self._at["summary_index" if block.kind == "reasoning" else "content_index"] = 0
            self._send(f"{part}.added", self._at | {"part": _part(block, "")})
        if block.kind == "text":
            self._at["logprobs"] = []
        self._delta_data = b""
        if events := _SHAPES[_sort(block)][1]:
            self._delta_name, data = sse.named({"type": f"response.{events}.delta"} | self._at)
            self._delta_data = data.removesuffix(b"}").replace(b"%", b"%%") + b',"sequence_number":%d,"delta":%b}'

    def delta(self, block: Block, text: str) -> None:
        if self._delta_data:
            progress = self.progress
            self.events.append((self._delta_name, self._delta_data % (progress.sequence, jsonio.dumps(text))))
            progress.sequence += 1

    def close(self, block: Block) -> None:
        if block.kind == "call" and block.truncated:
            return  # Codex runs any call that is done, whatever its status.
        _, events, field = _SHAPES[_sort(block)]
        part, whole = self._part_event(block), _part(block, block.text)
        at = {name: value for name, value in self._at.items() if name != "logprobs"}
        for place, annotation in enumerate(whole["annotations"] if block.kind == "text" else ()):
            self._send("output_text.annotation.added", at | {"annotation_index": place, "annotation": annotation})
        if events and (part or block.kind == "call"):
            self._send(f"{events}.done", self._at | {field: block.text})
        if part:
            self._send(f"{part}.done", at | {"part": whole})
        self._send("output_item.done", {"output_index": block.index, "item": _item(block, self.reply)})

    def finish(self) -> None:
        self._begin()
        response = write(self.reply)
        self._send_response(response["status"], response)

    def fail(self, failure: Failure) -> None:
        self._begin()
        for block in self.reply.blocks:
            if not block.closed or (block.kind == "call" and not block.text):
                block.text, block.truncated = "".join(block.pieces), True
        output = [_item(block, self.reply) for block in self.reply.blocks]
        self._send_response("failed", failed(snapshot(self.reply) | {"output": output}, failure))

    def keep_alive(self) -> None:
        """Codex's idle timer counts only real events."""
        if not self._begin():
            self._send_response("in_progress", snapshot(self.reply))

    def _begin(self) -> bool:
        if self.progress.id:
            return False
        response = snapshot(self.reply)
        self.progress.id = response["id"]
        self._send_response("created", response)
        self._send_response("in_progress", response)
        return True

    def _part_event(self, block: Block) -> str | None:
        if block.kind == "reasoning":
            return "reasoning_summary_part" if block.pieces else None
        return "content_part" if block.kind in ("text", "refusal") else None

    def _send_response(self, name: str, response: Json) -> None:
        """What a response repeats of its request may be most of it, and is serialised only once."""
        self._echo = self._echo or jsonio.dumps({field: response[field] for field in _ECHOED})[1:]
        own = {field: value for field, value in response.items() if field not in _ECHOED}
        self._send(name, {"response": own | {"id": self.progress.id}})
        event_name, data = self.events[-1]
        self.events[-1] = event_name, b"%b,%b}" % (data.removesuffix(b"}}"), self._echo)

    def _send(self, name: str, fields: Json) -> None:
        event = {"type": f"response.{name}", "sequence_number": self.progress.sequence, **fields}
        self.events.append(sse.named(event))
        self.progress.sequence += 1
