"""The responses and events that Crosswire writes. Unlike the models that it reads with, these are exact.

They have every field that OpenAI's SDK or the Open Responses specification requires.
"""

from typing import Literal, NotRequired, TypedDict

from crosswire.protocol import Json
from crosswire.protocol.openai_shared import InputCounts, OutputCounts

type ItemStatus = Literal["in_progress", "completed", "incomplete"]


class UrlCitation(TypedDict):
    type: Literal["url_citation"]
    url: str
    title: str
    start_index: int
    end_index: int


class OutputText(TypedDict):
    type: Literal["output_text"]
    text: str
    annotations: list[UrlCitation]
    logprobs: list[Json]


class Refusal(TypedDict):
    type: Literal["refusal"]
    refusal: str


class SummaryText(TypedDict):
    type: Literal["summary_text"]
    text: str


class Message(TypedDict):
    id: str
    status: ItemStatus
    type: Literal["message"]
    role: Literal["assistant"]
    content: list[OutputText | Refusal]
    phase: NotRequired[Literal["commentary", "final_answer"]]


class Reasoning(TypedDict):
    id: str
    type: Literal["reasoning"]
    summary: list[SummaryText]
    encrypted_content: NotRequired[str]


class Compaction(TypedDict):
    id: str
    type: Literal["compaction"]
    encrypted_content: str


class Source(TypedDict):
    type: Literal["url"]
    url: str


class SearchAction(TypedDict):
    type: Literal["search"]
    query: str
    sources: list[Source]


class WebSearchCall(TypedDict):
    id: str
    status: Literal["in_progress", "completed", "failed"]
    type: Literal["web_search_call"]
    action: SearchAction


class _Call(TypedDict):
    id: str
    status: ItemStatus
    call_id: str
    namespace: NotRequired[str]


class FunctionCall(_Call):
    type: Literal["function_call"]
    name: str
    arguments: str


class CustomToolCall(_Call):
    type: Literal["custom_tool_call"]
    name: str
    input: str


class ToolSearchCall(_Call):
    type: Literal["tool_search_call"]
    execution: Literal["client"]
    arguments: Json | Literal[""]


type Call = FunctionCall | CustomToolCall | ToolSearchCall
type Item = Message | Reasoning | Compaction | WebSearchCall | Call


class Usage(TypedDict):
    input_tokens: int
    input_tokens_details: InputCounts
    output_tokens: int
    output_tokens_details: OutputCounts
    total_tokens: int


class Error(TypedDict):
    code: str
    message: str


class IncompleteDetails(TypedDict):
    reason: Literal["max_output_tokens", "content_filter"]


class Outcome(TypedDict):
    """A response's own fields."""

    id: str
    object: Literal["response"]
    created_at: int
    completed_at: int | None
    model: str
    status: Literal["in_progress", "completed", "incomplete", "failed"]
    error: Error | None
    incomplete_details: IncompleteDetails | None
    output: list[Item]
    usage: Usage | None


class Echo(TypedDict):
    """What a response repeats of its request."""

    previous_response_id: str | None
    instructions: str | None
    tools: list[Json]
    tool_choice: str | Json
    parallel_tool_calls: bool
    max_output_tokens: int | None
    max_tool_calls: int | None
    temperature: float
    top_p: float
    presence_penalty: float
    frequency_penalty: float
    top_logprobs: int
    reasoning: Json | None
    text: Json
    truncation: str
    store: bool
    background: bool
    service_tier: str
    safety_identifier: str | None
    prompt_cache_key: str | None
    metadata: Json


class Response(Outcome, Echo):
    pass


type ResponseEventType = Literal[
    "response.created", "response.in_progress", "response.completed", "response.incomplete", "response.failed"
]


class Numbered(TypedDict):
    sequence_number: int


class ResponseEvent(Numbered):
    """The `Echo` is added to its response as bytes."""

    type: ResponseEventType
    response: Outcome


class ItemEvent(Numbered):
    type: Literal["response.output_item.added", "response.output_item.done"]
    output_index: int
    item: Item


class InItem(TypedDict):
    """With `InContent` and `InSummary`, the fields that say where an event belongs."""

    item_id: str
    output_index: int


class InContent(InItem):
    content_index: int


class InSummary(InItem):
    summary_index: int


class ContentPartEvent(Numbered, InContent):
    type: Literal["response.content_part.added", "response.content_part.done"]
    part: OutputText | Refusal


class SummaryPartEvent(Numbered, InSummary):
    type: Literal["response.reasoning_summary_part.added", "response.reasoning_summary_part.done"]
    part: SummaryText


class AnnotationAdded(Numbered, InContent):
    type: Literal["response.output_text.annotation.added"]
    annotation_index: int
    annotation: UrlCitation


class TextDone(Numbered, InContent):
    type: Literal["response.output_text.done"]
    logprobs: list[Json]
    text: str


class RefusalDone(Numbered, InContent):
    type: Literal["response.refusal.done"]
    refusal: str


class SummaryDone(Numbered, InSummary):
    type: Literal["response.reasoning_summary_text.done"]
    text: str


class ArgumentsDone(Numbered, InItem):
    type: Literal["response.function_call_arguments.done"]
    arguments: str


class InputDone(Numbered, InItem):
    type: Literal["response.custom_tool_call_input.done"]
    input: str


type PartEvent = ContentPartEvent | SummaryPartEvent | AnnotationAdded
type Event = ItemEvent | PartEvent | TextDone | RefusalDone | SummaryDone | ArgumentsDone | InputDone


class TextDelta(InContent):
    type: Literal["response.output_text.delta"]
    logprobs: list[Json]


class RefusalDelta(InContent):
    type: Literal["response.refusal.delta"]


class SummaryDelta(InSummary):
    type: Literal["response.reasoning_summary_text.delta"]


class CallDelta(InItem):
    type: Literal["response.function_call_arguments.delta", "response.custom_tool_call_input.delta"]


# What the deltas of one item share. Each one's `sequence_number` and `delta` are added as bytes.
type Delta = TextDelta | RefusalDelta | SummaryDelta | CallDelta
