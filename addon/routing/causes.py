"""Why a request to a provider failed, which decides what is tried next."""

from enum import Enum, auto

from crosswire.translation.failure import BAD_TOOL_CALL, OVERFLOW, Failure


class Cause(Enum):
    PROVIDER_DOWN = auto()  # Unreachable, too slow, overloaded or broken. Another key would fare no better.
    RATE_LIMIT = auto()  # Waiting helps.
    NO_CREDIT = auto()  # Waiting does not help.
    BAD_SETTINGS = auto()  # The key or the model that the routes file names.
    OVERFLOW = auto()  # The prompt does not fit the model's context window.
    BAD_TOOL_CALL = auto()  # The model wrote a call that cannot be repaired. Nothing is wrong with the provider.
    BAD_REQUEST = auto()


def cause_of(failure: Failure) -> Cause:
    status = failure.status
    if failure.code == OVERFLOW:
        return Cause.OVERFLOW
    if failure.code == BAD_TOOL_CALL:
        return Cause.BAD_TOOL_CALL
    if status == 402 or (status == 429 and failure.code == "insufficient_quota"):
        return Cause.NO_CREDIT
    if status == 429:
        return Cause.RATE_LIMIT
    if status in (401, 403, 404):
        return Cause.BAD_SETTINGS
    if status == 408 or status >= 500:
        return Cause.PROVIDER_DOWN
    return Cause.BAD_REQUEST
