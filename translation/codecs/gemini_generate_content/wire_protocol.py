"""Gemini's generateContent, as the rest of Crosswire sees it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Required, TypedDict
from urllib.parse import parse_qs, quote, unquote

from crosswire.protocol import Json, sse
from crosswire.protocol.gemini_generate_content import Request
from crosswire.translation import envelope
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Conversation, Turn
from crosswire.translation.editable import objects
from crosswire.translation.editor import RequestEditor
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.losses import Losses
from crosswire.translation.relay import Relay
from crosswire.translation.reply_reader import ReplyReader
from crosswire.translation.wire import Action, Endpoint, MediaKind, ModelInfo, WireProtocol

from . import (
    files,
    framing,
    reply_reader,
    reply_relay,
    reply_writer,
    request_reader,
    request_relay,
    request_writer,
    signatures,
    spelling,
)
from .editor import GeminiEditor
from .model_list import GeminiModelList

_STREAM = Endpoint("POST", "/models/{model}:streamGenerateContent", "generate")
_OWN_PATH = re.compile(r"/v1(beta|alpha)/models\b|/publishers/google/")
_VERTEX = "/publishers/"


class _Outline(TypedDict, total=False):
    model: Required[str]
    contents: Required[list[Json]]
    tools: list[Json]
    stream: bool


class GeminiGenerateContent(WireProtocol[Request]):
    name = "gemini_generate_content"
    vendor = "gemini"
    vendor_url = "https://generativelanguage.googleapis.com/v1beta"
    reply_field = "candidates"
    has_array_streams = True
    model_list = GeminiModelList()
    endpoints = (
        Endpoint("POST", "/models/{model}:generateContent", "generate"),
        _STREAM,
        Endpoint("POST", "/models/{model}:countTokens", "count"),
        Endpoint("GET", "/models", "models"),
        Endpoint("GET", "/models/{model}", "models"),
    )

    tool_name_start = re.compile(r"[A-Za-z_]")
    accepted_call_id = re.compile(r".+")
    has_system_role = False
    can_block_domains = False
    strict_allows_optional = True
    has_image_detail = False
    arguments_are_text = False

    request_model = Request
    outline_model = _Outline
    history_field = "contents"
    system_field = "systemInstruction"
    conversation_fields = frozenset(("systemInstruction", "contents", "tools", "toolConfig"))
    entry_fields = frozenset(("contents", "parts", "tools", "systemInstruction", "functionResponse")).union(
        ("functionDeclarations", "system_instruction", "function_response", "function_declarations")
    )
    server_history_fields = frozenset(("cachedContent",))
    count_fields = frozenset(("systemInstruction", "contents", "tools"))
    count_reply_field = "totalTokens"
    opaque_fields = ("thoughtSignature",)

    def claims(self, headers: Mapping[bytes, bytes]) -> bool:
        return b"x-goog-api-key" in headers or b"x-goog-api-client" in headers

    def claims_address(self, path: str, query: str) -> bool:
        return bool(_OWN_PATH.search(path)) or "key" in parse_qs(query)

    def is_reply(self, payload: Json) -> bool:
        return super().is_reply(payload) or "promptFeedback" in payload  # A blocked prompt has no candidates.

    def read_payload(self, body: Json, endpoint: Endpoint, model_in_path: str, query: str) -> Json:
        wrapped = body.get("generateContentRequest") or body.get("generate_content_request")
        if endpoint.action == "count" and isinstance(wrapped, dict):
            body = wrapped
        payload = body | {"model": unquote(model_in_path), "stream": endpoint == _STREAM}
        parameters = parse_qs(query)
        if endpoint == _STREAM and parameters.get("alt", parameters.get("$alt")) != ["sse"]:
            payload["alt"] = "json"
        return payload

    def stream_content_type(self, payload: Json) -> bytes:
        if framing.wants_array(payload):
            return b"application/json"
        return super().stream_content_type(payload)

    def provider_path(self, action: Action, *, model: str, stream: bool) -> str:
        path = super().provider_path(action, model=model, stream=stream)
        if action == "generate" and stream:
            path = f"{_STREAM.path}?alt=sse"
        # A client chooses the name, so it must not be able to reach another path.
        return path.replace("{model}", quote(model.removeprefix("models/"), safe=":@"))

    def normalised(self, payload: Json) -> Json:
        return spelling.official(payload)

    def is_from_assistant(self, item: Json) -> bool:
        return item.get("role") == "model"

    def is_first_turn(self, payload: Json) -> bool:
        return all(content.get("role") != "model" for content in self.history(payload))

    def opening_words(self, payload: Json) -> list[Any]:
        return [part.get("text") for part in request_relay.parts_in(self.history(payload)[:1])]

    def call_ids(self, payload: Json) -> list[str]:
        calls = objects([part.get("functionCall") for part in request_relay.parts_in(self.history(payload))])
        return [call["id"] for call in calls if isinstance(call.get("id"), str)]

    def output_format(self, payload: Json) -> object:
        config = spelling.generation_config(payload)
        return config.get("responseJsonSchema") or config.get("responseSchema")

    def media_kind(self, part: Json) -> MediaKind | None:
        return files.kind_of(part)

    def parts_within(self, holder: Json) -> object:
        response = holder.get("functionResponse")
        if isinstance(response, dict):
            return response.get("parts")
        return holder.get("parts")

    def read_request(self, request: Request, exchange: ExchangeState) -> Conversation:
        return request_reader.read(request, exchange)

    def write_request(self, conversation: Conversation, exchange: ExchangeState) -> Request:
        return request_writer.write(conversation, exchange)

    def write_turns(self, turns: list[Turn], exchange: ExchangeState) -> Sequence[Mapping[str, object]]:
        return request_writer.write_turns(turns)

    def editor(self, body: Json, losses: Losses) -> RequestEditor:
        return GeminiEditor(body, losses)

    def open_envelope(self, blob: str, issuer: str) -> Json | None:
        chat_state = envelope.unseal(blob, "openai_chat_completions", issuer)
        if chat_state is not None:
            return signatures.from_chat_state(chat_state)
        return super().open_envelope(blob, issuer)

    def needs_lowering(self, payload: Json, exchange: ExchangeState) -> bool:
        return False

    def relay_request(self, payload: Json, exchange: ExchangeState) -> Json:
        return request_relay.prepare(payload, exchange)

    def fields_that_need_a_relay(self, payload: Json) -> list[str]:
        config = spelling.generation_config(payload)
        usual_values = {"candidateCount": 1, "responseModalities": ["TEXT"], "responseLogprobs": False}
        return [f"generationConfig.{name}" for name, usual in usual_values.items() if config.get(name, usual) != usual]

    def reply_needs_a_relay(self, payload: Json) -> bool:
        has_files = any(files.kind_of(part) for part in reply_relay.parts_of(payload))
        return has_files or len(objects(payload.get("candidates"))) > 1

    def assumed_request(self) -> Json:
        return {"generationConfig": {"thinkingConfig": {"includeThoughts": True}}}

    def reply_reader(self, blocks: Blocks) -> ReplyReader:
        return reply_reader.Reader(blocks)

    def stream_writer(self, reply: Reply, progress: Progress) -> StreamWriter:
        return reply_writer.Writer(reply, progress)

    def relay(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> Relay:
        return reply_relay.GeminiRelay(reply, progress, exchange)

    def write_reply(self, reply: Reply) -> Mapping[str, object]:
        return reply_writer.write(reply)

    def write_error(self, failure: Failure) -> Json:
        return reply_writer.write_error(failure)

    def frame(self, events: Iterable[sse.Event]) -> bytes:
        return framing.frame(events)

    def count_request(self, fields: Json, *, model: str, base_url: str) -> Json:
        """The Gemini API counts a system instruction and tools only within a whole request. Vertex takes no such."""
        if _VERTEX in base_url:
            return fields
        return {"generateContentRequest": fields | {"model": f"models/{model.removeprefix('models/')}"}}

    def write_model(self, model: ModelInfo) -> Json:
        described: Json = {
            "name": f"models/{model.name}",
            "displayName": model.name,
            "supportedGenerationMethods": ["generateContent", "countTokens"],
        }
        if model.context_window:
            described["inputTokenLimit"] = model.context_window
        if model.max_output_tokens:
            described["outputTokenLimit"] = model.max_output_tokens
        return described

    def write_model_list(self, models: Sequence[ModelInfo]) -> Json:
        return {"models": [self.write_model(model) for model in models]}


GEMINI_GENERATE_CONTENT = GeminiGenerateContent()
