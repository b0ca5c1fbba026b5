"""The Chat replies and chunks that Crosswire writes. Unlike the models that it reads with, these are exact."""

from typing import Literal, NotRequired, TypedDict

from crosswire.protocol.openai_shared import InputCounts, OutputCounts

type FinishReason = Literal["stop", "tool_calls", "length", "content_filter"]


class Function(TypedDict):
    name: NotRequired[str]  # Of a streamed call, only the first piece has it.
    arguments: str


class Custom(TypedDict):
    name: NotRequired[str]
    input: str


class ToolCall(TypedDict, total=False):
    """A whole call has no `index`, and a later piece of a streamed one has no `id` or `type`."""

    index: int
    id: str
    type: Literal["function", "custom"]
    function: Function
    custom: Custom


class UrlCitation(TypedDict):
    url: str
    title: str
    start_index: int
    end_index: int


class Annotation(TypedDict):
    index: NotRequired[int]
    type: Literal["url_citation"]
    url_citation: UrlCitation


class Message(TypedDict):
    role: Literal["assistant"]
    content: str | None
    refusal: str | None
    reasoning_content: NotRequired[str]
    tool_calls: NotRequired[list[ToolCall]]
    annotations: NotRequired[list[Annotation]]


class Usage(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: InputCounts
    completion_tokens_details: OutputCounts


class Choice(TypedDict):
    index: int
    message: Message
    finish_reason: FinishReason
    logprobs: None


class Head(TypedDict):
    id: str
    object: Literal["chat.completion", "chat.completion.chunk"]
    created: int
    model: str


class Completion(Head):
    choices: list[Choice]
    usage: Usage


class Delta(TypedDict, total=False):
    role: Literal["assistant"]
    content: str
    refusal: str
    reasoning_content: str
    tool_calls: list[ToolCall]
    annotations: list[Annotation]


class ChunkChoice(TypedDict):
    index: int
    delta: Delta
    finish_reason: FinishReason | None


class Chunk(Head):
    choices: list[ChunkChoice]


class UsageChunk(Chunk):
    usage: Usage
