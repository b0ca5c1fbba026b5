"""A Responses request, read into a conversation."""

from collections.abc import Sequence

from crosswire.protocol import Json
from crosswire.protocol import openai_responses as wire
from crosswire.protocol.validation import Other
from crosswire.translation.conversation import Conversation, Media, Part, Reasoning, Result, Text, Tool, Turn, drained
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request, shorten
from crosswire.translation.rules import compaction, controls, freeform, history, media, reasoning, tools

from . import tools_reader

# A vendor's own tools at work. Those that hold an image cannot be shown as text.
HOSTED_ACTIONS = ("_call", "mcp_list_tools", "mcp_approval_request", "program")
HOSTED_RESULTS = ("_output", "mcp_approval_response", "current_time_reminder", "reasoning_deadline")
HOLD_MEDIA = ("image_generation_call", "computer_call_output", "video_read_call_output")

_HELD_ELSEWHERE = "this refers to content that another server holds; send the content itself"
_CIPHERTEXT = "gAAAAA"  # How OpenAI's Fernet tokens begin.


def read(request: wire.Request, exchange: ExchangeState) -> Conversation:
    for name in ("previous_response_id", "conversation", "prompt"):
        if request.get(name):
            raise bad_request(name, _HELD_ELSEWHERE)
    request.pop("store", None)  # The caller's business.
    for wanted in request.get("include") or ():
        if wanted not in ("reasoning.encrypted_content", "web_search_call.action.sources"):
            exchange.losses.add("include", f"{shorten(wanted, 60)} is not carried")
    reader = _Reader(request, exchange)
    conversation = reader.conversation
    conversation.system.append(Text(request.get("instructions") or ""))
    reader.declare(request.get("tools") or (), "tools")
    items = request.get("input") or []
    if isinstance(items, str):
        conversation.turns.append(Turn("user", [Text(items)]))
    else:
        exchange.prefix.declare_in(conversation)
        for place, item in enumerate(drained(items), start=exchange.prefix.length):
            turn = reader.turn(item, f"input[{place}]")
            if turn:
                conversation.turns.append(turn)
    conversation.reveals_all = not any(tool.kind == "search" for tool in conversation.tools)
    tools_reader.read_choice(request, conversation)
    return conversation


class _Reader:
    def __init__(self, request: wire.Request, exchange: ExchangeState) -> None:
        self.request = request
        self.exchange = exchange
        self.conversation = Conversation(parallel_calls=request.get("parallel_tool_calls"))

    def declare(self, specs: Sequence[wire.Tool], list_path: str) -> list[Tool]:
        declared = tools_reader.read(specs, list_path, self.conversation, self.exchange)
        self.conversation.tools += declared
        return declared

    def turn(self, item: wire.Item, path: str) -> Turn | None:
        if item["type"] == "message" or item["type"] is None:
            parts: list[Part] = list(self._content(item["content"], path, "content", item.get("phase")))
            if item["role"] == "developer":
                return Turn("system", parts)
            return Turn(item["role"], parts)
        if item["type"] == "function_call_output" or item["type"] == "custom_tool_call_output":
            # Codex's desktop app reports its own tools with a name and no call.
            call_id = item.get("call_id") or item.get("name") or ""
            return Turn("user", [Result(call_id, self._content(item["output"], path, "output"))])
        if item["type"] == "function_call" or item["type"] == "custom_tool_call" or item["type"] == "tool_search_call":
            return Turn("assistant", [self._call(item, path)])
        if item["type"] == "reasoning":
            return self._reasoning(item, path)
        if item["type"] == "agent_message":
            return Turn("user", list(self._content(item["content"], path, "content")))
        if item["type"] == "additional_tools" or item["type"] == "tool_search_output":
            return self._found_tools(item, path)
        if item["type"] == "compaction":
            return Turn("user", [Text(compaction.expand(item.get("encrypted_content"), path, self.exchange))])
        if item["type"] == "other":
            return self._hosted(item, path)
        if item["type"] == "configuration_update":
            self._update(item, path)
        else:  # A `compaction_trigger`.
            self.exchange.compact = True
        return None

    def _call(self, item: wire.ToolCall, path: str) -> Part:
        name = item.get("name")
        if item["type"] == "tool_search_call":
            if item.get("execution") != "client":
                return history.stand_in(item["type"], dict(item), path, self.exchange)
            name = tools_reader.SEARCH_TOOL
        if not name:
            raise bad_request(f"{path}.name", "the call has no name")
        call_id = item.get("call_id") or item.get("id")  # Some clients keep only the item's id, and answer to that.
        if item["type"] == "custom_tool_call":
            call = freeform.call(call_id, name, item.get("input"))
        else:
            call = tools.read_call(call_id, name, item.get("arguments"), f"{path}.arguments", self.exchange)
        call.namespace = item.get("namespace")
        return call

    def _reasoning(self, item: wire.Reasoning, path: str) -> Turn | None:
        encrypted = item.get("encrypted_content")
        summary = item.get("summary") or []
        native: Json
        if encrypted:
            native = {"encrypted_content": encrypted, "summary": summary}
        elif self.exchange.target.full_dialect:
            native = {"content": None, "summary": summary}  # OpenAI rejects an open model's text.
        else:
            native = {"content": item.get("content"), "summary": summary}
        state = reasoning.replayable(encrypted, native, path, self.exchange)
        if not state:
            return None
        text = "".join(part["text"] for part in summary or item.get("content") or ())
        return Turn("assistant", [Reasoning(text, state)])

    def _found_tools(self, item: wire.ToolsItem, path: str) -> Turn | None:
        found = self.declare(item["tools"], f"{path}.tools")
        for tool in found:
            if item["type"] == "tool_search_output" or not tool.deferred:
                self.conversation.revealed.append((tool.namespace, tool.name))
            tool.deferred = True  # So that it joins the list at the end.
        if item["type"] == "additional_tools" or item.get("execution") == "server" or not item.get("call_id"):
            return None
        text = "No tool was found."
        if found:
            names = ", ".join(tools.flat_name(tool.namespace, tool.name) for tool in found)
            text = f"These tools are now available: {names}"
        return Turn("user", [Result(item["call_id"] or "", [Text(text)])])

    def _update(self, item: wire.ConfigurationUpdate, path: str) -> None:
        if item.get("tools"):
            raise bad_request(f"{path}.tools", "this provider cannot change tools this way; change `tools` itself")
        for name, changes in (("reasoning", item.get("reasoning")), ("text", item.get("text"))):
            if changes:
                controls.update(self.request, name, changes)

    def _hosted(self, item: Other, path: str) -> Turn | None:
        kind = item["tag"]
        if kind == "item_reference":
            raise bad_request(path, _HELD_ELSEWHERE)
        if kind in HOLD_MEDIA or not kind.endswith(HOSTED_ACTIONS + HOSTED_RESULTS):
            raise bad_request(path, f"a {kind} item cannot be sent to this provider")
        if kind == "web_search_call" and self._follows_own_search():
            return None
        text = history.stand_in(kind, item["raw"], path, self.exchange)
        if kind.endswith(HOSTED_ACTIONS):
            return Turn("assistant", [text])
        return Turn("user", [text])

    def _follows_own_search(self) -> bool:
        """Whether the last item held this provider's own record of a search: its call and its result."""
        turns = self.conversation.turns
        if not turns or not turns[-1].parts:
            return False
        last = turns[-1].parts[-1]
        return isinstance(last, Reasoning) and len(last.state.get("blocks", ())) > 1

    def _content(
        self, content: wire.Parts | None, item_path: str, field: str, phase: str | None = None
    ) -> list[Text | Media]:
        if not isinstance(content, list):
            return [Text(content or "", None, phase)]
        parts: list[Text | Media] = []
        for place, part in enumerate(content):
            if part["type"] == "input_text" or part["type"] == "output_text" or part["type"] == "text":
                parts.append(Text(part["text"], None, phase))
                if part.get("annotations"):
                    path = f"{item_path}.{field}[{place}].annotations"
                    self.exchange.losses.add(path, "citations in the history are not carried")
            else:
                parts.append(_other_part(part, f"{item_path}.{field}[{place}]"))
        return parts


def _other_part(part: wire.Refusal | wire.Image | wire.File | wire.EncryptedContent | Other, path: str) -> Text | Media:
    if part["type"] == "refusal":
        return Text(part["refusal"])
    if part["type"] == "input_image":
        url = part.get("image_url")
        if not url:
            raise bad_request(path, media.HELD_ELSEWHERE)
        image = media.from_url(url, media.IMAGE, path)
        image.detail = part.get("detail")
        return image
    if part["type"] == "input_file":
        return media.from_file(part.get("file_data") or part.get("file_url"), part.get("filename"), path)
    if part["type"] == "encrypted_content":
        # Codex wraps a sub-agent's task so, and it is plain text unless OpenAI's own model wrote it.
        if part["encrypted_content"].startswith(_CIPHERTEXT):
            raise bad_request(path, "this message was encrypted by OpenAI, and no other provider can read it")
        return Text(part["encrypted_content"])
    raise bad_request(path, f"a part of type {part['tag']} cannot be sent to this provider")
