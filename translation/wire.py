"""All that the rest of Crosswire may ask about a protocol. Each codec has one subclass, listed in `registry.py`.

A payload has its `model` and `stream` at the top level. A protocol that keeps them in the URL moves them in
`read_payload` and `provider_path`. A payload may be a client's own and unchecked, so no shape is taken for granted.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from crosswire.protocol import Json, Protocol, sse
from crosswire.translation import envelope
from crosswire.translation.blocks import Blocks
from crosswire.translation.context import Target
from crosswire.translation.conversation import Conversation, Turn
from crosswire.translation.editor import RequestEditor
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure
from crosswire.translation.losses import Losses
from crosswire.translation.model_list import ModelListReader
from crosswire.translation.relay import Relay
from crosswire.translation.reply_reader import ReplyReader
from crosswire.translation.rules import caching, tokens
from crosswire.translation.socket_turns import SocketMode
from crosswire.translation.stored import StoredHistory

type Action = Literal["generate", "count", "compact", "search", "stored", "input_items", "models"]
type MediaKind = Literal["image", "document", "text_document", "other"]


class Endpoint(NamedTuple):
    method: str
    path: str  # What follows the base URL. `{id}` stands for one segment, and `{model}` for any number.
    action: Action


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """One entry of a model list."""

    name: str
    provider: str
    context_window: int | None
    max_output_tokens: int | None


class WireProtocol[Request: Mapping[str, object]](ABC):
    name: Protocol

    # Over HTTP.

    endpoints: tuple[Endpoint, ...]
    vendor: str  # The preset of the company whose protocol this is.
    vendor_url: str
    base_path_endings: tuple[str, ...] = ()  # A provider whose base URL ends so speaks this protocol.
    reply_field: str  # A whole reply has it, and no request does.
    has_array_streams = False  # A stream may also be one JSON array of its events.
    socket_mode: SocketMode | None = None  # Where its clients may ask over a WebSocket.
    stored_history: StoredHistory | None = None  # Where its clients may leave their history on the server.

    def claims(self, headers: Mapping[bytes, bytes]) -> bool:
        """Whether a request with these lower-case headers is from one of its clients, where the path cannot tell."""
        return False

    def claims_address(self, path: str, query: str) -> bool:
        """The same, for a client that shows it in its URL alone."""
        return False

    def is_reply(self, payload: Json) -> bool:
        return self.reply_field in payload

    def read_payload(self, body: Json, endpoint: Endpoint, model_in_path: str, query: str) -> Json:
        return body

    def stream_content_type(self, payload: Json) -> bytes:
        return b"text/event-stream; charset=utf-8"

    def base_path(self, path: str) -> str:
        """What comes before an endpoint's path, for a base URL with this path."""
        return path

    def provider_path(self, action: Action, *, model: str, stream: bool) -> str:
        return next(endpoint.path for endpoint in self.endpoints if endpoint.action == action)

    def has_endpoint(self, action: Action) -> bool:
        return any(endpoint.action == action for endpoint in self.endpoints)

    def relays_header(self, name: bytes, target: Target) -> bool:
        """Whether this header of a client's goes on to a provider of the same protocol, beyond the usual ones."""
        return False

    def provider_headers(self, relayed: dict[bytes, bytes], configured: dict[bytes, bytes]) -> dict[bytes, bytes]:
        """Joins the client's headers that go on with those of the routes file, and adds what the protocol demands."""
        return relayed | configured

    # What its requests can say.

    max_tool_name_length = 64
    needs_plain_argument_names = False  # It rejects a tool with an argument such as `$skip`.
    tool_name_start = re.compile(r"[A-Za-z0-9_-]")
    accepted_call_id: re.Pattern[str]
    max_client_call_id_length = 64
    allows_repeated_call_ids = True  # In different turns.
    has_system_role = True  # In mid-conversation.
    has_allowed_tools = True  # It can offer a tool and forbid it.
    has_web_search = True
    can_block_domains = True
    search_tool_name: str | None = None  # Where hosted search is named like a function, no function may be named so.
    strict_allows_optional = False  # A strict schema may have properties that are not required.
    has_image_detail = True
    takes_any_file = False  # Otherwise a text file is sent as text.
    arguments_are_text = True  # Its clients expect that a call's arguments may not parse.
    carries_reasoning_state = True  # Otherwise the caller saves that state; see `rules/saved_reasoning.py`.
    reasoning_state_holds_text = True

    # Where its requests keep things.

    history_field: str
    system_field: str | None = None
    # The fields that `read_request` takes and `write_request` gives. The rest are controls, which a pair maps.
    conversation_fields: frozenset[str]
    # At any depth, the fields that list messages, parts or tools, or lead to such a list.
    entry_fields = frozenset(("messages", "input", "system", "content", "output", "summary", "tool_calls", "tools"))
    server_history_fields: frozenset[str] = frozenset()  # They name history that the provider holds.
    vendor_only_fields: tuple[str, ...] = ()  # Hints that coding agents send, and that only its own vendor knows.
    count_fields: frozenset[str] = frozenset()  # Those that its token counter takes.
    tool_prompt_tokens = 650  # What a provider adds to a request that has tools.
    # Those that hold encrypted reasoning.
    opaque_fields: tuple[str, ...] = ("signature", "encrypted_content", "thought_signature")

    def normalised(self, payload: Json) -> Json:
        """The request in its official spelling, where the protocol takes several. The payload is not changed."""
        return payload

    def history(self, payload: Json) -> list[Json]:
        items = payload.get(self.history_field)
        if not isinstance(items, list):
            return []
        return [item for item in items if isinstance(item, dict)]

    def is_from_assistant(self, item: Json) -> bool:
        """Whether the model wrote this item of a history."""
        return item.get("role") == "assistant"

    def declares_tools(self, item: Json) -> bool:
        """Whether this item of a history adds to the request's tools."""
        return False

    def held_ids(self, payload: Json) -> dict[str, str]:
        """The ids, each with its field, of what the provider holds for one caller, beyond `stored_history`."""
        return {}

    def makes_held_reply(self, payload: Json) -> bool:
        """Whether a later request may name this one's reply among its `held_ids`."""
        return False

    def is_first_turn(self, payload: Json) -> bool:
        return all(item.get("role") in ("user", "system", "developer") for item in self.history(payload))

    def opening_words(self, payload: Json) -> list[Any]:
        """The text of the first user message. Clients flip it between a string and a list as cache markers move."""
        content = payload.get(self.history_field)
        if isinstance(content, list):
            users = (item for item in content if isinstance(item, dict) and item.get("role") == "user")
            content = next(users, {}).get("content")
        if isinstance(content, list):
            return [part.get("text") for part in content if isinstance(part, dict)]
        return [content]

    def estimate_tokens(self, payload: Json) -> int:
        return tokens.estimate_request(self, payload)

    def conversation_key(self, payload: Json) -> str:
        """The same on every turn of a conversation."""
        return caching.conversation_key(self, payload)

    @abstractmethod
    def call_ids(self, payload: Json) -> list[str]:
        """Those of the tool calls in the history."""

    @abstractmethod
    def output_format(self, payload: Json) -> object:
        """What the request says of the reply's format, if anything."""

    def asks_for_json(self, payload: Json) -> bool:
        return self.output_format(payload) not in (None, {"type": "text"})

    @abstractmethod
    def media_kind(self, part: Json) -> MediaKind | None:
        """What this object within a request holds, if it is an attachment."""

    def parts_within(self, holder: Json) -> object:
        """The content of a message, or of a tool's result."""
        return holder.get("content")

    def count_entries(self, payload: Json) -> int:
        """How many messages, parts and tools the request has, which is what translating it costs."""
        count = 0
        holders = [payload]
        while holders:
            for name, value in holders.pop().items():
                if name not in self.entry_fields:
                    continue
                if isinstance(value, list):
                    count += len(value)
                    holders += [entry for entry in value if isinstance(entry, dict)]
                elif isinstance(value, dict):
                    holders.append(value)
        return count

    # Translating a request.

    request_model: type[Request]

    @abstractmethod
    def read_request(self, request: Request, exchange: ExchangeState) -> Conversation:
        """`request` is a checked copy, whose history follows `exchange.prefix` and may be emptied as it is read."""

    @abstractmethod
    def write_request(self, conversation: Conversation, exchange: ExchangeState) -> Request:
        """Its history is `exchange.prefix.written`, and then the conversation's turns."""

    @abstractmethod
    def write_turns(self, turns: list[Turn], exchange: ExchangeState) -> Sequence[Mapping[str, object]]:
        """The history's items for these whole rounds, with nothing that depends on the other rounds."""

    @abstractmethod
    def editor(self, body: Json, losses: Losses) -> RequestEditor:
        """For fitting a provider's request to what one model takes."""

    def open_envelope(self, blob: str, issuer: str) -> Json | None:
        """The reasoning state in one of our envelopes, if this provider issued it."""
        return envelope.unseal(blob, self.name, issuer)

    def with_stream(self, request: Json) -> Json:
        return request | {"stream": True}

    # Relaying a request to a provider of the same protocol.

    outline_model: type  # As much of a request as must be right even then.
    # Lowering changes little here: the reply can still be relayed, and what cannot be lowered goes as it is.
    lowering_is_light = False

    @abstractmethod
    def needs_lowering(self, payload: Json, exchange: ExchangeState) -> bool:
        """Whether the request uses a part of the vendor's dialect that this provider lacks."""

    @abstractmethod
    def relay_request(self, payload: Json, exchange: ExchangeState) -> Json: ...

    def with_usage(self, request: Json) -> Json:
        """The request, now asking for the reply's usage where that is optional."""
        return request

    def fields_that_need_a_relay(self, payload: Json) -> list[str]:
        """Those that ask for more of a reply than blocks can hold."""
        return []

    def reply_needs_a_relay(self, payload: Json) -> bool:
        """Whether blocks have no place for this whole reply."""
        return False

    # Replies.

    def assumed_request(self) -> Json:
        """Stands in when a reply is translated without its request."""
        return {}

    @abstractmethod
    def reply_reader(self, blocks: Blocks) -> ReplyReader: ...

    @abstractmethod
    def stream_writer(self, reply: Reply, progress: Progress) -> StreamWriter: ...

    @abstractmethod
    def relay(self, reply: Reply, progress: Progress, exchange: ExchangeState) -> Relay: ...

    @abstractmethod
    def write_reply(self, reply: Reply) -> Mapping[str, object]: ...

    @abstractmethod
    def write_error(self, failure: Failure) -> Json: ...

    def frame(self, events: Iterable[sse.Event]) -> bytes:
        """Events as they go in an HTTP body."""
        return sse.frame(events)

    def retry_after(self, failure: Failure) -> float | None:
        """The seconds that its clients are told to wait."""
        return failure.retry_after

    def as_not_stored(self, payload: Json) -> Json:
        """A whole reply or a stream's last event, now saying that the reply was not stored."""
        return payload

    # The other endpoints.

    model_list = ModelListReader()  # Reads a provider's list of models.
    count_reply_field = "input_tokens"  # Where its token counter gives the count.

    def count_request(self, fields: Json, *, model: str, base_url: str) -> Json:
        """The body that asks a provider to count these fields of a request."""
        return fields

    def read_count(self, reply: Json) -> int | None:
        count = reply.get(self.count_reply_field)
        if isinstance(count, int):
            return count
        return None

    def write_count(self, count: int) -> Json:
        return {self.count_reply_field: count}

    def compaction_request(self, payload: Json) -> Json:
        """A request to the `compact` endpoint, as the ordinary request that asks for the same."""
        raise Failure(404, f"{self.name} has no endpoint for compaction.")

    def compaction_reply(self, reply: Json, payload: Json) -> Json:
        raise Failure(404, f"{self.name} has no endpoint for compaction.")

    @abstractmethod
    def write_model(self, model: ModelInfo) -> Json: ...

    @abstractmethod
    def write_model_list(self, models: Sequence[ModelInfo]) -> Json: ...


type Wire = WireProtocol[Any]
