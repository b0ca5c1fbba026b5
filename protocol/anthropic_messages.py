"""Anthropic Messages. A request model holds the fields that translation understands; any other is a listed loss."""

from typing import Annotated, Any, Literal, Required, TypedDict

from pydantic import Field

from crosswire.protocol import Json
from crosswire.protocol.validation import ByType, Other


class Cacheable(TypedDict, total=False):
    cache_control: Json | None


class Text(Cacheable):
    type: Literal["text"]
    text: str


class InlineSource(TypedDict):
    type: Literal["base64", "text"]
    media_type: str
    data: str


class UrlSource(TypedDict):
    type: Literal["url"]
    url: str


class Image(Cacheable):
    type: Literal["image"]
    source: Annotated[InlineSource | UrlSource | Other, ByType()]


class ContentSource(TypedDict):
    type: Literal["content"]
    content: str | list[Annotated[Text | Image | Other, ByType()]]


class Document(Cacheable, total=False):
    type: Required[Literal["document"]]
    source: Required[Annotated[InlineSource | UrlSource | ContentSource | Other, ByType()]]
    title: str | None
    context: str | None


class SearchResult(Cacheable):
    type: Literal["search_result"]
    source: str
    title: str
    content: list[Text]


class ToolReference(Cacheable):
    type: Literal["tool_reference"]
    tool_name: str


Content = Text | Image | Document | SearchResult | ToolReference | Other


class ToolResult(Cacheable, total=False):
    type: Required[Literal["tool_result"]]
    tool_use_id: Required[str]
    content: str | list[Annotated[Content, ByType()]] | None
    is_error: bool | None


class Caller(TypedDict):
    type: str  # Any but `direct` comes with a `tool_id`, which is then the listed loss.


class ToolUse(Cacheable, total=False):
    type: Required[Literal["tool_use"]]
    id: Required[str]
    name: Required[str]
    input: Required[Json]
    caller: Caller | None


class Thinking(TypedDict, total=False):
    type: Required[Literal["thinking"]]
    thinking: str | None
    signature: str | None


class RedactedThinking(TypedDict):
    type: Literal["redacted_thinking"]
    data: str


class Compaction(Cacheable, total=False):
    type: Required[Literal["compaction"]]
    content: str | None
    encrypted_content: str | None


class CustomTool(Cacheable, total=False):
    type: Annotated[Literal["custom", None], Field(default="custom")]
    name: Required[str]
    description: str | None
    input_schema: Json | None
    input_examples: list[Any] | None
    strict: bool | None
    defer_loading: bool | None
    eager_input_streaming: bool | None  # The other protocols always stream arguments.


class WebSearchTool(Cacheable, total=False):
    type: Required[Literal["web_search_20250305", "web_search_20260209", "web_search_20260318"]]
    name: str
    max_uses: int | None
    allowed_domains: list[str] | None
    blocked_domains: list[str] | None
    user_location: Json | None


Tool = CustomTool | WebSearchTool | Other


class NamedTool(TypedDict):
    type: Literal["tool_reference"]
    name: str


class DefinedTool(TypedDict):
    type: Literal["tool_definition"]
    definition: Annotated[Tool, ByType("custom")]


class ToolAddition(Cacheable):
    type: Literal["tool_addition"]
    tool: Annotated[NamedTool | DefinedTool | Other, ByType()]


Block = Content | ToolResult | ToolUse | Thinking | RedactedThinking | Compaction | ToolAddition


class Format(TypedDict):
    type: Literal["json_schema"]
    schema: Json


class OutputConfig(TypedDict, total=False):
    effort: str | None
    format: Format | None


class Message(TypedDict, total=False):
    role: Required[Literal["user", "assistant", "system"]]
    content: str | list[Annotated[Block, ByType()]]  # A system message may only set the effort.
    output_config: OutputConfig | None


class ToolChoice(TypedDict, total=False):
    type: Required[Literal["auto", "any", "tool", "none"]]
    name: str
    disable_parallel_tool_use: bool | None


class ThinkingConfig(TypedDict, total=False):
    type: Required[str]
    budget_tokens: int | None
    display: str | None


class Metadata(TypedDict, total=False):
    user_id: str | None


class RequiredFields(TypedDict):
    model: str
    messages: list[Message]


class OptionalFields(TypedDict, total=False):
    system: str | list[Text] | None
    tools: list[Annotated[Tool, ByType("custom")]] | None
    tool_choice: ToolChoice | None
    stream: bool | None
    max_tokens: int | None
    stop_sequences: list[str] | None
    temperature: float | None
    top_p: float | None
    thinking: ThinkingConfig | None
    output_config: OutputConfig | None
    output_format: Format | None
    metadata: Metadata | None
    thread: Json | None


class Request(RequiredFields, OptionalFields):
    pass


class Citation(TypedDict, total=False):
    url: str | None
    title: str | None
    cited_text: str | None


class ReplyText(TypedDict, total=False):
    type: Required[Literal["text"]]
    text: str | None
    citations: list[Citation] | None


class ReplyToolUse(TypedDict, total=False):
    type: Required[Literal["tool_use", "server_tool_use"]]
    id: str | None
    name: str | None
    input: Any


class WebSearchResult(TypedDict):
    type: Literal["web_search_tool_result"]
    tool_use_id: str
    content: list[Json] | Json  # The pages found, or an error.


ReplyBlock = ReplyText | ReplyToolUse | Thinking | RedactedThinking | WebSearchResult | Other


class OutputDetails(TypedDict, total=False):
    thinking_tokens: int | None


class CacheCreation(TypedDict, total=False):
    ephemeral_1h_input_tokens: int | None


class Usage(TypedDict, total=False):
    input_tokens: int | None
    output_tokens: int | None
    cache_read_input_tokens: int | None
    cache_creation_input_tokens: int | None
    cache_creation: CacheCreation | None
    output_tokens_details: OutputDetails | None


class StopDetails(TypedDict, total=False):
    explanation: str | None


class Reply(TypedDict, total=False):
    model: str | None
    content: list[Annotated[ReplyBlock, ByType()]] | None
    stop_reason: str | None
    stop_sequence: str | None
    stop_details: StopDetails | None
    usage: Usage | None


class Delta(Reply, total=False):
    """Of a block or of the message."""

    text: str
    thinking: str
    signature: str
    partial_json: str
    citation: Citation


class Event(TypedDict, total=False):
    type: Required[str]
    index: int
    message: Reply
    content_block: Annotated[ReplyBlock, ByType()]
    delta: Delta
    incomplete: bool | None  # The block that stops here was cut off.
    usage: Usage | None


class Error(TypedDict):
    type: str
    message: str
