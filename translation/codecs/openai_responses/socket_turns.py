"""Responses over WebSocket: the client sends `response.create`, and gets each event of the reply as one message."""

import re
from typing import Any

from crosswire.protocol import Header, Json, jsonio, sse
from crosswire.translation.context import Context
from crosswire.translation.events import Progress, Reply
from crosswire.translation.failure import Failure, bad_request, shorten
from crosswire.translation.socket_turns import SocketHistory, SocketMode, SocketTurn

from .reply_writer import Writer
from .stored import STORED_HISTORY

_LANE = re.compile(r"[A-Za-z0-9_.-]{1,256}")
_SOCKET_FIELDS = ("type", "stream_id", "generate", "input", "previous_response_id")
_OPENING = (b"response.created", b"response.queued", b"response.in_progress")
_SUCCESS = (b"response.completed", b"response.incomplete")
_WITH_RESPONSE = frozenset((*_OPENING, *_SUCCESS, b"response.failed"))
_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_CALL_ID = re.compile(rb'"call_id":("(?:[^"\\]|\\.)*")')
_RECENT_BYTES = 1 << 14
_RETAINED_ROLES = ("user", "developer", "system")
# Codex moves the headers that differ from turn to turn into `client_metadata`.
_MOVED_HEADER = re.compile(r"ws_request_header_(x_(?:openai|codex)_\w{1,80})|(x-codex-turn-metadata)", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]{0,8192}")


class ResponsesSocket(SocketMode):
    def read_turn(self, message: Json) -> SocketTurn:
        if message.get("type") != "response.create":
            raise Failure(400, "Crosswire takes only `response.create` messages.", "unsupported_event_type", "type")
        if message.get("stream_id") is not None and not self.lane_of(message):
            reason = "stream_id: it must be 1 to 256 letters, digits, `_`, `.` and `-`"
            raise Failure(400, reason, "invalid_stream_id", "stream_id")
        if message.get("background"):
            raise bad_request("background", "a response on a WebSocket cannot run in the background")
        return _Turn(message, self.lane_of(message))

    def lane_of(self, message: Json) -> str | None:
        lane = message.get("stream_id")
        if isinstance(lane, str) and _LANE.fullmatch(lane):
            return lane
        return None

    def error_message(self, status: int, error_body: Json, headers: dict[str, str], lane: str | None) -> bytes:
        """Codex ignores an error with no status, and Open Responses demands a code."""
        error = dict(error_body["error"])
        error["code"] = error.get("code") or error.get("type")
        message: Json = {"type": "error", "status": status, "error": error}
        if headers:
            message["headers"] = headers
        if lane:
            message["stream_id"] = lane
        return jsonio.dumps(message)


class _Turn(SocketTurn):
    def __init__(self, message: Json, lane: str | None) -> None:
        self.lane = lane
        self.previous_id = STORED_HISTORY.previous_id(message)
        self.is_warm_up = _is_warm_up(message)
        self._fields = {name: value for name, value in message.items() if name not in _SOCKET_FIELDS}
        self._inputs = STORED_HISTORY.inputs(message)
        self._outputs: list[Any] = []
        self._items: list[bytes] = []  # The whole input. It stays in pieces, since it is large and copies are slow.
        self._stored_id = self.previous_id

    def request_headers(self, handshake: list[Header]) -> list[Header]:
        moved = _moved_headers(self._fields.get("client_metadata"))
        headers = []
        for name, value in handshake:
            is_socket_beta = name.lower() == b"openai-beta" and value.startswith(b"responses_websockets")
            if name.lower() not in moved and not is_socket_beta:
                headers.append((name, value))
        return [*headers, *moved.items()]

    def request_body(self, earlier: SocketHistory | None) -> bytes:
        self._items = [_as_text(self._inputs)]
        if earlier:
            self._stored_id = earlier.stored_id
            self._items.insert(0, earlier.items)
            self._check_outputs_have_calls(earlier)
        fields = self._fields | {"stream": True}
        if self._stored_id:
            fields["previous_response_id"] = self._stored_id
        opening = jsonio.dumps(fields).removesuffix(b"}") + b',"input":['
        return _joined(self._items, before=opening, after=b"]}")

    def _check_outputs_have_calls(self, earlier: SocketHistory) -> None:
        """If one has none, the client has another history in mind than the one that would be sent."""
        items = [item for item in self._inputs if isinstance(item, dict) and isinstance(item.get("call_id"), str)]
        unknown = {item["call_id"] for item in items if item.get("type") in _OUTPUTS and item["call_id"]}
        unknown -= {item["call_id"] for item in items if item.get("type") not in _OUTPUTS}
        if not unknown or earlier.stored_id:
            return
        unknown -= _call_ids(earlier.items[-_RECENT_BYTES:])  # An output nearly always answers the latest reply.
        if unknown:
            unknown -= _call_ids(earlier.items)
        if unknown:
            message = f"No tool call found for the output with call_id {shorten(min(unknown), 200)}."
            raise Failure(400, message, param="input")

    def warm_up_events(self, context: Context) -> list[sse.Event]:
        request = self._fields | {"store": False}
        writer = Writer(Reply(context.seed, context.now, str(request.get("model")), request), Progress())
        writer.reply.ending = "finished"
        writer.finish()
        return writer.events

    def message_for(self, name: bytes, data: bytes) -> bytes:
        if name == b"response.output_item.done":
            self._outputs.append(jsonio.loads(data).get("item"))
        elif name in _WITH_RESPONSE:
            data = self._with_response(name, data)
        if self.lane:
            return b'%b,"stream_id":"%b"}' % (data.rstrip().removesuffix(b"}"), self.lane.encode())
        return data

    def _with_response(self, name: bytes, data: bytes) -> bytes:
        was_expanded = self.previous_id != self._stored_id
        if not was_expanded and name not in _SUCCESS:
            return data
        event = jsonio.loads(data)
        response = event.get("response") or {}
        if name in _SUCCESS:
            self._succeed(response)
        if not was_expanded:
            return data
        response["previous_response_id"] = self.previous_id
        return jsonio.dumps(event)

    def _succeed(self, response: Json) -> None:
        self.has_succeeded = True
        reply_id = STORED_HISTORY.response_id(response)
        is_stored = STORED_HISTORY.wants_storing(self._fields) and not self.is_warm_up
        if is_stored or not reply_id:
            return
        outputs = response.get("output") or self._outputs  # ChatGPT's backend leaves them out of its last event.
        if any(isinstance(item, dict) and item.get("type") == "compaction" for item in outputs):
            items = jsonio.loads(_joined(self._items, before=b"[", after=b"]"))
            retained = [item for item in items if _outlives_compaction(item)]
            self.history = SocketHistory(reply_id, _as_text(retained + outputs), None)
        else:
            self.history = SocketHistory(reply_id, _joined([*self._items, _as_text(outputs)]), self._stored_id)


def _is_warm_up(message: Json) -> bool:
    options = message.get("prompt_cache_options")
    return message.get("generate") is False or (isinstance(options, dict) and bool(options.get("prewarm")))


def _moved_headers(metadata: object) -> dict[bytes, bytes]:
    headers: dict[bytes, bytes] = {}
    if not isinstance(metadata, dict):
        return headers
    for key, value in metadata.items():
        match = _MOVED_HEADER.fullmatch(key)
        if match and isinstance(value, str) and _HEADER_VALUE.fullmatch(value):
            name = match[1] or match[2]
            headers[name.replace("_", "-").lower().encode()] = value.encode()
    return headers


def _outlives_compaction(item: object) -> bool:
    """The summary stands for the rest."""
    return isinstance(item, dict) and (item.get("type") == "additional_tools" or item.get("role") in _RETAINED_ROLES)


def _as_text(items: list[Any]) -> bytes:
    return jsonio.dumps(items)[1:-1]


def _call_ids(items: bytes) -> set[str]:
    return {jsonio.loads(call_id) for call_id in _CALL_ID.findall(items)}


def _joined(texts: list[bytes], *, before: bytes = b"", after: bytes = b"") -> bytes:
    """With commas between those that are not empty, in one copy."""
    pieces: list[bytes] = []
    for text in filter(None, texts):
        if pieces:
            pieces.append(b",")
        pieces.append(text)
    return b"".join([before, *pieces, after])


SOCKET_MODE = ResponsesSocket()
