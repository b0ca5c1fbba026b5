"""OpenAI Responses. A request model holds the fields that translation understands; any other is a listed loss."""

from typing import Annotated, Any, Literal, Required, TypedDict

from pydantic import Field

from crosswire.protocol import Json
from crosswire.protocol.openai_shared import Hints, JsonSchema, TokenDetails, UrlCitation
from crosswire.protocol.validation import ByType, Other


class Text(TypedDict, total=False):
    type: Required[Literal["input_text", "output_text", "text"]]
    text: Required[str]
    annotations: list[Any] | None


class Refusal(TypedDict):
    type: Literal["refusal"]
    refusal: str


class Image(TypedDict, total=False):
    type: Required[Literal["input_image"]]
    image_url: str | None
    detail: str | None


class File(TypedDict, total=False):
    type: Required[Literal["input_file"]]
    file_data: str | None
    file_url: str | None
    filename: str | None


class EncryptedContent(TypedDict):
    type: Literal["encrypted_content"]
    encrypted_content: str


Part = Text | Refusal | Image | File | EncryptedContent | Other
Parts = str | list[Annotated[Part, ByType()]]


class Deferrable(TypedDict, total=False):
    description: str | None
    defer_loading: bool | None


class FunctionTool(Deferrable, total=False):
    type: Required[Literal["function"]]
    name: Required[str]
    parameters: Json | None
    strict: bool | None


class CustomFormat(TypedDict, total=False):
    type: str
    syntax: str
    definition: str


class CustomTool(Deferrable, total=False):
    type: Required[Literal["custom"]]
    name: Required[str]
    format: CustomFormat | None


class Namespace(TypedDict, total=False):
    type: Required[Literal["namespace"]]
    name: Required[str]
    description: str | None
    tools: Required[list[Annotated[FunctionTool | CustomTool | Other, ByType()]]]


class ToolSearch(TypedDict, total=False):
    type: Required[Literal["tool_search"]]
    execution: str | None
    description: str | None
    parameters: Json | None


class SearchFilters(TypedDict, total=False):
    allowed_domains: list[str] | None
    blocked_domains: list[str] | None


class WebSearch(TypedDict, total=False):
    type: Required[
        Literal["web_search", "web_search_2025_08_26", "web_search_preview", "web_search_preview_2025_03_11"]
    ]
    filters: SearchFilters | None
    user_location: Json | None
    external_web_access: bool | None


Tool = FunctionTool | CustomTool | Namespace | ToolSearch | WebSearch | Other
Tools = list[Annotated[Tool, ByType()]]


class Bookkeeping(TypedDict, total=False):
    """Means something only to the server that stores the item."""

    id: str | None
    status: str | None
    internal_chat_message_metadata_passthrough: Any


class Message(Bookkeeping, total=False):
    type: Annotated[Literal["message", None], Field(default="message")]
    role: Required[Literal["user", "assistant", "system", "developer"]]
    content: Required[Parts | None]
    phase: str | None


class AgentMessage(Bookkeeping, total=False):
    type: Required[Literal["agent_message"]]
    content: Required[Parts]


class ToolCall(Bookkeeping, total=False):
    type: Required[Literal["function_call", "custom_tool_call", "tool_search_call"]]
    call_id: str | None
    name: str | None
    namespace: str | None
    arguments: str | Json | None
    input: str | None
    execution: str | None


class ToolOutput(Bookkeeping, total=False):
    type: Required[Literal["function_call_output", "custom_tool_call_output"]]
    call_id: str | None
    name: str | None
    output: Required[Parts | None]


class ToolsItem(Bookkeeping, total=False):
    type: Required[Literal["additional_tools", "tool_search_output"]]
    tools: Required[Tools]
    call_id: str | None
    role: str | None
    execution: str | None


class ReasoningText(TypedDict):
    type: str
    text: str


class Reasoning(Bookkeeping, total=False):
    type: Required[Literal["reasoning"]]
    summary: list[ReasoningText] | None
    content: list[ReasoningText] | None
    encrypted_content: str | None


class Compaction(Bookkeeping, total=False):
    type: Required[Literal["compaction", "compaction_trigger"]]
    encrypted_content: str | None


class ReasoningConfig(TypedDict, total=False):
    effort: str | None
    summary: str | None
    generate_summary: str | None


class Format(JsonSchema):
    type: Literal["text", "json_object", "json_schema"]


class TextConfig(TypedDict, total=False):
    format: Format | None
    verbosity: str | None


class ConfigurationUpdate(Bookkeeping, total=False):
    type: Required[Literal["configuration_update"]]
    reasoning: ReasoningConfig | None
    text: TextConfig | None
    tools: Json | None


Item = Message | AgentMessage | ToolCall | ToolOutput | ToolsItem | Reasoning | Compaction | ConfigurationUpdate | Other


class NamedChoice(TypedDict, total=False):
    type: Required[str]
    name: str
    namespace: str | None


class ToolChoice(NamedChoice, total=False):
    mode: Literal["auto", "required"]
    tools: list[NamedChoice]


class Request(Hints, total=False):
    model: Required[str]
    input: str | list[Annotated[Item, ByType("message")]] | None
    instructions: str | None
    tools: Tools | None
    tool_choice: Literal["auto", "none", "required"] | ToolChoice | None
    parallel_tool_calls: bool | None
    stream: bool | None
    store: bool | None
    include: list[str] | None
    max_output_tokens: int | None
    temperature: float | None
    top_p: float | None
    reasoning: ReasoningConfig | None
    text: TextConfig | None
    previous_response_id: str | None
    conversation: str | Json | None
    prompt: Json | None


class OutputPart(TypedDict, total=False):
    text: str | None
    refusal: str | None
    annotations: list[UrlCitation] | None


class OutputMessage(Bookkeeping, total=False):
    type: Required[Literal["message"]]
    content: list[OutputPart] | None


class SearchAction(TypedDict, total=False):
    query: str | None
    queries: list[str] | None
    url: str | None
    sources: list[UrlCitation] | None


class WebSearchCall(Bookkeeping, total=False):
    type: Required[Literal["web_search_call"]]
    action: SearchAction | None


OutputItem = OutputMessage | ToolCall | Reasoning | WebSearchCall | Other


class Usage(TypedDict, total=False):
    input_tokens: int | None
    output_tokens: int | None
    input_tokens_details: TokenDetails | None
    output_tokens_details: TokenDetails | None


class IncompleteDetails(TypedDict, total=False):
    reason: str | None


class Reply(TypedDict, total=False):
    model: str | None
    status: str | None
    output: list[Annotated[OutputItem, ByType()]] | None
    incomplete_details: IncompleteDetails | None
    usage: Usage | None
    error: Any


class Event(TypedDict, total=False):
    type: Required[str]
    response: Reply
    item: Annotated[OutputItem, ByType()]
    output_index: int | None
    item_id: str | None
    arguments: str
