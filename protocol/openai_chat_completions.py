"""OpenAI Chat Completions. A request model holds the fields that translation understands; any other is a listed loss.

The reply models also hold what compatible providers send in place of the official fields.
"""

from typing import Annotated, Any, Literal, Required, TypedDict

from pydantic import Field

from crosswire.protocol import Json
from crosswire.protocol.openai_shared import Hints, JsonSchema, TokenDetails, UrlCitation
from crosswire.protocol.validation import ByType, Other


class Cacheable(TypedDict, total=False):
    cache_control: Json | None  # Not official, but clients send it when they expect a Claude model.


class Text(Cacheable):
    type: Literal["text"]
    text: str


class Refusal(TypedDict):
    type: Literal["refusal"]
    refusal: str


class ImageUrl(TypedDict, total=False):
    url: Required[str]
    detail: str | None


class Image(Cacheable):
    type: Literal["image_url"]
    image_url: ImageUrl | str


class FileData(TypedDict, total=False):
    file_data: str | None
    filename: str | None


class File(Cacheable):
    type: Literal["file"]
    file: FileData


class DocumentUrl(TypedDict):
    type: Literal["document_url"]
    document_url: str


class Thinking(TypedDict):
    type: Literal["thinking"]
    thinking: str | list[Annotated[Text | Other, ByType()]]


Part = Text | Refusal | Image | File | DocumentUrl | Thinking | Other


class Invocation(TypedDict, total=False):
    name: str | None
    arguments: str | Json | None
    input: str | None


class ToolCall(TypedDict, total=False):
    id: str | None
    index: int | None
    type: str | None
    function: Invocation | None
    custom: Invocation | None
    extra_content: Json | None


class Said(TypedDict, total=False):
    """What a message and a streamed delta have in common."""

    content: str | list[Annotated[Part, ByType()]] | None
    refusal: str | None
    tool_calls: list[ToolCall] | None
    function_call: Invocation | None
    audio: Json | None
    reasoning_content: str | None
    reasoning: str | None
    reasoning_details: list[Json] | None
    extra_content: Json | None


class Message(Said, total=False):
    role: Required[Literal["system", "developer", "user", "assistant", "tool", "function"]]
    tool_call_id: str | None
    name: str | None


class Function(TypedDict, total=False):
    name: Required[str]
    description: str | None
    parameters: Json | None
    strict: bool | None


class FunctionTool(Cacheable, total=False):
    type: Annotated[Literal["function", None], Field(default="function")]
    function: Required[Function]


class Grammar(TypedDict):
    syntax: str
    definition: str


class CustomFormat(TypedDict, total=False):
    type: str
    grammar: Grammar


class Custom(TypedDict, total=False):
    name: Required[str]
    description: str | None
    format: CustomFormat | None


class CustomTool(TypedDict):
    type: Literal["custom"]
    custom: Custom


class Name(TypedDict):
    name: str


class NamedChoice(TypedDict, total=False):
    type: Required[Literal["function", "custom"]]
    function: Name
    custom: Name


class AllowedTools(TypedDict):
    mode: Literal["auto", "required"]
    tools: list[NamedChoice]


class AllowedChoice(TypedDict):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class ResponseFormat(TypedDict, total=False):
    type: Required[Literal["text", "json_object", "json_schema"]]
    json_schema: JsonSchema


class StreamOptions(TypedDict, total=False):
    include_usage: bool | None


class UserLocation(TypedDict):
    type: str
    approximate: Json


class WebSearchOptions(TypedDict, total=False):
    user_location: UserLocation | None


class Request(Hints, total=False):
    model: Required[str]
    messages: Required[list[Message]]
    tools: list[Annotated[FunctionTool | CustomTool | Other, ByType("function")]] | None
    tool_choice: Literal["auto", "none", "required", "any"] | NamedChoice | AllowedChoice | None
    parallel_tool_calls: bool | None
    web_search_options: WebSearchOptions | None
    stream: bool | None
    stream_options: StreamOptions | None
    max_tokens: int | None
    max_completion_tokens: int | None
    stop: str | list[str] | None
    temperature: float | None
    top_p: float | None
    reasoning_effort: str | None
    # Other vendors' reasoning controls, which apps send in many shapes.
    reasoning: Any
    thinking: Any
    enable_thinking: Any
    response_format: ResponseFormat | None
    verbosity: str | None
    n: int | None
    modalities: list[str] | None
    functions: list[Json] | None


class Usage(TypedDict, total=False):
    prompt_tokens: int | None
    completion_tokens: int | None
    total_tokens: int | None
    prompt_tokens_details: TokenDetails | None
    completion_tokens_details: TokenDetails | None
    prompt_cache_hit_tokens: int | None
    num_cached_tokens: int | None
    cached_tokens: int | None
    cache_read_input_tokens: int | None
    cache_creation_input_tokens: int | None


class Metered(TypedDict, total=False):
    usage: Usage | None


class Annotation(TypedDict, total=False):
    url_citation: UrlCitation | None


class Delta(Said, total=False):
    annotations: list[Annotation] | None
    images: list[Any] | None
    # Rarer names for the text of reasoning. Some servers use them for other things.
    reasoning_text: Any
    thinking: Any
    thinking_content: Any
    thought: Any


class Choice(Metered, total=False):
    index: int | None
    message: Delta | None
    delta: Delta | None
    finish_reason: str | None
    native_finish_reason: str | None
    stop_reason: str | int | None
    error: Any


class Reply(Metered, total=False):
    """A whole reply, or one chunk of a stream."""

    model: str | None
    choices: list[Choice] | None
    x_groq: Metered | None
    citations: list[Any] | None
