"""The error envelope that OpenAI's two protocols share."""

from crosswire.protocol import Json
from crosswire.protocol.openai_chat_completions import Error
from crosswire.translation.failure import Failure

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def openai_error(failure: Failure) -> Json:
    original = failure.original or {}
    kind = _TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "server_error")
    error: Error = {
        "message": failure.message,
        "type": original["type"] if isinstance(original.get("type"), str) else kind,
        "param": failure.param,
        "code": failure.code or ("rate_limit_exceeded" if failure.status == 429 else None),
    }
    return {"error": original | error}
