"""Recognises a request by its path, whatever the prefix, and reads its body."""

import re
from codecs import BOM_UTF8
from functools import lru_cache
from typing import Literal, NamedTuple

from crosswire.addon.ingress.request import Incoming
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, Protocol, WireError, jsonio
from crosswire.protocol.compression import TooLarge, decoder_for
from crosswire.translation import Failure

MAX_REQUEST_BYTES = 64 << 20
TOO_LARGE = f"The request is larger than {MAX_REQUEST_BYTES >> 20} MiB, the most that Crosswire takes."

type Action = Literal["generate", "count", "compact", "stored", "input_items", "models", "search"]

_ENDPOINTS: tuple[tuple[str, str, Action, Protocol | None], ...] = (
    ("POST", "/chat/completions", "generate", CHAT),
    ("POST", "/responses", "generate", RESPONSES),
    ("POST", "/responses/input_tokens", "count", RESPONSES),
    ("POST", "/responses/compact", "compact", RESPONSES),
    ("POST", "/alpha/search", "search", RESPONSES),
    ("POST", "/messages", "generate", ANTHROPIC),
    ("POST", "/messages/count_tokens", "count", ANTHROPIC),
    ("GET", "/responses/(?P<name>[^/]+)/input_items", "input_items", RESPONSES),
    ("GET DELETE", "/responses/(?P<name>[^/]+)", "stored", RESPONSES),
    ("GET", "/models(/(?P<name>.+))?", "models", None),
)
_OTHER_APIS = re.compile(r"/threads/thread_|/v1(beta|alpha)/models\b")  # Assistants, and Gemini's own.


class Call(NamedTuple):
    action: Action
    protocol: Protocol | None  # The list of models is the same path in all three.
    prefix: str
    name: str  # Of the response or the model that is asked for.


@lru_cache(maxsize=256)
def recognise(method: str, path: str) -> Call | None:
    for methods, pattern, action, protocol in _ENDPOINTS:
        if method in methods.split() and (match := re.search(f"{pattern}$", path)) and not _OTHER_APIS.search(path):
            return Call(action, protocol, path[: match.start()], match.groupdict().get("name") or "")
    return None


def protocol_of(request: Incoming) -> Protocol:
    """For answers to any request at all."""
    call = recognise(request.method, request.path) or recognise("POST", request.path)
    return (call and call.protocol) or (ANTHROPIC if b"anthropic-version" in request.named else CHAT)


def addressed_base(request: Incoming, call: Call) -> str | None:
    if request.is_own_address:
        return None
    host = f"[{request.host}]" if ":" in request.host else request.host
    port = "" if request.port == (443 if request.scheme == "https" else 80) else f":{request.port}"
    return f"{request.scheme}://{host}{port}{call.prefix}"


def read_payload(request: Incoming) -> Json:
    try:
        decoder = decoder_for(request.named.get(b"content-encoding"), MAX_REQUEST_BYTES)
        payload = jsonio.loads((decoder.feed(request.body) if decoder else request.body).removeprefix(BOM_UTF8))
    except TooLarge:
        raise Failure(413, TOO_LARGE) from None
    except WireError as error:
        raise Failure(400, f"The request's body cannot be read: {error}") from None
    if not isinstance(payload, dict):
        raise Failure(400, "The request's body must be a JSON object.")
    if not isinstance(payload.get("model"), str) or not payload["model"]:
        raise Failure(400, "model: a model's name is required", param="model")
    return payload
