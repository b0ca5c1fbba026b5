"""A Messages request, read into a conversation."""

from collections.abc import Sequence

from crosswire.protocol import Json, jsonio
from crosswire.protocol import anthropic_messages as wire
from crosswire.translation.conversation import (
    Call,
    Conversation,
    Media,
    Part,
    Reasoning,
    Result,
    Text,
    Tool,
    Turn,
    WebSearch,
    drained,
)
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import compaction, controls, history, media, reasoning

# Claude Code changes this first system block on every request, which defeats any other vendor's prefix cache.
BILLING_LINE = "x-anthropic-billing-header:"
HOSTED_BLOCKS = ("_tool_use", "_tool_result", "mcp_tool_listing", "tool_removal", "browser_state", "fallback")
# Blocks that only one role may send.
_ROLES = {"tool_use": "assistant", "thinking": "assistant", "redacted_thinking": "assistant", "tool_result": "user"}


def read(request: wire.Request, exchange: ExchangeState) -> Conversation:
    if (request.get("thread") or {}).get("previous_message_id"):
        raise bad_request("thread", "history that is held by Anthropic cannot be sent to another provider")
    reader = _Reader(exchange)
    conversation = reader.conversation
    conversation.system = _system(request.get("system") or [])
    if not (exchange.target.billing_line and exchange.same_protocol):
        conversation.system = without_billing(conversation.system)
    reader.declare_all(request.get("tools") or ())
    exchange.prefix.declare_in(conversation)
    for place, message in enumerate(drained(request["messages"]), start=exchange.prefix.length):
        role = message["role"]
        if "content" not in message and role != "system":
            raise bad_request(f"messages[{place}].content", "Field required")
        content = message.get("content", "")
        if isinstance(content, str):
            turn = Turn(role, [Text(content)])
        else:
            turn = Turn(role, reader.parts(content, role, place))
        conversation.turns.append(turn)
        config = message.get("output_config")
        if config:
            controls.update(request, "output_config", config)
    choice = request.get("tool_choice")
    if choice:
        _choose(choice, conversation)
    return conversation


def _system(system: str | list[wire.Text]) -> list[Text]:
    if isinstance(system, str):
        return [Text(system)]
    return [Text(block["text"], block.get("cache_control")) for block in system]


def without_billing(system: list[Text]) -> list[Text]:
    for text in system:
        if text.text.startswith(BILLING_LINE):
            text.text = text.text.partition("\n")[2]
    return system


def _choose(choice: wire.ToolChoice, conversation: Conversation) -> None:
    if choice["type"] == "any":
        conversation.choice = "required"
    elif choice["type"] != "tool":
        conversation.choice = choice["type"]
    elif choice.get("name") == "web_search" and conversation.web_search:
        conversation.choice = "web_search"
    else:
        conversation.choice = "tool"
        conversation.chosen = Tool(choice.get("name", ""))
    one_at_a_time = choice.get("disable_parallel_tool_use")
    if one_at_a_time is not None:
        conversation.parallel_calls = not one_at_a_time


def _function(spec: wire.CustomTool) -> Tool:
    tool = Tool(spec["name"], spec.get("description"), spec.get("input_schema"))
    tool.strict = bool(spec.get("strict"))
    tool.deferred = bool(spec.get("defer_loading"))
    tool.cache = spec.get("cache_control")
    examples = spec.get("input_examples")
    if examples:
        tool.description = f"{tool.description or ''}\n\nExample inputs: {jsonio.dumps_text(examples)}".lstrip()
    return tool


class _Reader:
    def __init__(self, exchange: ExchangeState) -> None:
        self.exchange = exchange
        self.conversation = Conversation()

    def declare_all(self, specs: Sequence[wire.Tool]) -> None:
        conversation = self.conversation
        for place, spec in enumerate(specs):
            if spec["type"] == "custom" or spec["type"] is None:
                conversation.tools.append(_function(spec))
            elif spec["type"] == "other":
                conversation.lost_tools[f"tools[{place}]"] = spec["tag"]
            else:
                conversation.web_search = WebSearch(
                    f"tools[{place}]",
                    allowed_domains=spec.get("allowed_domains"),
                    blocked_domains=spec.get("blocked_domains"),
                    location=spec.get("user_location"),
                    max_uses=spec.get("max_uses"),
                )
        if any(kind.startswith("tool_search") for kind in conversation.lost_tools.values()):
            for tool in conversation.tools:
                tool.deferred = False  # Without the search, nothing could reveal it.

    def parts(self, blocks: Sequence[wire.Block], role: str, message_place: int) -> list[Part]:
        parts: list[Part] = []
        for place, block in enumerate(blocks):
            # The commonest come first, since they seldom need a path.
            if block["type"] == "text":
                parts.append(Text(block["text"], block.get("cache_control")))
                continue
            if block["type"] == "tool_use" and role == "assistant":
                parts.append(Call(block["id"], block["name"], block["input"], cache=block.get("cache_control")))
                continue
            if block["type"] == "tool_result" and role == "user":
                parts.append(self._result(block, message_place, place))
                continue
            path = f"messages[{message_place}].content[{place}]"
            right_role = _ROLES.get(block["type"], role)
            if block["type"] == "tool_use" or block["type"] == "tool_result" or right_role != role:
                raise bad_request(path, f"a {block['type']} block belongs in a message of the {right_role}")
            if block["type"] == "thinking":
                parts += self._reasoning(block.get("thinking") or "", block.get("signature"), dict(block), path)
            elif block["type"] == "redacted_thinking":
                parts += self._reasoning("", block["data"], dict(block), path)
            elif block["type"] == "compaction":
                self._compact(block, parts, path)
            elif block["type"] == "tool_addition":
                parts += self._addition(block, path)
            else:
                parts += self._content(block, path)
        return parts

    def _result(self, block: wire.ToolResult, message_place: int, place: int) -> Result:
        given = block.get("content") or ""
        content: list[Text | Media]
        if isinstance(given, str):
            content = [Text(given)]
        else:
            content = self._contents(given, f"messages[{message_place}].content[{place}].content")
        return Result(block["tool_use_id"], content, bool(block.get("is_error")), block.get("cache_control"))

    def _compact(self, block: wire.Compaction, earlier_parts: list[Part], path: str) -> None:
        """The summary replaces all that came before it, as it does at Anthropic. An empty block is a failed attempt."""
        summary = block.get("content")
        if summary:
            self.conversation.turns = [Turn("user", [Text(compaction.introduce(summary))])]
            earlier_parts.clear()
        elif block.get("encrypted_content"):
            raise bad_request(path, compaction.UNREADABLE)

    def _reasoning(self, text: str, opaque: str | None, block: Json, path: str) -> list[Part]:
        state = reasoning.replayable(opaque, {"blocks": [block]}, path, self.exchange)
        if not state:
            return []
        return [Reasoning(text, state)]

    def _addition(self, block: wire.ToolAddition, path: str) -> list[Text]:
        added = block["tool"]
        if added["type"] == "tool_reference":
            return [self._reveal(added["name"])]
        if added["type"] == "tool_definition" and added["definition"]["type"] == "custom":
            tool = _function(added["definition"])
            tool.deferred = True
            self.conversation.tools.append(tool)
            return [self._reveal(tool.name)]
        self.exchange.losses.add(path, "this provider cannot run the tool that is added here")
        return []

    def _reveal(self, name: str) -> Text:
        self.conversation.revealed.append((None, name))
        return Text(f"The tool {name} is now available.")

    def _contents(self, content: str | Sequence[wire.Content], path: str) -> list[Text | Media]:
        if isinstance(content, str):
            return [Text(content)]
        parts: list[Text | Media] = []
        for place, block in enumerate(content):
            parts += self._content(block, f"{path}[{place}]")
        return parts

    def _content(self, block: wire.Content, path: str) -> Sequence[Text | Media]:
        if block["type"] == "text":
            return [Text(block["text"])]
        if block["type"] == "tool_reference":
            return [self._reveal(block["tool_name"])]
        if block["type"] == "search_result":
            text = "\n\n".join(passage["text"] for passage in block["content"])
            return [Text(media.titled(text, [block["title"], block["source"]]))]
        if block["type"] == "other":
            if not block["tag"].endswith(HOSTED_BLOCKS):
                raise bad_request(path, f"a {block['tag']} block cannot be sent to this provider")
            return [history.stand_in(block["tag"], block["raw"], path, self.exchange)]
        return self._attachment(block, path)

    def _attachment(self, block: wire.Image | wire.Document, path: str) -> Sequence[Text | Media]:
        source = block["source"]
        if source["type"] == "other":
            raise bad_request(f"{path}.source", media.HELD_ELSEWHERE)
        title = None
        context = None
        media_type = media.IMAGE
        if block["type"] == "document":
            title = block.get("title")
            context = block.get("context")
            media_type = media.PDF
        if source["type"] == "content":
            heading = Text(media.titled("", [title, context]))
            return [heading, *self._contents(source["content"], f"{path}.source.content")]
        if source["type"] == "text":
            return [Text(media.titled(source["data"], [title, context]), block.get("cache_control"))]
        if source["type"] == "url":
            attachment = media.from_url(source["url"], media_type, path)
        else:
            attachment = Media(path, source["media_type"], data=source["data"])
        attachment.name = title
        attachment.cache = block.get("cache_control")
        return [Text(context or ""), attachment]
