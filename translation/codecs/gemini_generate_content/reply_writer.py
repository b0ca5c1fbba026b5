"""Blocks, written as a Gemini reply, stream or error."""

from math import ceil

from crosswire.protocol import Json, jsonio
from crosswire.protocol import gemini_generate_content as wire
from crosswire.translation import envelope
from crosswire.translation.events import Block, Progress, Reply, StreamWriter
from crosswire.translation.failure import OVERFLOW, Failure
from crosswire.translation.rules.ids import MARK

from . import grounding, signatures, spelling
from .framing import Chunks

_FINISH_REASONS = {"limit": "MAX_TOKENS", "filtered": "SAFETY"}
_STATUS_NAMES = {
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    407: "UNAUTHENTICATED",
    408: "DEADLINE_EXCEEDED",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
    529: "UNAVAILABLE",
}
_RETRY_INFO = "type.googleapis.com/google.rpc.RetryInfo"
_TOO_LONG = "exceeds the maximum number of tokens allowed"
_GAP = "\0"  # Where a token goes in a chunk that is otherwise ready.


def write(reply: Reply) -> wire.Reply:
    parts: list[wire.Part] = []
    thoughts = _joined(reply, "reasoning")
    if thoughts and _wants_thoughts(reply.request):
        parts.append({"text": thoughts, "thought": True})
    text = _joined(reply, "text", "refusal")
    calls = _calls(reply)
    if text or not calls:
        parts.append({"text": text})
    written = _last_chunk(reply, parts + calls)
    if len(parts) > 1:
        _point_citations_at(len(parts) - 1, written)
    return written


def write_error(failure: Failure) -> Json:
    error: wire.Error = {"code": failure.status, "message": failure.message, "status": _status_name(failure)}
    if failure.code == OVERFLOW and _TOO_LONG not in failure.message:
        error["message"] = f"The input token count {_TOO_LONG}: {failure.message}"
    original = failure.original or {}
    if failure.retry_after is not None and _RETRY_INFO not in str(original.get("details")):
        # Gemini CLI reads the wait from here, and not from a header.
        error["details"] = [{"@type": _RETRY_INFO, "retryDelay": f"{ceil(failure.retry_after)}s"}]
        if isinstance(original.get("details"), list):
            error["details"] += original["details"]
    return {"error": original | error}


def _status_name(failure: Failure) -> str:
    own = (failure.original or {}).get("status")
    if isinstance(own, str):
        return own
    if failure.status >= 500:
        return _STATUS_NAMES.get(failure.status, "INTERNAL")
    return _STATUS_NAMES.get(failure.status, "INVALID_ARGUMENT")


def _wants_thoughts(request: Json) -> bool:
    """A client that did not ask for thoughts may take them for the answer."""
    thinking = spelling.generation_config(request).get("thinkingConfig")
    return isinstance(thinking, dict) and thinking.get("includeThoughts") is True


def _joined(reply: Reply, *kinds: str) -> str:
    return grounding.BETWEEN_BLOCKS.join([block.text for block in reply.blocks if block.kind in kinds and block.text])


def _is_whole_call(block: Block) -> bool:
    """Arguments are an object here, so half a call cannot be shown."""
    return block.kind == "call" and not block.truncated


def _calls(reply: Reply) -> list[wire.Part]:
    return [
        {"functionCall": {"id": block.call_id, "name": block.tool.name, "args": block.arguments}}
        for block in reply.blocks
        if _is_whole_call(block)
    ]


def _signature(reply: Reply) -> str:
    """Return one signature for the whole turn, since Gemini CLI sends back only the first call's."""
    pieces: list[envelope.Piece] = []
    latest_envelope = ""
    native = ""
    calls = 0
    for block in reply.blocks:
        if _is_whole_call(block):
            calls += 1
        elif block.kind == "reasoning" and envelope.is_ours(block.opaque):
            latest_envelope = block.opaque
            if block.state:
                pieces.append({"calls_before": calls, "text": block.text, "state": block.state})
        elif block.kind == "reasoning" and block.opaque and not calls:
            native = block.opaque
    if native or not latest_envelope:
        return native
    return envelope.bundle(pieces, labelled_like=latest_envelope)


def _last_chunk(reply: Reply, parts: list[wire.Part]) -> wire.Reply:
    signature = _signature(reply)
    first_call = next((part for part in parts if "functionCall" in part), None)
    if first_call:
        # With the stand-in, Google too will take this history.
        first_call["thoughtSignature"] = signature or signatures.STAND_IN
    elif signature:
        parts[-1]["thoughtSignature"] = signature
    candidate = _candidate(parts)
    candidate["finishReason"] = _FINISH_REASONS.get(reply.ending or "", "STOP")
    metadata = grounding.write(reply.blocks)
    if metadata:
        candidate["groundingMetadata"] = metadata
    chunk = _chunk(reply, candidate)
    chunk["usageMetadata"] = _usage(reply)
    return chunk


def _point_citations_at(part_index: int, reply: wire.Reply) -> None:
    for candidate in reply["candidates"] or ():
        for support in (candidate.get("groundingMetadata") or {}).get("groundingSupports") or ():
            segment = support["segment"]
            if segment:
                segment["partIndex"] = part_index


def _candidate(parts: list[wire.Part]) -> wire.Candidate:
    return {"content": {"role": "model", "parts": parts}, "index": 0}


def _chunk(reply: Reply, candidate: wire.Candidate) -> wire.Reply:
    return {"modelVersion": reply.model, "responseId": MARK + reply.seed, "candidates": [candidate]}


def _usage(reply: Reply) -> wire.Usage:
    usage = reply.usage
    thoughts = min(usage.reasoning, usage.output)
    counts: wire.Usage = {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output - thoughts,
        "totalTokenCount": usage.input + usage.output,
    }
    if usage.cached:
        counts["cachedContentTokenCount"] = usage.cached
    if thoughts:
        counts["thoughtsTokenCount"] = thoughts
    return counts


class Writer(StreamWriter):
    """Calls wait for the last chunk, since Gemini CLI runs them even if the stream then breaks."""

    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._chunks = Chunks(self)
        self._shows_thoughts = _wants_thoughts(reply.request)
        self._kinds_written: set[str] = set()
        self._before_token = b""  # Empty while the open block is not shown.
        self._after_token = b""

    def open(self, block: Block) -> None:
        self._before_token = b""
        is_thought = block.kind == "reasoning"
        is_shown = block.kind in ("text", "refusal") or (is_thought and self._shows_thoughts)
        if not is_shown or not block.pieces:
            return
        part: wire.Part = {"text": _GAP}
        kind = "text"
        if is_thought:
            part["thought"] = True
            kind = "thought"
        template = jsonio.dumps(_chunk(self.reply, _candidate([part])))
        self._before_token, _, self._after_token = template.rpartition(jsonio.dumps(_GAP))
        if kind in self._kinds_written:
            self.delta(block, grounding.BETWEEN_BLOCKS)
        self._kinds_written.add(kind)

    def delta(self, block: Block, text: str) -> None:
        if self._before_token:
            self._chunks.add(b"".join((self._before_token, jsonio.dumps(text), self._after_token)))

    def finish(self) -> None:
        parts = _calls(self.reply) or [{"text": ""}]
        self._chunks.add(jsonio.dumps(_last_chunk(self.reply, parts)))
        self._chunks.end()

    def fail(self, failure: Failure) -> None:
        self._chunks.end_with(write_error(failure))

    def keep_alive(self) -> None:
        self._chunks.keep_alive()
