"""Reads a provider's error into a `Failure`, whatever its protocol and shape."""

import re
from contextlib import suppress
from typing import Any

from crosswire.protocol import Json, WireError, jsonio
from crosswire.translation.failure import BAD_KEY, BAD_TOOL_CALL, NO_CREDIT, OVERFLOW, Failure, broken_reply, shorten

_OVERFLOW_WORDING = re.compile(
    r"(prompt|input) (is )?too long|context[ _]length[ _]exceeded|maximum (context|prompt) length"
    r"|exceeds? (the |its |this )?(model's |available |maximum )*context[ _](window|size|length|limit)"
    r"|exceed_context_size|too_many_prompt_tokens|context window exceeds|exceeded model token limit"
    r"|input token count.{0,40}exceeds the maximum|reduce the length of the messages|range of input length"
    r"|(greater|longer) than the (model'?s )?context length|longer than the maximum model length"
    r"|prompt exceeds max length|model_context_window_exceeded|prompt token count of \d+ exceeds"
    r"|maximum allowed input length|but the configured context size is|context length (is|of) only",
    re.IGNORECASE,
)
# An error inside a stream has no status of its own, only a name.
_STATUS_BY_NAME = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    NO_CREDIT: 429,
    "api_error": 500,
    "server_error": 500,
    "server_is_overloaded": 503,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_MESSAGE_FIELDS = ("message", "error", "detail", "status_msg", "msg")
_STATUS = re.compile(r"[45]\d\d", re.ASCII)
_DURATION = re.compile(r"(\d{1,9}(\.\d{1,9})?)s", re.ASCII)
_BAD_TOOL_CALL_WORDING = "error parsing tool call"  # Ollama's.
_MARKUP = re.compile(r"<[^<>]*>")


def is_error(payload: Json) -> bool:
    """Return whether a body or an event that came under HTTP 200 is an error."""
    status = payload.get("base_resp")  # MiniMax's, on every reply.
    failed = isinstance(status, dict) and status.get("status_code")
    return bool(failed or payload.get("error") or "error" in (payload.get("type"), payload.get("object")))


def not_a_reply(payload: Json, expected: str) -> Failure:
    """Return the error for a body that is no reply, with its own message if it has one."""
    if any(isinstance(payload.get(name), str) for name in _MESSAGE_FIELDS):
        return read_error(payload)
    return broken_reply(f"it is not {expected}")


def read_error_body(body: bytes, status: int) -> Failure:
    try:
        return read_error(jsonio.loads(body), status)
    except WireError:
        page = shorten(body[:16384].decode(errors="replace"), 4096)
        text = shorten(" ".join(_MARKUP.sub(" ", page).split()), 500)
        return read_error(f"The provider answered HTTP {status}: {text or 'no text'}", status)


def read_error(payload: Any, status: int = 200) -> Failure:
    """Providers of one protocol do not agree on an error's shape, so one reader takes every known shape."""
    outer = _as_object(payload)
    inner = _error_within(outer)
    failure = Failure(status, _message(inner), _text(inner, "code"), _text(inner, "param"))
    kind = _text(inner, "type")
    failure.names = _names(inner)
    _add_openrouter_cause(inner, failure)
    if status < 400:
        failure.status = _stated_status(outer, inner) or _status_by_name(failure.code, kind)
    if failure.status != 429 and _OVERFLOW_WORDING.search(f"{failure.code} {kind} {failure.message[:4000]}"):
        failure.status = 400
        failure.code = OVERFLOW
    if inner is outer.get("error"):
        failure.original = inner
    if failure.message.startswith(_BAD_TOOL_CALL_WORDING):
        failure.code = BAD_TOOL_CALL
    _read_google_details(inner, failure)
    return failure


def _add_openrouter_cause(error: Json, failure: Failure) -> None:
    """OpenRouter gives the real cause in `metadata.raw`: the body that the model's host sent, often as a string."""
    metadata = error.get("metadata")
    if not isinstance(metadata, dict) or not metadata.get("raw"):
        return
    raw = metadata["raw"]
    if isinstance(raw, str):
        with suppress(WireError):
            raw = jsonio.loads(raw)
    hosts_error = _error_within(_as_object(raw))
    failure.message += f": {_message(hosts_error)}"
    failure.code = failure.code or _text(hosts_error, "code")
    failure.param = failure.param or _text(hosts_error, "param")
    failure.names += _names(hosts_error)
    _read_google_details(hosts_error, failure)


def _names(error: Json) -> tuple[str, ...]:
    names = [error.get("code"), error.get("type")]
    if isinstance(error.get("details"), dict):
        names.append(error["details"].get("error_code"))
    return tuple(str(name) for name in names if isinstance(name, str | int))


def _error_within(outer: Json) -> Json:
    for key in ("error", "base_resp", "detail"):
        inner = outer.get(key)
        if isinstance(inner, dict):
            return inner
    return outer


def _read_google_details(error: Json, failure: Failure) -> None:
    """Google sends no `retry-after` header, and answers a bad key with a 400. Both show only here."""
    details = error.get("details")
    if not isinstance(details, list):
        return
    for detail in details:
        if not isinstance(detail, dict):
            continue
        delay = _DURATION.fullmatch(str(detail.get("retryDelay")))
        if delay:
            failure.retry_after = float(delay[1])
        if detail.get("reason") == "API_KEY_INVALID":
            failure.code = BAD_KEY


def _as_object(payload: Any) -> Json:
    if isinstance(payload, list) and payload:
        payload = payload[0]
    if isinstance(payload, dict):
        return payload
    return {"message": payload}


def _text(error: Json, key: str) -> str | None:
    value = error.get(key)
    if isinstance(value, str):
        return value
    return None


def _message(error: Json) -> str:
    message = next((error[key] for key in _MESSAGE_FIELDS if error.get(key)), error)
    if not isinstance(message, str):
        message = shorten(jsonio.dumps_text(message), 2000)
    return message


def _stated_status(outer: Json, inner: Json) -> int | None:
    for number in (inner.get("code"), inner.get("status_code"), outer.get("status")):
        if _STATUS.fullmatch(str(number)):
            return int(str(number))
    return None


def _status_by_name(code: str | None, kind: str | None) -> int:
    return _STATUS_BY_NAME.get(code or "") or _STATUS_BY_NAME.get(kind or "") or 502
