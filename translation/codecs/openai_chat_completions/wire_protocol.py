"""OpenAI Chat Completions, as the rest of Crosswire sees it."""

import re
from collections.abc import Mapping, Sequence
from typing import Required, TypedDict

from crosswire.protocol import Json
from crosswire.protocol.openai_chat_completions import Request
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Conversation, Turn
from crosswire.translation.editor import RequestEditor
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.losses import Losses
from crosswire.translation.relay import Relay
from crosswire.translation.reply_reader import ReplyReader
from crosswire.translation.rules import openai_shared
from crosswire.translation.wire import Endpoint, MediaKind, ModelInfo, WireProtocol

from . import reply_reader, reply_relay, reply_writer, request_reader, request_relay, request_writer
from .editor import ChatEditor


class _Outline(TypedDict, total=False):
    model: Required[str]
    messages: Required[list[Json]]
    tools: list[Json] | None
    stream: bool | None


class OpenAIChatCompletions(WireProtocol[Request]):
    name = "openai_chat_completions"
    vendor = "openai"
    vendor_url = "https://api.openai.com/v1"
    base_path_endings = ("/v1beta/openai", "/v1alpha/openai", "/v1/openai")  # Google's.
    reply_field = "choices"
    endpoints = (
        Endpoint("POST", "/chat/completions", "generate"),
        Endpoint("GET", "/models", "models"),
        Endpoint("GET", "/models/{model}", "models"),
    )

    accepted_call_id = re.compile(r".{1,40}")
    max_client_call_id_length = 40
    has_web_search = False
    carries_reasoning_state = False
    reasoning_state_holds_text = False

    request_model = Request
    outline_model = _Outline
    history_field = "messages"
    conversation_fields = frozenset(("messages", "tools", "tool_choice", "parallel_tool_calls"))
    lowering_is_light = True

    def call_ids(self, payload: Json) -> list[str]:
        return request_relay.call_ids(payload)

    def output_format(self, payload: Json) -> object:
        return payload.get("response_format")

    def media_kind(self, part: Json) -> MediaKind | None:
        kind = part.get("type")
        if kind == "image_url":
            return "image"
        if kind in ("file", "document_url"):
            return "document"
        if kind in ("input_audio", "video_url"):
            return "other"
        return None

    def with_stream(self, request: Json) -> Json:
        return self.with_usage(request | {"stream": True})

    def with_usage(self, request: Json) -> Json:
        if not request.get("stream"):
            return request
        options = request.get("stream_options")
        if not isinstance(options, dict):
            return request | {"stream_options": {"include_usage": True}}
        return request | {"stream_options": options | {"include_usage": True}}

    def assumed_request(self) -> Json:
        return {"stream_options": {"include_usage": True}}

    def fields_that_need_a_relay(self, payload: Json) -> list[str]:
        fields = [name for name in ("logprobs", "audio", "functions") if payload.get(name)]
        if payload.get("n") not in (None, 1):
            fields.append("n")
        return fields

    def read_request(self, request: Request, exchange: ExchangeState) -> Conversation:
        return request_reader.read(request, exchange)

    def write_request(self, conversation: Conversation, exchange: ExchangeState) -> Request:
        return request_writer.write(conversation, exchange)

    def write_turns(self, turns: list[Turn], exchange: ExchangeState) -> Sequence[Mapping[str, object]]:
        return request_writer.write_turns(turns, exchange)

    def editor(self, body: Json, losses: Losses) -> RequestEditor:
        return ChatEditor(body, losses)

    def needs_lowering(self, payload: Json, exchange: ExchangeState) -> bool:
        return request_relay.needs_lowering(payload, exchange)

    def relay_request(self, payload: Json, exchange: ExchangeState) -> Json:
        return request_relay.prepare(payload, exchange)

    def reply_reader(self, blocks: Blocks) -> ReplyReader:
        return reply_reader.Reader(blocks)

    def stream_writer(self, reply: Reply, progress: Progress) -> StreamWriter:
        return reply_writer.Writer(reply, progress)

    def relay(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> Relay:
        return reply_relay.ChatRelay(reply, progress, exchange)

    def write_reply(self, reply: Reply) -> Mapping[str, object]:
        return reply_writer.write(reply)

    def write_error(self, failure: Failure) -> Json:
        return openai_shared.openai_error(failure)

    def write_model(self, model: ModelInfo) -> Json:
        return openai_shared.write_model(model)

    def write_model_list(self, models: Sequence[ModelInfo]) -> Json:
        return openai_shared.write_model_list(models)


OPENAI_CHAT_COMPLETIONS = OpenAIChatCompletions()
