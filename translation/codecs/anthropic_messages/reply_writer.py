"""Blocks, written as a Messages reply, stream or error."""

from crosswire.protocol import Json, jsonio, sse
from crosswire.protocol.anthropic_messages import Error
from crosswire.translation import envelope
from crosswire.translation.events import Block, Citation, Progress, Reply, StreamWriter
from crosswire.translation.failure import OVERFLOW, Failure
from crosswire.translation.rules.ids import MARK

_STOP_REASONS = {
    "finished": "end_turn",
    "stop_sequence": "stop_sequence",
    "tool_calls": "tool_use",
    "limit": "max_tokens",
    "refused": "refusal",
    "filtered": "refusal",
    None: None,
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_DELTAS = {
    "text": b'"text_delta","text"',
    "refusal": b'"text_delta","text"',
    "reasoning": b'"thinking_delta","thinking"',
    "call": b'"input_json_delta","partial_json"',
}
# Stands where Anthropic puts a page's encrypted text, and marks the search as another vendor's.
_NO_PAGE = envelope.seal("search", "any", {})


def write(reply: Reply) -> Json:
    # A whole reply cannot show half a call.
    blocks = [block for block in reply.blocks if not (block.kind == "call" and block.truncated)]
    return _message(reply) | _ending(reply) | {"content": [part for block in blocks for part in _content(block, reply)]}


def write_error(failure: Failure) -> Json:
    message = failure.message
    if failure.code == OVERFLOW and not message.startswith("prompt is too long"):
        message = f"prompt is too long: {message}"  # Claude Code compacts on these words.
    kind = _ERROR_TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "api_error")
    error: Error = {"type": kind, "message": message}
    return {"type": "error", "error": (failure.original or {}) | error}


def _message(reply: Reply) -> Json:
    return {
        "id": f"msg_{MARK}{reply.seed}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(reply),
    }


def _ending(reply: Reply) -> Json:
    return {"stop_reason": _STOP_REASONS[reply.ending], "stop_sequence": reply.stop_sequence}


def _usage(reply: Reply) -> Json:
    usage = reply.usage
    counts: Json = {
        "input_tokens": max(usage.input - usage.cached - usage.cache_write, 0),
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.output,
    }
    if usage.reasoning:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    if searches := sum(block.kind == "search" for block in reply.blocks):
        counts["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    return counts


def _content(block: Block, reply: Reply) -> list[Json]:
    if block.kind == "call":
        return [{"type": "tool_use", "id": block.call_id, "name": block.tool.name, "input": block.arguments}]
    if block.kind == "search":
        return _search(block, reply)
    if _is_redacted(block):
        return [{"type": "redacted_thinking", "data": block.opaque}]
    if block.kind == "reasoning":
        return [{"type": "thinking", "thinking": block.text, "signature": block.opaque}]
    cited = {"citations": [_citation(citation, block) for citation in block.citations]} if block.citations else {}
    return [{"type": "text", "text": block.text, **cited}]


def _is_redacted(block: Block) -> bool:
    return any(part["type"] == "redacted_thinking" for part in block.state.get("blocks", ()))


def _search(block: Block, reply: Reply) -> list[Json]:
    use_id = f"srvtoolu_{MARK}{reply.seed}{block.index}"
    pages = [
        {"type": "web_search_result", "url": page.url, "title": page.title, "encrypted_content": _NO_PAGE}
        for page in block.citations
    ]
    found = {"type": "web_search_tool_result_error", "error_code": "unavailable"} if block.failed else pages
    return [
        {"type": "server_tool_use", "id": use_id, "name": "web_search", "input": {"query": block.text}},
        {"type": "web_search_tool_result", "tool_use_id": use_id, "content": found},
    ]


def _citation(citation: Citation, block: Block) -> Json:
    return {
        "type": "web_search_result_location",
        "url": citation.url,
        "title": citation.title,
        "cited_text": block.text[
            citation.start : min(citation.end, citation.start + 150)
        ],  # As long as Anthropic's own.
        "encrypted_index": _NO_PAGE,
    }


class Writer(StreamWriter):
    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._index = -1  # Not the block's own: a search takes two places.
        self._delta_data = b""

    def open(self, block: Block) -> None:
        self._begin()
        if block.kind == "search":
            return  # Written whole when it closes.
        (content,) = _content(block, self.reply)
        emptied = {"text": "", "thinking": "", "signature": "", "input": {}, "citations": []}
        self._start({name: emptied.get(name, value) for name, value in content.items()})
        self._delta_data = b'{"type":"content_block_delta","index":%d,"delta":{"type":%b:%%b}}' % (
            self._index,
            _DELTAS[block.kind],
        )

    def delta(self, block: Block, text: str) -> None:
        self.events.append((b"content_block_delta", self._delta_data % jsonio.dumps(text)))

    def close(self, block: Block) -> None:
        if block.kind == "search":
            use, result = _search(block, self.reply)
            self._start(use | {"input": {}})
            self._step(
                "content_block_delta", {"type": "input_json_delta", "partial_json": jsonio.dumps_text(use["input"])}
            )
            self._step("content_block_stop")
            self._start(result)
        elif block.opaque and not _is_redacted(block):
            self._step("content_block_delta", {"type": "signature_delta", "signature": block.opaque})
        elif block.kind == "text":
            for citation in block.citations:
                self._step("content_block_delta", {"type": "citations_delta", "citation": _citation(citation, block)})
        self._step("content_block_stop")

    def finish(self) -> None:
        self._begin()
        self._send({"type": "message_delta", "delta": _ending(self.reply), "usage": _usage(self.reply)})
        self._send({"type": "message_stop"})

    def fail(self, failure: Failure) -> None:
        self._send(write_error(failure))

    def keep_alive(self) -> None:
        self._begin()
        self._send({"type": "ping"})

    def _begin(self) -> None:
        if not self.progress.id:
            message = _message(self.reply)
            self.progress.id = message["id"]
            self._send({"type": "message_start", "message": message})

    def _start(self, content: Json) -> None:
        self._index += 1
        self._send({"type": "content_block_start", "index": self._index, "content_block": content})

    def _step(self, kind: str, delta: Json | None = None) -> None:
        self._send({"type": kind, "index": self._index} | ({"delta": delta} if delta else {}))

    def _send(self, event: Json) -> None:
        self.events.append(sse.named(event))
