"""Anthropic Messages, as the rest of Crosswire sees it."""

import re
from collections.abc import Mapping, Sequence
from typing import Required, TypedDict

from crosswire.protocol import Json
from crosswire.protocol.anthropic_messages import Request
from crosswire.translation.blocks import Blocks
from crosswire.translation.codecs.anthropic_messages.model_list import MessagesModelList
from crosswire.translation.conversation import Conversation, Turn
from crosswire.translation.editable import objects
from crosswire.translation.editor import RequestEditor
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.losses import Losses
from crosswire.translation.relay import Relay
from crosswire.translation.reply_reader import ReplyReader
from crosswire.translation.wire import Endpoint, MediaKind, ModelInfo, WireProtocol

from . import reply_reader, reply_relay, reply_writer, request_reader, request_relay, request_writer
from .editor import MessagesEditor

_VERSION = b"2023-06-01"


class _Outline(TypedDict, total=False):
    model: Required[str]
    messages: Required[list[Json]]
    tools: list[Json] | None
    stream: bool | None


class AnthropicMessages(WireProtocol[Request]):
    name = "anthropic_messages"
    vendor = "anthropic"
    vendor_url = "https://api.anthropic.com/v1"
    base_path_endings = ("/anthropic", "/anthropic/v1")
    reply_field = "content"
    model_list = MessagesModelList()
    endpoints = (
        Endpoint("POST", "/messages", "generate"),
        Endpoint("POST", "/messages/count_tokens", "count"),
        Endpoint("GET", "/models", "models"),
        Endpoint("GET", "/models/{model}", "models"),
    )

    max_tool_name_length = 128
    needs_plain_argument_names = True
    accepted_call_id = re.compile(r"[A-Za-z0-9_-]+")
    allows_repeated_call_ids = False
    has_system_role = False
    has_allowed_tools = False
    search_tool_name = request_writer.SEARCH_TOOL
    strict_allows_optional = True
    has_image_detail = False
    arguments_are_text = False

    request_model = Request
    outline_model = _Outline
    history_field = "messages"
    system_field = "system"
    conversation_fields = frozenset(("system", "messages", "tools", "tool_choice"))
    vendor_only_fields = ("context_management", "diagnostics", "safeguards")
    count_fields = conversation_fields | {"model", "thinking", "output_config", "context_management"}

    def claims(self, headers: Mapping[bytes, bytes]) -> bool:
        return b"anthropic-version" in headers

    def base_path(self, path: str) -> str:
        """Its SDKs add the version themselves, so users give a base URL with it or without."""
        return path.removesuffix("/v1") + "/v1"

    def provider_headers(self, relayed: dict[bytes, bytes], configured: dict[bytes, bytes]) -> dict[bytes, bytes]:
        headers = {b"anthropic-version": _VERSION} | relayed | configured
        lists = (relayed.get(b"anthropic-beta", b""), configured.get(b"anthropic-beta", b""))
        # A client that logged in to a subscription says so in a beta, but its token stays behind.
        betas = [beta for beta in b",".join(lists).split(b",") if beta and not beta.strip().startswith(b"oauth-")]
        headers.pop(b"anthropic-beta", None)
        if betas:
            headers[b"anthropic-beta"] = b",".join(betas)
        return headers

    def declares_tools(self, item: Json) -> bool:
        return any(block.get("type") == "tool_addition" for block in objects(item.get("content")))

    def call_ids(self, payload: Json) -> list[str]:
        blocks = request_relay.blocks_in(self.history(payload))
        return [block["id"] for block in blocks if isinstance(block.get("id"), str)]

    def output_format(self, payload: Json) -> object:
        config = payload.get("output_config")
        if isinstance(config, dict) and config.get("format"):
            return config["format"]
        return payload.get("output_format")

    def held_ids(self, payload: Json) -> dict[str, str]:
        held = {}
        match payload.get("container"):
            case str(container_id) | {"id": str(container_id)}:
                held[container_id] = "container"
        match payload.get("thread"):
            case {"previous_message_id": str(message_id)}:
                held[message_id] = "thread"
        return held

    def makes_held_reply(self, payload: Json) -> bool:
        return payload.get("thread") is not None

    def media_kind(self, part: Json) -> MediaKind | None:
        kind = part.get("type")
        if kind == "image":
            return "image"
        if kind != "document":
            return None
        source = part.get("source")
        if isinstance(source, dict) and source.get("type") in ("text", "content"):
            return "text_document"
        return "document"

    def read_request(self, request: Request, exchange: ExchangeState) -> Conversation:
        return request_reader.read(request, exchange)

    def write_request(self, conversation: Conversation, exchange: ExchangeState) -> Request:
        return request_writer.write(conversation, exchange)

    def write_turns(self, turns: list[Turn], exchange: ExchangeState) -> Sequence[Mapping[str, object]]:
        return request_writer.write_turns(turns, exchange)

    def editor(self, body: Json, losses: Losses) -> RequestEditor:
        return MessagesEditor(body, losses)

    def needs_lowering(self, payload: Json, exchange: ExchangeState) -> bool:
        return request_relay.needs_lowering(payload, exchange)

    def relay_request(self, payload: Json, exchange: ExchangeState) -> Json:
        return request_relay.prepare(payload, exchange)

    def reply_reader(self, blocks: Blocks) -> ReplyReader:
        return reply_reader.Reader(blocks)

    def stream_writer(self, reply: Reply, progress: Progress) -> StreamWriter:
        return reply_writer.Writer(reply, progress)

    def relay(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> Relay:
        return reply_relay.MessagesRelay(reply, progress, exchange)

    def write_reply(self, reply: Reply) -> Mapping[str, object]:
        return reply_writer.write(reply)

    def write_error(self, failure: Failure) -> Json:
        return reply_writer.write_error(failure)

    def write_model(self, model: ModelInfo) -> Json:
        return {
            "id": model.name,
            "type": "model",
            "display_name": model.name,
            "created_at": "1970-01-01T00:00:00Z",
            "lifecycle": "active",
            "max_input_tokens": model.context_window,
            "max_tokens": model.max_output_tokens,
        }

    def write_model_list(self, models: Sequence[ModelInfo]) -> Json:
        page: Json = {"data": [self.write_model(model) for model in models], "has_more": False}
        if not models:
            return page | {"first_id": None, "last_id": None}
        return page | {"first_id": models[0].name, "last_id": models[-1].name}


ANTHROPIC_MESSAGES = AnthropicMessages()
