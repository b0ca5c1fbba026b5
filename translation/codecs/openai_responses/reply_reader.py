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
from crosswire.translation.error_reader import is_error, not_a_reply, read_error
from crosswire.translation.events import Citation, Ending, Kind, Reply, Usage
from crosswire.translation.failure import Failure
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
        self._streamed: set[tuple[Hashable, Kind]] = set()  # The items, and kinds of text in them, that had deltas.
        self._done: set[Hashable] = set()
        self._items_done = 0
        self._indexes: dict[str | None, int] = {}  # By item id.
        self._last_reasoning_part: tuple[object, ...] = ()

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
            if is_error(payload):
                raise read_error(payload)
            raise not_a_reply(payload, "a stream of Responses")
        kind = DELTAS.get(name)
        if not kind:
            if name in STEPS:
                self._step(validate(wire.Event, payload))
            return
        # A delta comes once for each token, so it is read without a model.
        text = payload.get("delta")
        if type(text) is not str:
            raise WireError("a delta is not text")
        key = payload.get("output_index")
        if type(key) is not int:
            key = self._indexes.get(str(payload.get("item_id")), max(len(self._indexes) - 1, 0))
        if kind == "reasoning" and text:
            part = (key, name, payload.get("summary_index") or payload.get("content_index"))
            if part != self._last_reasoning_part and (key, kind) in self._streamed:
                text = f"\n\n{text}"  # Each part is a paragraph.
            self._last_reasoning_part = part
        self._add_text(kind, key, text)

    def _add_text(self, kind: Kind, key: Hashable, text: str) -> None:
        if text:
            self._streamed.add((key, kind))
            if kind == "call":
                self.blocks.arguments(key, text)
            else:
                self.blocks.delta(kind, key, text)

    def _add_unless_streamed(self, kind: Kind, key: Hashable, text: str) -> None:
        """The whole text, for an item whose deltas did not come."""
        if (key, kind) not in self._streamed:
            self._add_text(kind, key, text)

    def _step(self, event: wire.Event) -> None:
        response = event.get("response", {})
        self.blocks.reply.model = response.get("model") or self.blocks.reply.model
        if event["type"] in ("response.incomplete", "response.failed"):
            response["status"] = event["type"].removeprefix("response.")
        if event["type"] in ENDS:
            self._finish(response)
        else:
            self._item_event(event)

    def _item_event(self, event: wire.Event) -> None:
        item = event.get("item")
        item_id = event.get("item_id")
        if item:
            item_id = _id_of(item)
        key = event.get("output_index")
        if key is None:
            key = self._indexes.get(item_id, len(self._indexes))
        if event["type"] == "response.output_item.added" and key in self._done and item_id not in self._indexes:
            self._done.remove(key)  # Some providers give every item one index.
            self._streamed -= {(key, kind) for kind in DELTAS.values()}
        if item:
            self._indexes[item_id] = key
        if event["type"] == "response.function_call_arguments.done":
            self._add_unless_streamed("call", key, event.get("arguments", ""))
        elif item and event["type"] == "response.output_item.done":
            self._item(key, item)
        elif item and item["type"] == "function_call" and key not in self._done:
            self._call(key, item)

    def _call(self, key: int, item: wire.ToolCall) -> None:
        name = item.get("name") or ""
        namespace = item.get("namespace")
        tool = None
        if item["type"] == "tool_search_call":
            name = "tool_search"
            tool = Tool(name, kind="search")
        elif item["type"] == "custom_tool_call":
            tool = Tool(name, kind="freeform", namespace=namespace)
        elif namespace:
            tool = Tool(name, namespace=namespace)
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
            self._web_search(item)
        elif item["type"] == "other":
            self.blocks.lose(f"a {item['tag']} item")
        elif item.get("execution") == "server":
            self.blocks.lose(f"a {item['type']} item")
        else:
            self._call(key, item)
            self._add_unless_streamed("call", key, _arguments(item))
            self.blocks.end_call(key, truncated=item.get("status") == "incomplete")

    def _web_search(self, item: wire.WebSearchCall) -> None:
        action = item.get("action") or {}
        query = action.get("query") or "; ".join(action.get("queries") or ()) or action.get("url") or ""
        pages = [_citation(source, 0) for source in action.get("sources") or () if source.get("url")]
        self.blocks.search(query, pages, failed=item.get("status") == "failed")

    def _message(self, key: int, parts: list[wire.OutputPart]) -> None:
        self._add_unless_streamed("text", key, "".join(part.get("text") or "" for part in parts))
        offset = 0
        for part in parts:
            for annotation in part.get("annotations") or ():
                if annotation.get("url"):
                    self.blocks.cite(_citation(annotation, offset))
                else:
                    self.blocks.lose("a citation of a file")
            offset += len(part.get("text") or "")
        self._add_unless_streamed("refusal", key, "".join(part.get("refusal") or "" for part in parts))

    def _reasoning(self, key: int, item: wire.Reasoning) -> None:
        summary = item.get("summary") or []
        content = item.get("content") or []
        encrypted = item.get("encrypted_content")
        self._add_unless_streamed(
            "reasoning", key, "\n\n".join(part["text"] for part in (*content, *summary) if part["text"])
        )
        state: Json = {}
        if encrypted:
            state = {"encrypted_content": encrypted, "summary": summary}
        elif content:
            state = {"content": content}
        self.blocks.seal(key, state, encrypted)

    def _finish(self, response: wire.Reply) -> None:
        reply = self.blocks.reply
        reply.model = response.get("model") or reply.model
        usage = response.get("usage")
        if usage:
            reply.usage = _usage(usage)
        status = response.get("status")
        error = response.get("error")
        if error or status == "failed":
            raise read_error({"error": error or "The provider's response failed, and it gave no reason."})
        if status in ("queued", "in_progress", "cancelled"):
            self.blocks.cannot_carry(Failure(502, f"The provider's response is not complete: it is {status}."))
        output = response.get("output") or []
        if len(output) > self._items_done:
            for place, item in enumerate(output):
                self._item(self._indexes.get(_id_of(item) or "", place), item)
        self.blocks.finish(_ending(response, reply))


def _usage(usage: wire.Usage) -> Usage:
    input_details = usage.get("input_tokens_details") or {}
    output_details = usage.get("output_tokens_details") or {}
    return Usage(
        input=usage.get("input_tokens") or 0,
        output=usage.get("output_tokens") or 0,
        cached=input_details.get("cached_tokens") or 0,
        cache_write=input_details.get("cache_write_tokens") or 0,
        reasoning=output_details.get("reasoning_tokens") or 0,
    )


def _ending(response: wire.Reply, reply: Reply) -> Ending:
    if response.get("status") == "incomplete":
        details = response.get("incomplete_details") or {}
        if details.get("reason") == "content_filter":
            return "filtered"
        return "limit"
    if _reached_limit(reply):
        return "limit"
    return "finished"


def _reached_limit(reply: Reply) -> bool:
    """llama.cpp and Ollama call every reply `completed`, so only its counts show that it was truncated."""
    if reply.sent is None:
        return False
    limit = reply.sent.get("max_output_tokens")
    if isinstance(limit, int) and 0 < limit <= reply.usage.output:
        return True
    return reply.window is not None and reply.usage.input + reply.usage.output >= reply.window


def _id_of(item: wire.OutputItem) -> str | None:
    if item["type"] == "other":
        return str(item["raw"].get("id"))
    return item.get("id")


def _arguments(call: wire.ToolCall) -> str:
    if call["type"] == "custom_tool_call":
        return jsonio.dumps_text({"input": call.get("input") or ""})
    arguments = call.get("arguments") or ""
    if isinstance(arguments, str):
        return arguments
    return jsonio.dumps_text(arguments)


def _citation(cited: UrlCitation, offset: int) -> Citation:
    url = cited.get("url") or ""
    start = cited.get("start_index") or 0
    end = cited.get("end_index") or 0
    return Citation(url, cited.get("title") or url, offset + start, offset + end)
