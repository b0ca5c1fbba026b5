"""OpenAI Responses, as the rest of Crosswire sees it."""

import re
from collections.abc import Mapping, Sequence
from typing import Required, TypedDict

from crosswire.protocol import Json
from crosswire.protocol.openai_responses import Request
from crosswire.translation.blocks import Blocks
from crosswire.translation.context import Target
from crosswire.translation.conversation import Conversation, Turn
from crosswire.translation.editable import objects
from crosswire.translation.editor import RequestEditor
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import NO_CREDIT, Failure
from crosswire.translation.losses import Losses
from crosswire.translation.relay import Relay
from crosswire.translation.reply_reader import ReplyReader
from crosswire.translation.rules import openai_shared
from crosswire.translation.wire import Endpoint, MediaKind, ModelInfo, WireProtocol

from . import compaction, reply_reader, reply_relay, reply_writer, request_reader, request_relay, request_writer
from .editor import ResponsesEditor
from .socket_turns import SOCKET_MODE
from .stored import STORED_HISTORY

# Codex's newest models put their tools in the input, and say so in this header.
_INPUT_TOOLS = b"x-openai-internal-codex-responses-lite"
_USUAL_WAIT_SECONDS = 5


class _Outline(TypedDict, total=False):
    model: Required[str]
    input: str | list[Json] | None
    tools: list[Json] | None
    stream: bool | None


class OpenAIResponses(WireProtocol[Request]):
    name = "openai_responses"
    vendor = "openai"
    vendor_url = "https://api.openai.com/v1"
    reply_field = "output"
    endpoints = (
        Endpoint("POST", "/responses", "generate"),
        Endpoint("POST", "/responses/input_tokens", "count"),
        Endpoint("POST", "/responses/compact", "compact"),
        Endpoint("POST", "/alpha/search", "search"),
        Endpoint("GET", "/responses/{id}/input_items", "input_items"),
        Endpoint("GET", "/responses/{id}", "stored"),
        Endpoint("DELETE", "/responses/{id}", "stored"),
        Endpoint("GET", "/models", "models"),
        Endpoint("GET", "/models/{model}", "models"),
    )
    stored_history = STORED_HISTORY
    socket_mode = SOCKET_MODE

    accepted_call_id = re.compile(r".{1,64}")
    can_block_domains = False
    takes_any_file = True

    request_model = Request
    outline_model = _Outline
    history_field = "input"
    system_field = "instructions"
    conversation_fields = frozenset(("instructions", "input", "tools", "tool_choice", "parallel_tool_calls", "include"))
    server_history_fields = frozenset(("previous_response_id", "conversation"))
    vendor_only_fields = ("client_metadata", "context_management")
    count_fields = server_history_fields | {
        "model",
        "instructions",
        "input",
        "tools",
        "tool_choice",
        "reasoning",
        "text",
    }
    tool_prompt_tokens = 250

    def relays_header(self, name: bytes, target: Target) -> bool:
        return name == _INPUT_TOOLS and target.full_dialect and target.tool_search

    def is_from_assistant(self, item: Json) -> bool:
        kind = str(item.get("type"))
        return super().is_from_assistant(item) or kind == "reasoning" or kind.endswith("_call")

    def declares_tools(self, item: Json) -> bool:
        return "tools" in item

    def call_ids(self, payload: Json) -> list[str]:
        return [str(item["call_id"]) for item in self.history(payload) if "call_id" in item]

    def held_ids(self, payload: Json) -> dict[str, str]:
        """A container keeps the files of earlier turns."""
        held = {}
        for tool in objects(payload.get("tools")):
            match tool:
                case {"container": str(container_id)} | {"environment": {"container_id": str(container_id)}}:
                    held[container_id] = "tools"
        return held

    def output_format(self, payload: Json) -> object:
        text = payload.get("text")
        if isinstance(text, dict):
            return text.get("format")
        return None

    def media_kind(self, part: Json) -> MediaKind | None:
        kind = part.get("type")
        if kind == "input_image":
            return "image"
        if kind == "input_file":
            return "document"
        if kind == "input_audio":
            return "other"
        return None

    def parts_within(self, holder: Json) -> object:
        return holder.get("content") or holder.get("output")

    def reply_needs_a_relay(self, payload: Json) -> bool:
        return payload.get("object") == "response.compaction"

    def read_request(self, request: Request, exchange: ExchangeState) -> Conversation:
        return request_reader.read(request, exchange)

    def write_request(self, conversation: Conversation, exchange: ExchangeState) -> Request:
        return request_writer.write(conversation, exchange)

    def write_turns(self, turns: list[Turn], exchange: ExchangeState) -> Sequence[Mapping[str, object]]:
        return request_writer.write_turns(turns, exchange)

    def editor(self, body: Json, losses: Losses) -> RequestEditor:
        return ResponsesEditor(body, losses)

    def needs_lowering(self, payload: Json, exchange: ExchangeState) -> bool:
        return request_relay.needs_lowering(payload, exchange)

    def relay_request(self, payload: Json, exchange: ExchangeState) -> Json:
        return request_relay.prepare(payload, exchange)

    def reply_reader(self, blocks: Blocks) -> ReplyReader:
        return reply_reader.Reader(blocks)

    def stream_writer(self, reply: Reply, progress: Progress) -> StreamWriter:
        return reply_writer.Writer(reply, progress)

    def relay(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> Relay:
        return reply_relay.ResponsesRelay(reply, progress, exchange)

    def write_reply(self, reply: Reply) -> Mapping[str, object]:
        return reply_writer.write(reply)

    def write_error(self, failure: Failure) -> Json:
        return openai_shared.openai_error(failure)

    def write_model(self, model: ModelInfo) -> Json:
        return openai_shared.write_model(model)

    def write_model_list(self, models: Sequence[ModelInfo]) -> Json:
        return openai_shared.write_model_list(models)

    def retry_after(self, failure: Failure) -> float | None:
        """Codex gives up on a rate limit that names no wait."""
        if failure.retry_after is None and failure.status == 429 and failure.code != NO_CREDIT:
            return _USUAL_WAIT_SECONDS
        return failure.retry_after

    def as_not_stored(self, payload: Json) -> Json:
        if isinstance(payload.get("response"), dict):
            return payload | {"response": self.as_not_stored(payload["response"])}
        return payload | {"store": False}

    def write_count(self, count: int) -> Json:
        return {"input_tokens": count, "object": "response.input_tokens"}

    def compaction_request(self, payload: Json) -> Json:
        return compaction.with_trigger(payload)

    def compaction_reply(self, reply: Json, payload: Json) -> Json:
        return compaction.as_resource(reply, payload)


OPENAI_RESPONSES = OpenAIResponses()
