"""A Responses request, read into a conversation."""

from collections.abc import Sequence

from crosswire.protocol import Json
from crosswire.protocol import openai_responses as wire
from crosswire.protocol.validation import Other
from crosswire.translation.conversation import Conversation, Media, Part, Reasoning, Result, Text, Tool, Turn, WebSearch
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import compaction, controls, freeform, history, media, reasoning, tools

SEARCH_TOOL = "tool_search"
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
            exchange.losses.add("include", f"{wanted:.60} is not carried")
    reader = _Reader(request, exchange)
    conversation = reader.conversation
    conversation.system.append(Text(request.get("instructions") or ""))
    reader.declare(request.get("tools") or (), "tools")
    items = request.get("input") or []
    if isinstance(items, str):
        conversation.turns.append(Turn("user", [Text(items)]))
    else:
        for place, item in enumerate(items):
            if turn := reader.turn(item, f"input[{place}]"):
                conversation.turns.append(turn)
    if not any(tool.kind == "search" for tool in conversation.tools):
        # Nothing could find the deferred ones, so all are shown, in the order in which they were declared.
        conversation.revealed = [(tool.namespace, tool.name) for tool in conversation.tools]
    _choose(request, conversation)
    return conversation


def _choose(request: wire.Request, conversation: Conversation) -> None:
    choice = request.get("tool_choice")
    if not isinstance(choice, dict):
        conversation.choice = choice
    elif choice["type"] == "allowed_tools":
        conversation.choice = choice.get("mode", "auto")
        conversation.allowed = [tool.get("name", tool["type"]) for tool in choice.get("tools", ())]
    elif choice["type"].startswith("web_search"):
        conversation.choice = "web_search"
    else:
        conversation.choice = "tool"
        conversation.chosen = Tool(choice.get("name", choice["type"]), namespace=choice.get("namespace"))


class _Reader:
    def __init__(self, request: wire.Request, exchange: ExchangeState) -> None:
        self.request, self.exchange = request, exchange
        self.conversation = Conversation(parallel_calls=request.get("parallel_tool_calls"))

    def declare(self, specs: Sequence[wire.Tool], list_path: str) -> list[Tool]:
        declared = [tool for place, spec in enumerate(specs) for tool in self._tools(spec, f"{list_path}[{place}]")]
        self.conversation.tools += declared
        return declared

    def _tools(self, spec: wire.Tool, path: str) -> list[Tool]:
        if spec["type"] == "function":
            tool = Tool(spec["name"], spec.get("description"), spec.get("parameters"), bool(spec.get("strict")))
        elif spec["type"] == "custom":
            shape = spec.get("format") or {}
            tool = freeform.tool(spec["name"], spec.get("description"), shape.get("syntax"), shape.get("definition"))
        else:
            return self._special_tools(spec, path)
        tool.deferred = bool(spec.get("defer_loading"))
        return [tool]

    def _special_tools(self, spec: wire.Namespace | wire.ToolSearch | wire.WebSearch | Other, path: str) -> list[Tool]:
        if spec["type"] == "namespace":
            members = [
                tool for n, member in enumerate(spec["tools"]) for tool in self._tools(member, f"{path}.tools[{n}]")
            ]
            for member in members:
                member.namespace = spec["name"]
            if members and (about := spec.get("description")):
                # Said once, since it may be pages long.
                first = members[0]
                first.description = f"{first.description or ''}\n\nAbout the {spec['name']} tools: {about}".lstrip()
            return members
        if spec["type"] == "tool_search":
            if spec.get("execution") == "client":
                return [Tool(SEARCH_TOOL, spec.get("description"), spec.get("parameters"), kind="search")]
            self.exchange.losses.add(path, "this provider cannot search tools, so it is shown them all")
        elif spec["type"] == "other":
            self.conversation.lost_tools[path] = spec["tag"]
        else:
            filters = spec.get("filters") or {}
            domains = filters.get("allowed_domains"), filters.get("blocked_domains")
            self.conversation.web_search = WebSearch(path, *domains, spec.get("user_location"))
            if self.exchange.same_protocol and self.exchange.target.full_dialect:
                self.conversation.web_search.live = spec.get("external_web_access")
            elif spec.get("external_web_access") is False:
                self.exchange.losses.add(
                    f"{path}.external_web_access", "this provider cannot limit search to cached pages"
                )
        return []

    def turn(self, item: wire.Item, path: str) -> Turn | None:
        if item["type"] == "message" or item["type"] is None:
            parts: list[Part] = list(self._content(item["content"], path, "content", item.get("phase")))
            return Turn("system" if item["role"] == "developer" else item["role"], parts)
        if item["type"] == "function_call_output" or item["type"] == "custom_tool_call_output":
            return Turn("user", [Result(item["call_id"], self._content(item["output"], path, "output"))])
        if item["type"] == "function_call" or item["type"] == "custom_tool_call" or item["type"] == "tool_search_call":
            return Turn("assistant", [self._call(item, path)])
        if item["type"] == "reasoning":
            return self._reasoning(item, path)
        if item["type"] == "agent_message":
            return Turn("user", list(self._content(item["content"], path, "content")))
        if item["type"] == "additional_tools" or item["type"] == "tool_search_output":
            return self._found_tools(item, path)
        if item["type"] == "compaction":
            return Turn("user", [Text(compaction.expand(item.get("encrypted_content"), path))])
        if item["type"] == "other":
            return self._hosted(item, path)
        if item["type"] == "configuration_update":
            self._update(item, path)
        else:
            self.exchange.compact = True
        return None

    def _call(self, item: wire.ToolCall, path: str) -> Part:
        name = SEARCH_TOOL if item["type"] == "tool_search_call" else item.get("name")
        if item["type"] == "tool_search_call" and item.get("execution") != "client":
            return history.stand_in(item["type"], dict(item), path, self.exchange)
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
        blob = item.get("encrypted_content")
        raw = None if self.exchange.target.full_dialect else item.get("content")  # OpenAI refuses an open model's text.
        native: Json = {"encrypted_content": blob} if blob else {"content": raw}
        state = reasoning.replayable(blob, native | {"summary": item.get("summary") or []}, path, self.exchange)
        text = "".join(part["text"] for part in item.get("summary") or item.get("content") or ())
        return Turn("assistant", [Reasoning(text, state)]) if state else None

    def _found_tools(self, item: wire.ToolsItem, path: str) -> Turn | None:
        found = self.declare(item["tools"], f"{path}.tools")
        for tool in found:
            if item["type"] == "tool_search_output" or not tool.deferred:
                self.conversation.revealed.append((tool.namespace, tool.name))
            tool.deferred = True  # So that it joins the list at the end.
        if item["type"] == "additional_tools" or item.get("execution") == "server" or not item.get("call_id"):
            return None
        names = ", ".join(tools.flat_name(tool.namespace, tool.name) for tool in found)
        text = f"These tools are now available: {names}" if found else "No tool was found."
        return Turn("user", [Result(item["call_id"] or "", [Text(text)])])

    def _update(self, item: wire.ConfigurationUpdate, path: str) -> None:
        if item.get("tools"):
            raise bad_request(f"{path}.tools", "this provider cannot change tools this way; change `tools` itself")
        for name, changes in (("reasoning", item.get("reasoning")), ("text", item.get("text"))):
            if changes:
                controls.update(self.request, name, changes)

    def _hosted(self, item: Other, path: str) -> Turn | None:
        kind, turns = item["tag"], self.conversation.turns
        if kind == "item_reference":
            raise bad_request(path, _HELD_ELSEWHERE)
        if kind in HOLD_MEDIA or not kind.endswith(HOSTED_ACTIONS + HOSTED_RESULTS):
            raise bad_request(path, f"a {kind} item cannot be sent to this provider")
        before = turns[-1].parts[-1] if turns and turns[-1].parts else None
        if kind == "web_search_call" and isinstance(before, Reasoning) and len(before.state.get("blocks", ())) > 1:
            return None  # The provider's own record of this search came just before it.
        return Turn(
            "assistant" if kind.endswith(HOSTED_ACTIONS) else "user",
            [history.stand_in(kind, item["raw"], path, self.exchange)],
        )

    def _content(
        self, content: wire.Parts | None, item: str, field: str, phase: str | None = None
    ) -> list[Text | Media]:
        if not isinstance(content, list):
            return [Text(content or "", None, phase)]
        parts: list[Text | Media] = []
        for place, part in enumerate(content):
            if part["type"] == "input_text" or part["type"] == "output_text" or part["type"] == "text":
                parts.append(Text(part["text"], None, phase))
                if part.get("annotations"):
                    self.exchange.losses.add(
                        f"{item}.{field}[{place}].annotations", "citations in the history are not carried"
                    )
                continue
            path = f"{item}.{field}[{place}]"
            if part["type"] == "refusal":
                parts.append(Text(part["refusal"]))
            elif part["type"] == "input_image":
                if not (url := part.get("image_url")):
                    raise bad_request(path, media.HELD_ELSEWHERE)
                parts.append(image := media.from_url(url, media.IMAGE, path))
                image.detail = part.get("detail")
            elif part["type"] == "input_file":
                parts.append(media.from_file(part.get("file_data") or part.get("file_url"), part.get("filename"), path))
            elif part["type"] == "encrypted_content":
                # Codex wraps a sub-agent's task so, and it is plain text unless OpenAI's own model wrote it.
                if part["encrypted_content"].startswith(_CIPHERTEXT):
                    raise bad_request(path, "this message was encrypted by OpenAI, and no other provider can read it")
                parts.append(Text(part["encrypted_content"]))
            elif part["type"] == "other":
                raise bad_request(path, f"a part of type {part['tag']} cannot be sent to this provider")
        return parts
