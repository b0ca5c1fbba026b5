"""Blocks, written as a Messages reply, stream or error."""

from crosswire.protocol import Json, jsonio, sse
from crosswire.protocol import anthropic_messages_written as wire
from crosswire.protocol.anthropic_messages import Error
from crosswire.translation import envelope
from crosswire.translation.events import Block, Citation, Ending, Progress, Reply, StreamWriter
from crosswire.translation.failure import OVERFLOW, Failure
from crosswire.translation.rules.ids import MARK

_STOP_REASONS: dict[Ending | None, wire.StopReason] = {
    "finished": "end_turn",
    "stop_sequence": "stop_sequence",
    "tool_calls": "tool_use",
    "limit": "max_tokens",
    "refused": "refusal",
    "filtered": "refusal",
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
# There is a delta for each token, so its JSON is made once for each block, with a gap for the text.
_DELTA_TEMPLATE = b'{"type":"content_block_delta","index":%d,"delta":{"type":%b:%%b}}'
_DELTA_TYPE_AND_FIELD = {
    "text": b'"text_delta","text"',
    "refusal": b'"text_delta","text"',
    "reasoning": b'"thinking_delta","thinking"',
    "call": b'"input_json_delta","partial_json"',
}
# Stands where Anthropic puts a page's encrypted text, and marks the search as another vendor's.
_NO_PAGE = envelope.seal("search", "any", {})
_MAX_CITED_LENGTH = 150  # As in Anthropic's own citations.


def write(reply: Reply) -> wire.Message:
    message = _empty_message(reply)
    message["stop_reason"] = _STOP_REASONS.get(reply.ending)
    message["stop_sequence"] = reply.stop_sequence
    for block in reply.blocks:
        if block.kind == "call" and block.truncated:
            continue  # A whole reply cannot show half a call.
        if block.kind == "search":
            message["content"] += [_search_call(block, reply), _search_result(block, reply)]
        else:
            message["content"].append(_whole_block(block))
    return message


def write_error(failure: Failure) -> Json:
    """It keeps any further fields of the provider's own error."""
    message = failure.message
    if failure.code == OVERFLOW and not message.startswith("prompt is too long"):
        message = f"prompt is too long: {message}"  # Claude Code compacts on these words.
    error: Error = {"type": _error_type(failure.status), "message": message}
    return {"type": "error", "error": (failure.original or {}) | error}


def _error_type(status: int) -> str:
    if status in _ERROR_TYPES:
        return _ERROR_TYPES[status]
    if status < 500:
        return "invalid_request_error"
    return "api_error"


def _empty_message(reply: Reply) -> wire.Message:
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


def _usage(reply: Reply) -> wire.Usage:
    usage = reply.usage
    counts: wire.Usage = {
        "input_tokens": max(usage.input - usage.cached - usage.cache_write, 0),
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.output,
    }
    if usage.reasoning:
        counts["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    searches = sum(block.kind == "search" for block in reply.blocks)
    if searches:
        counts["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    return counts


def _whole_block(block: Block) -> wire.Block:
    if block.kind == "call":
        return {"type": "tool_use", "id": block.call_id, "name": block.tool.name, "input": block.arguments}
    if _is_redacted(block):
        return {"type": "redacted_thinking", "data": block.opaque}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": block.opaque}
    text: wire.Text = {"type": "text", "text": block.text}
    if block.citations:
        text["citations"] = [_citation(citation, block) for citation in block.citations]
    return text


def _empty_block(block: Block) -> wire.Block:
    """As a stream begins it, before its deltas."""
    if block.kind == "call":
        return {"type": "tool_use", "id": block.call_id, "name": block.tool.name, "input": {}}
    if _is_redacted(block):
        return {"type": "redacted_thinking", "data": block.opaque}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": "", "signature": ""}
    if block.citations:
        return {"type": "text", "text": "", "citations": []}
    return {"type": "text", "text": ""}


def _is_redacted(block: Block) -> bool:
    return any(part["type"] == "redacted_thinking" for part in block.state.get("blocks", ()))


def _search_id(block: Block, reply: Reply) -> str:
    return f"srvtoolu_{MARK}{reply.seed}{block.index}"


def _search_call(block: Block, reply: Reply) -> wire.ToolUse:
    call_id = _search_id(block, reply)
    return {"type": "server_tool_use", "id": call_id, "name": "web_search", "input": {"query": block.text}}


def _search_result(block: Block, reply: Reply) -> wire.SearchResult:
    found: list[wire.Page] | wire.SearchError
    if block.failed:
        found = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    else:
        found = [_page(page) for page in block.citations]
    return {"type": "web_search_tool_result", "tool_use_id": _search_id(block, reply), "content": found}


def _page(page: Citation) -> wire.Page:
    return {"type": "web_search_result", "url": page.url, "title": page.title, "encrypted_content": _NO_PAGE}


def _citation(citation: Citation, block: Block) -> wire.Citation:
    end = min(citation.end, citation.start + _MAX_CITED_LENGTH)
    return {
        "type": "web_search_result_location",
        "url": citation.url,
        "title": citation.title,
        "cited_text": block.text[citation.start : end],
        "encrypted_index": _NO_PAGE,
    }


class Writer(StreamWriter):
    def __init__(self, reply: Reply, progress: Progress) -> None:
        super().__init__(reply, progress)
        self._index = -1  # Not the block's own: a search takes two places.
        self._delta_template = b""

    def open(self, block: Block) -> None:
        self._begin()
        if block.kind == "search":
            return  # Written whole when it closes.
        self._start_block(_empty_block(block))
        self._delta_template = _DELTA_TEMPLATE % (self._index, _DELTA_TYPE_AND_FIELD[block.kind])

    def delta(self, block: Block, text: str) -> None:
        self.events.append((b"content_block_delta", self._delta_template % jsonio.dumps(text)))

    def close(self, block: Block) -> None:
        if block.kind == "search":
            self._send_search_call(block)
            self._start_block(_search_result(block, self.reply))
        elif block.opaque and not _is_redacted(block):
            self._send_delta({"type": "signature_delta", "signature": block.opaque})
        elif block.kind == "text":
            for citation in block.citations:
                self._send_delta({"type": "citations_delta", "citation": _citation(citation, block)})
        self._stop_block()

    def finish(self) -> None:
        self._begin()
        reply = self.reply
        ending: wire.Ending = {"stop_reason": _STOP_REASONS.get(reply.ending), "stop_sequence": reply.stop_sequence}
        self._send({"type": "message_delta", "delta": ending, "usage": _usage(reply)})
        self._send({"type": "message_stop"})

    def fail(self, failure: Failure) -> None:
        self.events.append(sse.named(write_error(failure)))

    def keep_alive(self) -> None:
        self._begin()
        self._send({"type": "ping"})

    def _begin(self) -> None:
        if not self.progress.id:
            message = _empty_message(self.reply)
            self.progress.id = message["id"]
            self._send({"type": "message_start", "message": message})

    def _send_search_call(self, block: Block) -> None:
        call = _search_call(block, self.reply)
        arguments = jsonio.dumps_text(call["input"])
        call["input"] = {}
        self._start_block(call)
        self._send_delta({"type": "input_json_delta", "partial_json": arguments})
        self._stop_block()

    def _start_block(self, content: wire.Block) -> None:
        self._index += 1
        self._send({"type": "content_block_start", "index": self._index, "content_block": content})

    def _send_delta(self, delta: wire.Delta) -> None:
        self._send({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _stop_block(self) -> None:
        self._send({"type": "content_block_stop", "index": self._index})

    def _send(self, event: wire.Event) -> None:
        self.events.append(sse.named(event))
