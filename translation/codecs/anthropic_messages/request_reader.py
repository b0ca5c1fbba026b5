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
)
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_request
from crosswire.translation.rules import compaction, controls, history, media, reasoning

# Claude Code changes this first system block on every request, which defeats any other vendor's prefix cache.
BILLING_LINE = "x-anthropic-billing-header:"
HOSTED_BLOCKS = ("_tool_use", "_tool_result", "mcp_tool_listing", "tool_removal", "browser_state", "fallback")
_ONLY_FROM = {"tool_use": "assistant", "thinking": "assistant", "redacted_thinking": "assistant", "tool_result": "user"}


def read(request: wire.Request, exchange: ExchangeState) -> Conversation:
    if (request.get("thread") or {}).get("previous_message_id"):
        raise bad_request("thread", "history that is held by Anthropic cannot be sent to another provider")
    reader = _Reader(exchange)
    conversation = reader.conversation
    system = request.get("system") or []
    texts = [Text(system)] if isinstance(system, str) else [Text(b["text"], b.get("cache_control")) for b in system]
    conversation.system = texts if exchange.target.billing_line and exchange.same_protocol else without_billing(texts)
    for place, tool in enumerate(request.get("tools") or ()):
        reader.tool(tool, f"tools[{place}]")
    if any(kind.startswith("tool_search") for kind in conversation.lost_tools.values()):
        for declared in conversation.tools:
            declared.deferred = False  # Nothing else could reveal it.
    for place, message in enumerate(request["messages"]):
        role, content = message["role"], message.get("content", "")
        if not content and "content" not in message and role != "system":
            raise bad_request(f"messages[{place}].content", "Field required")
        parts: list[Part] = [Text(content)] if isinstance(content, str) else reader.parts(content, role, place)
        conversation.turns.append(Turn(role, parts))
        if config := message.get("output_config"):
            controls.update(request, "output_config", config)
    if choice := request.get("tool_choice"):
        _choose(choice, conversation)
    return conversation


def without_billing(system: list[Text]) -> list[Text]:
    for text in system:
        if text.text.startswith(BILLING_LINE):
            text.text = text.text.partition("\n")[2]
    return system


def _choose(choice: wire.ToolChoice, conversation: Conversation) -> None:
    if choice["type"] != "tool":
        conversation.choice = "required" if choice["type"] == "any" else choice["type"]
    elif choice.get("name") == "web_search" and conversation.web_search:
        conversation.choice = "web_search"
    else:
        conversation.choice, conversation.chosen = "tool", Tool(choice.get("name", ""))
    if (disabled := choice.get("disable_parallel_tool_use")) is not None:
        conversation.parallel_calls = not disabled


class _Reader:
    def __init__(self, exchange: ExchangeState) -> None:
        self.exchange = exchange
        self.conversation = Conversation()

    def tool(self, tool: wire.Tool, path: str) -> None:
        if tool["type"] == "other":
            self.conversation.lost_tools[path] = tool["tag"]
        elif tool["type"] == "custom" or tool["type"] is None:
            description = tool.get("description")
            if examples := tool.get("input_examples"):
                description = f"{description or ''}\n\nExample inputs: {jsonio.dumps_text(examples)}".lstrip()
            declared = Tool(tool["name"], description, tool.get("input_schema"), bool(tool.get("strict")))
            declared.deferred, declared.cache = bool(tool.get("defer_loading")), tool.get("cache_control")
            self.conversation.tools.append(declared)
        else:
            domains = tool.get("allowed_domains"), tool.get("blocked_domains")
            self.conversation.web_search = WebSearch(path, *domains, tool.get("user_location"), tool.get("max_uses"))

    def parts(self, blocks: Sequence[wire.Block], role: str, message: int) -> list[Part]:
        parts: list[Part] = []
        for place, block in enumerate(blocks):
            if block["type"] == "text":
                parts.append(Text(block["text"], block.get("cache_control")))
                continue
            if block["type"] == "tool_use" and role == "assistant":
                parts.append(Call(block["id"], block["name"], block["input"], cache=block.get("cache_control")))
                continue
            path = f"messages[{message}].content[{place}]"
            if block["type"] == "tool_use" or _ONLY_FROM.get(block["type"], role) != role:
                raise bad_request(
                    path, f"a {block['type']} block belongs in a message of the {_ONLY_FROM[block['type']]}"
                )
            if block["type"] == "tool_result":
                content = self._contents(block.get("content") or "", f"{path}.content")
                parts.append(
                    Result(block["tool_use_id"], content, bool(block.get("is_error")), block.get("cache_control"))
                )
            elif block["type"] == "thinking":
                parts += self._reasoning(block.get("thinking") or "", block.get("signature"), dict(block), path)
            elif block["type"] == "redacted_thinking":
                parts += self._reasoning("", block["data"], dict(block), path)
            elif block["type"] == "compaction":
                if summary := block.get("content"):  # Anthropic too ignores all that came before it.
                    self.conversation.turns, parts = [Turn("user", [Text(compaction.introduce(summary))])], []
                elif block.get("encrypted_content"):  # With neither, it records an attempt that failed.
                    raise bad_request(path, compaction.UNREADABLE)
            elif block["type"] == "tool_addition":
                parts += self._addition(block, path)
            else:
                parts += self._content(block, path)
        return parts

    def _reasoning(self, text: str, blob: str | None, block: Json, path: str) -> list[Part]:
        state = reasoning.replayable(blob, {"blocks": [block]}, path, self.exchange)
        return [Reasoning(text, state)] if state else []

    def _addition(self, block: wire.ToolAddition, path: str) -> list[Text]:
        added = block["tool"]
        if added["type"] == "tool_reference":
            return [self._reveal(added["name"])]
        if added["type"] == "tool_definition" and added["definition"]["type"] == "custom":
            self.tool({**added["definition"], "defer_loading": True}, path)
            return [self._reveal(added["definition"]["name"])]
        self.exchange.losses.add(path, "this provider cannot run the tool that is added here")
        return []

    def _reveal(self, name: str) -> Text:
        self.conversation.revealed.append((None, name))
        return Text(f"The tool {name} is now available.")

    def _contents(self, content: str | Sequence[wire.Content], path: str) -> list[Text | Media]:
        if isinstance(content, str):
            return [Text(content)]
        return [part for place, block in enumerate(content) for part in self._content(block, f"{path}[{place}]")]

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
        source, cache = block["source"], block.get("cache_control")
        title, context = (block.get("title"), block.get("context")) if block["type"] == "document" else (None, None)
        if source["type"] == "other":
            raise bad_request(f"{path}.source", media.HELD_ELSEWHERE)
        if source["type"] == "content":
            return [
                Text(media.titled("", [title, context])),
                *self._contents(source["content"], f"{path}.source.content"),
            ]
        if source["type"] == "url":
            attachment = media.from_url(source["url"], media.IMAGE if block["type"] == "image" else media.PDF, path)
        elif source["type"] == "text":
            return [Text(media.titled(source["data"], [title, context]), cache)]
        else:
            attachment = Media(path, source["media_type"], data=source["data"])
        attachment.name, attachment.cache = title, cache
        return [Text(context or ""), attachment]
