"""Blocks, written as a Responses reply or stream."""

from math import ceil

from crosswire.protocol import Json, jsonio, sse
from crosswire.protocol import openai_responses_written as wire
from crosswire.translation.events import Block, Progress, Reply, StreamWriter
from crosswire.translation.failure import NO_CREDIT, OVERFLOW, Failure
from crosswire.translation.rules.ids import MARK

from . import output_items, request_echo


def write(reply: Reply) -> wire.Response:
    return {**_finished(reply), **request_echo.write(reply.request)}


def snapshot(reply: Reply) -> wire.Response:
    """The response before it has any output."""
    return {**_in_progress(reply), **request_echo.write(reply.request)}


def failed(response: Json, failure: Failure) -> Json:
    """For a relayed response, which may have any fields."""
    return response | {"status": "failed", "error": _error(failure)}


def _in_progress(reply: Reply) -> wire.Outcome:
    return {
        "id": f"resp_{MARK}{reply.seed}",
        "object": "response",
        "created_at": reply.created,
        "completed_at": None,
        "model": reply.model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }


def _finished(reply: Reply) -> wire.Outcome:
    outcome = _in_progress(reply)
    outcome["output"] = [output_items.whole(block, reply) for block in reply.blocks]
    outcome["usage"] = _usage(reply)
    if reply.ending == "limit":
        outcome["status"] = "incomplete"
        outcome["incomplete_details"] = {"reason": "max_output_tokens"}
    elif reply.ending == "filtered":
        outcome["status"] = "incomplete"
        outcome["incomplete_details"] = {"reason": "content_filter"}
    else:
        outcome["status"] = "completed"
        outcome["completed_at"] = reply.created  # Translation reads no clock.
    return outcome


def _error(failure: Failure) -> wire.Error:
    """Codex decides by the code whether to retry, and reads the wait from the message.

    It gives up on `server_is_overloaded`, so an overload is told as the error that it retries.
    """
    message = failure.message
    keeps_provider_code = failure.original and failure.status != 503
    if failure.code and (keeps_provider_code or failure.code in (OVERFLOW, NO_CREDIT)):
        return {"code": failure.code, "message": message}
    if failure.status == 429:
        if failure.retry_after:
            message += f" Please try again in {ceil(failure.retry_after)}s."
        return {"code": "rate_limit_exceeded", "message": message}
    if failure.status < 500 and failure.status not in (408, 409):
        return {"code": "invalid_prompt", "message": message}
    return {"code": "server_error", "message": message}


def _usage(reply: Reply) -> wire.Usage:
    usage = reply.usage
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }


class Writer(StreamWriter):
    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._in_item: wire.InItem = {"item_id": "", "output_index": 0}
        self._delta_name = b""
        self._delta_template = b""  # Empty for an item that has no deltas.
        self._echo = b""

    def open(self, block: Block) -> None:
        self._begin()
        item = output_items.begun(block, self.reply)
        self._in_item = {"item_id": item["id"], "output_index": block.index}
        self._delta_template = b""
        self._send(
            {"type": "response.output_item.added", **self._numbered(), "output_index": block.index, "item": item}
        )
        if block.kind in ("text", "refusal"):
            self._open_content(block)
        elif block.kind == "reasoning" and block.pieces:
            self._open_summary()
        elif block.kind == "call" and block.tool.kind == "function":
            self._prepare_deltas({"type": "response.function_call_arguments.delta", **self._in_item})
        elif block.kind == "call" and block.tool.kind == "freeform":
            self._prepare_deltas({"type": "response.custom_tool_call_input.delta", **self._in_item})

    def delta(self, block: Block, text: str) -> None:
        if self._delta_template:
            progress = self.progress
            self.events.append((self._delta_name, self._delta_template % (progress.sequence, jsonio.dumps(text))))
            progress.sequence += 1

    def close(self, block: Block) -> None:
        if block.kind == "call" and block.truncated:
            return  # Codex runs any call that is done, whatever its status.
        if block.kind in ("text", "refusal"):
            self._close_content(block)
        elif block.kind == "reasoning" and block.pieces:
            self._close_summary(block.text)
        elif block.kind == "call":
            self._close_call(block)
        item = output_items.whole(block, self.reply)
        self._send({"type": "response.output_item.done", **self._numbered(), "output_index": block.index, "item": item})

    def finish(self) -> None:
        self._begin()
        outcome = _finished(self.reply)
        if outcome["status"] == "completed":
            self._send_response("response.completed", outcome)
        else:
            self._send_response("response.incomplete", outcome)

    def fail(self, failure: Failure) -> None:
        self._begin()
        outcome = _in_progress(self.reply)
        outcome["status"] = "failed"
        outcome["error"] = _error(failure)
        for block in self.reply.blocks:
            if not block.closed or (block.kind == "call" and not block.text):
                block.text = "".join(block.pieces)
                block.truncated = True
            outcome["output"].append(output_items.whole(block, self.reply))
        self._send_response("response.failed", outcome)

    def keep_alive(self) -> None:
        """Codex's idle timer counts only real events."""
        if self.progress.id:
            self._send_response("response.in_progress", _in_progress(self.reply))
        else:
            self._begin()

    def _begin(self) -> None:
        if self.progress.id:
            return
        outcome = _in_progress(self.reply)
        self.progress.id = outcome["id"]
        self._send_response("response.created", outcome)
        self._send_response("response.in_progress", outcome)

    def _open_content(self, block: Block) -> None:
        place: wire.InContent = {**self._in_item, "content_index": 0}
        part = output_items.content_part(block, "")
        self._send({"type": "response.content_part.added", **self._numbered(), **place, "part": part})
        if block.kind == "text":
            self._prepare_deltas({"type": "response.output_text.delta", **place, "logprobs": []})
        else:
            self._prepare_deltas({"type": "response.refusal.delta", **place})

    def _close_content(self, block: Block) -> None:
        place: wire.InContent = {**self._in_item, "content_index": 0}
        text = block.text
        part = output_items.content_part(block, text)
        if part["type"] == "output_text":
            self._send_annotations(part["annotations"], place)
            self._send({"type": "response.output_text.done", **self._numbered(), **place, "logprobs": [], "text": text})
        else:
            self._send({"type": "response.refusal.done", **self._numbered(), **place, "refusal": text})
        self._send({"type": "response.content_part.done", **self._numbered(), **place, "part": part})

    def _send_annotations(self, annotations: list[wire.UrlCitation], place: wire.InContent) -> None:
        for index, annotation in enumerate(annotations):
            event: wire.AnnotationAdded = {
                "type": "response.output_text.annotation.added",
                **self._numbered(),
                **place,
                "annotation_index": index,
                "annotation": annotation,
            }
            self._send(event)

    def _open_summary(self) -> None:
        place: wire.InSummary = {**self._in_item, "summary_index": 0}
        part = output_items.summary_part("")
        self._send({"type": "response.reasoning_summary_part.added", **self._numbered(), **place, "part": part})
        self._prepare_deltas({"type": "response.reasoning_summary_text.delta", **place})

    def _close_summary(self, text: str) -> None:
        place: wire.InSummary = {**self._in_item, "summary_index": 0}
        part = output_items.summary_part(text)
        self._send({"type": "response.reasoning_summary_text.done", **self._numbered(), **place, "text": text})
        self._send({"type": "response.reasoning_summary_part.done", **self._numbered(), **place, "part": part})

    def _close_call(self, block: Block) -> None:
        place = self._in_item
        text = block.text
        if block.tool.kind == "function":
            self._send(
                {"type": "response.function_call_arguments.done", **self._numbered(), **place, "arguments": text}
            )
        elif block.tool.kind == "freeform":
            self._send({"type": "response.custom_tool_call_input.done", **self._numbered(), **place, "input": text})

    def _prepare_deltas(self, shared: wire.Delta) -> None:
        """There is a delta for each token, so its JSON is made once for each item, with gaps for what changes."""
        self._delta_name, data = sse.named(shared)
        self._delta_template = data.removesuffix(b"}").replace(b"%", b"%%") + b',"sequence_number":%d,"delta":%b}'

    def _send_response(self, kind: wire.ResponseEventType, outcome: wire.Outcome) -> None:
        """What a response repeats of its request may be most of it, so that is serialised only once."""
        if not self._echo:
            self._echo = jsonio.dumps(request_echo.write(self.reply.request)).removeprefix(b"{")
        outcome["id"] = self.progress.id  # An earlier attempt may have told the client one already.
        event: wire.ResponseEvent = {"type": kind, **self._numbered(), "response": outcome}
        name, data = sse.named(event)
        self.events.append((name, b"%b,%b}" % (data.removesuffix(b"}}"), self._echo)))

    def _numbered(self) -> wire.Numbered:
        """Takes the next sequence number."""
        number = self.progress.sequence
        self.progress.sequence += 1
        return {"sequence_number": number}

    def _send(self, event: wire.Event) -> None:
        self.events.append(sse.named(event))
