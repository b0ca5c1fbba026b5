"""The Messages replies and events that Crosswire writes. Unlike the models that it reads with, these are exact."""

from typing import Literal, NotRequired, TypedDict

from crosswire.protocol import Json

type StopReason = Literal["end_turn", "stop_sequence", "tool_use", "max_tokens", "refusal"]


class Citation(TypedDict):
    type: Literal["web_search_result_location"]
    url: str
    title: str
    cited_text: str
    encrypted_index: str


class Text(TypedDict):
    type: Literal["text"]
    text: str
    citations: NotRequired[list[Citation]]


class Thinking(TypedDict):
    type: Literal["thinking"]
    thinking: str
    signature: str


class RedactedThinking(TypedDict):
    type: Literal["redacted_thinking"]
    data: str


class ToolUse(TypedDict):
    type: Literal["tool_use", "server_tool_use"]
    id: str
    name: str
    input: Json


class Page(TypedDict):
    type: Literal["web_search_result"]
    url: str
    title: str
    encrypted_content: str


class SearchError(TypedDict):
    type: Literal["web_search_tool_result_error"]
    error_code: Literal["unavailable"]


class SearchResult(TypedDict):
    type: Literal["web_search_tool_result"]
    tool_use_id: str
    content: list[Page] | SearchError


type Block = Text | Thinking | RedactedThinking | ToolUse | SearchResult


class OutputDetails(TypedDict):
    thinking_tokens: int


class ServerToolUsage(TypedDict):
    web_search_requests: int
    web_fetch_requests: int


class Usage(TypedDict):
    input_tokens: int
    cache_creation_input_tokens: int
    cache_read_input_tokens: int
    output_tokens: int
    output_tokens_details: NotRequired[OutputDetails]
    server_tool_use: NotRequired[ServerToolUsage]


class Ending(TypedDict):
    stop_reason: StopReason | None
    stop_sequence: str | None


class Message(Ending):
    id: str
    type: Literal["message"]
    role: Literal["assistant"]
    model: str
    content: list[Block]
    usage: Usage


class InputDelta(TypedDict):
    type: Literal["input_json_delta"]
    partial_json: str


class SignatureDelta(TypedDict):
    type: Literal["signature_delta"]
    signature: str


class CitationDelta(TypedDict):
    type: Literal["citations_delta"]
    citation: Citation


type Delta = InputDelta | SignatureDelta | CitationDelta


class MessageStart(TypedDict):
    type: Literal["message_start"]
    message: Message


class BlockStart(TypedDict):
    type: Literal["content_block_start"]
    index: int
    content_block: Block


class BlockDelta(TypedDict):
    type: Literal["content_block_delta"]
    index: int
    delta: Delta


class BlockStop(TypedDict):
    type: Literal["content_block_stop"]
    index: int


class MessageDelta(TypedDict):
    type: Literal["message_delta"]
    delta: Ending
    usage: Usage


class BareEvent(TypedDict):
    type: Literal["message_stop", "ping"]


type Event = MessageStart | BlockStart | BlockDelta | BlockStop | MessageDelta | BareEvent
