"""A Responses reply, whole or streamed, read into blocks.

Providers differ in which of the added, delta and done events they send, so an item's end supplies whatever its deltas
did not. Items are known by their index, since some providers change ids between events.
"""

from collections.abc import Hashable

from crosswire.protocol import Json, WireError, jsonio
from crosswire.protocol import openai_responses as wire
from crosswire.protocol.openai_shared import UrlCitation
from crosswire.protocol.validation import validate
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Citation, Kind, Reply, Usage
from crosswire.translation.failure import Failure, is_error, not_a_reply, read_error
from crosswire.translation.reply_reader import ReplyReader

DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_STATUSES = ("completed", "incomplete", "failed", "cancelled", "queued", "in_progress")
ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
STEPS = frozenset(
    (
        *ENDS,
        "response.created",
        "response.output_item.added",
        "response.output_item.done",
        "response.function_call_arguments.done",
    )
)


class Reader(ReplyReader):
    def __init__(self, blocks: Blocks) -> None:
        super().__init__(blocks)
        self._streamed: set[tuple[Hashable, Kind]] = set()
        self._done: set[Hashable] = set()
        self._items_done = 0
        self._indexes: dict[str | None, int] = {}
        self._last_thought: tuple[object, ...] = ()

    def whole(self, payload: Json) -> None:
        if is_error(payload):
            raise read_error(payload)
        if payload.get("output") is None and payload.get("status") not in _STATUSES:
            raise not_a_reply(payload, "a response")
        response = validate(wire.Reply, payload)
        self._finish(response)

    def event(self, payload: Json) -> None:
        name = payload.get("type")
        if type(name) is not str or name == "error" or payload.get("error"):
            raise read_error(payload) if is_error(payload) else not_a_reply(payload, "a stream of Responses")
        if kind := DELTAS.get(name):  # Once a token: no model here.
            text, key = payload.get("delta"), payload.get("output_index")
            if type(text) is not str:
                raise WireError("a delta is not text")
            if type(key) is not int:
                key = self._indexes.get(str(payload.get("item_id")), max(len(self._indexes) - 1, 0))
            if kind == "reasoning" and text:
                thought = key, name, payload.get("summary_index") or payload.get("content_index")
                if thought != self._last_thought and (key, kind) in self._streamed:
                    text = f"\n\n{text}"
                self._last_thought = thought
            self._put(kind, key, text)
        elif name in STEPS:
            self._step(validate(wire.Event, payload))

    def _put(self, kind: Kind, key: Hashable, text: str) -> None:
        if text:
            self._streamed.add((key, kind))
            if kind == "call":
                self.blocks.arguments(key, text)
            else:
                self.blocks.delta(kind, key, text)

    def _supply(self, kind: Kind, key: Hashable, text: str) -> None:
        if (key, kind) not in self._streamed:
            self._put(kind, key, text)

    def _step(self, event: wire.Event) -> None:
        response, item = event.get("response", {}), event.get("item")
        self.blocks.reply.model = response.get("model") or self.blocks.reply.model
        if event["type"] in ENDS:
            stated = event["type"].removeprefix("response.")
            self._finish(response if stated in ("completed", "done") else response | {"status": stated})
            return
        item_id = _id_of(item) if item else event.get("item_id")
        key = event.get("output_index")
        if key is None:
            key = self._indexes.get(item_id, len(self._indexes))
        if event["type"] == "response.output_item.added" and key in self._done and item_id not in self._indexes:
            self._done.remove(key)  # Some providers give every item one index.
            self._streamed -= {(key, kind) for kind in DELTAS.values()}
        if item:
            self._indexes[item_id] = key
        if event["type"] == "response.function_call_arguments.done":
            self._supply("call", key, event.get("arguments", ""))
        elif item and event["type"] == "response.output_item.done":
            self._item(key, item)
        elif item and item["type"] == "function_call" and key not in self._done:
            self._call(key, item)

    def _call(self, key: int, item: wire.ToolCall) -> None:
        name, tool = item.get("name") or "", None
        if item["type"] == "tool_search_call":
            name, tool = "tool_search", Tool("tool_search", kind="search")
        elif item["type"] == "custom_tool_call" or item.get("namespace"):
            tool = Tool(name, kind="function" if item["type"] == "function_call" else "freeform")
            tool.namespace = item.get("namespace")
        self.blocks.call(key, item.get("call_id") or "", name, tool)

    def _item(self, key: int, item: wire.OutputItem) -> None:
        if key in self._done:
            return
        self._done.add(key)
        self._items_done += 1
        if item["type"] == "message":
            self._message(key, item.get("content") or [])
        elif item["type"] == "reasoning":
            self._reasoning(key, item)
        elif item["type"] == "web_search_call":
            action = item.get("action") or {}
            query = action.get("query") or "; ".join(action.get("queries") or ()) or action.get("url") or ""
            pages = [_citation(source, 0) for source in action.get("sources") or () if source.get("url")]
            self.blocks.search(query, pages, failed=item.get("status") == "failed")
        elif item["type"] == "other" or item.get("execution") == "server":
            self.blocks.lose(f"a {item['tag'] if item['type'] == 'other' else item['type']} item")
        else:
            self._call(key, item)
            is_custom = item["type"] == "custom_tool_call"
            given = {"input": item.get("input") or ""} if is_custom else item.get("arguments") or ""
            self._supply("call", key, given if isinstance(given, str) else jsonio.dumps_text(given))
            self.blocks.end_call(key, truncated=item.get("status") == "incomplete")

    def _message(self, key: int, parts: list[wire.OutputPart]) -> None:
        self._supply("text", key, "".join(part.get("text") or "" for part in parts))
        offset = 0
        for part in parts:
            for annotation in part.get("annotations") or ():
                if annotation.get("url"):
                    self.blocks.cite(_citation(annotation, offset))
                else:
                    self.blocks.lose("a citation of a file")
            offset += len(part.get("text") or "")
        self._supply("refusal", key, "".join(part.get("refusal") or "" for part in parts))

    def _reasoning(self, key: int, item: wire.Reasoning) -> None:
        summary, content, blob = item.get("summary") or [], item.get("content") or [], item.get("encrypted_content")
        self._supply("reasoning", key, "\n\n".join(part["text"] for part in (*content, *summary) if part["text"]))
        state: Json = (
            {"encrypted_content": blob, "summary": summary} if blob else {"content": content} if content else {}
        )
        self.blocks.seal(key, state, blob)

    def _finish(self, response: wire.Reply) -> None:
        self.blocks.reply.model = response.get("model") or self.blocks.reply.model
        if usage := response.get("usage"):
            given, made = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
            self.blocks.reply.usage = Usage(
                usage.get("input_tokens") or 0,
                usage.get("output_tokens") or 0,
                given.get("cached_tokens") or 0,
                given.get("cache_write_tokens") or 0,
                made.get("reasoning_tokens") or 0,
            )
        status = response.get("status")
        if response.get("error") or status == "failed":
            raise read_error(
                {"error": response.get("error") or "The provider's response failed, and it gave no reason."}
            )
        if status in ("queued", "in_progress", "cancelled"):
            self.blocks.cannot_carry(Failure(502, f"The provider's response is not complete: it is {status}."))
        output = response.get("output") or []
        if len(output) > self._items_done:
            for place, item in enumerate(output):
                self._item(self._indexes.get(_id_of(item) or "", place), item)
        if status != "incomplete" and _reached_limit(self.blocks.reply):
            self.blocks.finish("limit")
        elif status != "incomplete":
            self.blocks.finish("finished")
        else:
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.blocks.finish("filtered" if reason == "content_filter" else "limit")


def _reached_limit(reply: Reply) -> bool:
    """llama.cpp and Ollama call every reply `completed`, so only its counts show that it was truncated."""
    if reply.sent is None:
        return False
    limit = reply.sent.get("max_output_tokens")
    if isinstance(limit, int) and 0 < limit <= reply.usage.output:
        return True
    return reply.window is not None and reply.usage.input + reply.usage.output >= reply.window


def _id_of(item: wire.OutputItem) -> str | None:
    return str(item["raw"].get("id")) if item["type"] == "other" else item.get("id")


def _citation(cited: UrlCitation, offset: int) -> Citation:
    url = cited.get("url") or ""
    start, end = cited.get("start_index") or 0, cited.get("end_index") or 0
    return Citation(url, cited.get("title") or url, offset + start, offset + end)
