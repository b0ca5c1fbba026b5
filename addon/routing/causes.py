"""Why a request to a provider failed, which decides what is tried next.

Providers do not agree on statuses: an empty balance may be a 400, 402, 403 or 429. So an error's names and words
count before its status does.
"""

import re
from enum import Enum

from crosswire.translation.failure import BAD_KEY, BAD_TOOL_CALL, NO_CREDIT, OVERFLOW, Failure

ALSO_TRIED = " (Also tried "  # In a message, what follows this is about other providers.
_WORDS_READ = 400  # A cause is stated first. Further on, a message may quote the prompt.

# These patterns are kept as text, so that none is compiled before the first failure.
_NO_CREDIT_NAMES = (
    rf"{NO_CREDIT}|credit_balance_\w+|billing_(error|hard_limit_reached|not_active)"
    r"|\w+_(spend|usage)_limit_(exceeded|reached)|usage_limit_reached|usage_not_included"
    r"|insufficient_(balance|credits?|funds)(_error)?|payment_required|budget_exceeded"
    r"|exceeded_current_quota_error"  # Kimi
    r"|Arrearage|AllocationQuota\.FreeTierOnly"  # DashScope
    r"|AccountOverdueError"  # Volcengine
)
# Z.ai's numbers for an empty balance, and for a plan that has expired or is used up for hours. Each comes as a 429.
_NO_CREDIT_NUMBERS = r"1113|1304|130[89]|131[014-9]|132[01]"
_NO_CREDIT_WORDS = (
    r"credit balance is too low|reached your specified [\w ]{0,20}usage limits"
    r"|insufficient (account )?(balance|credits?|funds)|balance is (insufficient|not enough)|余额不足"
    r"|(out of|used all available|depleted your monthly included|purchase more|doesn't have any) credits"
    r"|credits are depleted|(exceeded|reached) (its|your|the) (\w+ )?spend(ing)? (limit|cap)|key limit exceeded"
)
_RATE_LIMIT_NAMES = r"rate_limit_(exceeded|error|reached_error)|RateLimitReached|Throttling[\w.]*"
_RATE_LIMIT_WORDS = r"tokens per (min|minute|day) \(TP[MD]\)|^(too many requests|rate limit)"
_BAD_SETTINGS_NAMES = rf"{BAD_KEY}|authentication_error|model_not_found|model_decommissioned"
_BAD_SETTINGS_WORDS = (
    r"api key (not valid|expired)|(incorrect|invalid|pass a valid) api key|user location is not supported"
)
_NO_CAPACITY_STATUS = 498  # Groq's.


class Cause(Enum):
    """Each value says it to a person."""

    PROVIDER_DOWN = "an outage"  # Unreachable, too slow, overloaded or broken. Another key would fare no better.
    RATE_LIMIT = "a rate limit"  # Waiting helps.
    NO_CREDIT = "an empty balance or quota"  # Waiting does not help.
    BAD_SETTINGS = "a rejected key or model"
    OVERFLOW = "a context overflow"
    BAD_TOOL_CALL = "a broken tool call"  # The model's slip. Nothing is wrong with the provider.
    BAD_REQUEST = "a rejected request"


def cause_of(failure: Failure) -> Cause:
    status = failure.status
    if failure.code == OVERFLOW:
        return Cause.OVERFLOW
    if failure.code == BAD_TOOL_CALL:
        return Cause.BAD_TOOL_CALL
    if _is_out_of_credit(failure):
        return Cause.NO_CREDIT
    if status in (408, _NO_CAPACITY_STATUS) or status >= 500:
        return Cause.PROVIDER_DOWN
    if status == 429 or _is_named(failure, _RATE_LIMIT_NAMES) or _says(failure, _RATE_LIMIT_WORDS):
        return Cause.RATE_LIMIT
    if status in (401, 403, 404) or _is_named(failure, _BAD_SETTINGS_NAMES) or _says(failure, _BAD_SETTINGS_WORDS):
        return Cause.BAD_SETTINGS
    return Cause.BAD_REQUEST


def _is_out_of_credit(failure: Failure) -> bool:
    if failure.status == 402 or _is_named(failure, _NO_CREDIT_NAMES):
        return True
    if failure.status == 429 and _is_named(failure, _NO_CREDIT_NUMBERS):
        return True
    # A rate limit's message may advertise credits, but then it also says how long to wait.
    return failure.retry_after is None and _says(failure, _NO_CREDIT_WORDS)


def _is_named(failure: Failure, names: str) -> bool:
    return any(re.fullmatch(names, name) for name in (failure.code or "", *failure.names))


def _says(failure: Failure, words: str) -> bool:
    own_words = failure.message[:_WORDS_READ].partition(ALSO_TRIED)[0]
    return re.search(words, own_words, re.IGNORECASE) is not None
