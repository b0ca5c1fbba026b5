"""An exchange in few words: the comment and the marker of its row, and the steps that led to its answer."""

from collections.abc import Iterable

from crosswire.addon.telemetry import usage
from crosswire.addon.telemetry.transcript import PassedOver, ProviderCall, Transcript
from crosswire.addon.web.record import REPAIR_PREFIX

FAILED = ":x:"
RETRIED = ":repeat:"
UNDER_WAY = ":hourglass_flowing_sand:"
MARKERS = (FAILED, RETRIED, UNDER_WAY)

WAITING = "waiting…"
STREAMING = "streaming…"
SEPARATOR = " · "

_LONGEST_CODE = 40


def marker(transcript: Transcript) -> str:
    if transcript.failure:
        return FAILED
    if len(transcript.calls) > 1 or transcript.passed_over:
        return RETRIED
    return ""


def under_way(transcript: Transcript, state: str) -> str:
    return SEPARATOR.join([_models(transcript), state, *_failures_and_skips(transcript)])


def finished(transcript: Transcript) -> str:
    """A column may show only its start, so what differs most from flow to flow comes first."""
    parts = [_models(transcript)]
    if transcript.action != "generate":
        parts.append(transcript.action)
    failure = transcript.failure
    if failure and failure.code and len(failure.code) <= _LONGEST_CODE:
        parts.append(f"failed with {failure.status} {failure.code}")
    elif failure:
        parts.append(f"failed with {failure.status}")
    tokens = transcript.usage
    if tokens.input or tokens.output:
        parts.append(f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out")
        parts.append(_price(usage.cost(transcript.outcome())))
    parts += _failures_and_skips(transcript)
    if transcript.calls:
        parts += _losses_and_repairs(transcript)
    if transcript.route:
        parts.append(f"route {transcript.route}")
    answering = _answering_call(transcript)
    if answering:
        parts.append(f"{transcript.protocol} → {answering.protocol}")
    else:
        parts.append(transcript.protocol)
    return SEPARATOR.join(parts)


def steps(transcript: Transcript) -> list[str]:
    """Empty if the route's first choice was the only one."""
    if len(transcript.calls) < 2 and not transcript.passed_over:
        return []
    # Each is sorted by the number of calls that came before it. The sort is stable, so the passed over go first.
    found = [
        (each.calls_before, f"{_full_name(each)} was passed over: {each.reason}") for each in transcript.passed_over
    ]
    for calls_before, call in enumerate(transcript.calls):
        if call.failure:
            outcome = f"failed with {_status(call)}: {call.failure.message}"
        elif call.status:
            outcome = "answered"
        else:
            outcome = "was asked"
        found.append((calls_before, f"{_full_name(call)} {outcome}"))
    found.sort(key=lambda step: step[0])
    return [words for _, words in found]


def with_summary(comment: str, summary: str, earlier_summaries: Iterable[str]) -> str:
    """The comment with its figures brought up to date. The user's own words stay."""
    earlier = sorted(filter(None, earlier_summaries), key=len, reverse=True)
    for old in earlier:
        if old in comment:
            return comment.replace(old, summary, 1)
    if not comment:
        return summary
    old_parts = {part for old in earlier for part in old.split(SEPARATOR)}
    parts = comment.split(SEPARATOR)
    if old_parts.isdisjoint(parts):
        return comment  # The user wants no figures here.
    return SEPARATOR.join([summary, *(part for part in parts if part not in old_parts)])


def _answering_call(transcript: Transcript) -> ProviderCall | None:
    """The call whose reply or error the client gets. When all fail, that need not be the last."""
    failure = transcript.failure
    for call in reversed(transcript.calls):
        if failure is None or call.failure is None:
            return call
        if call.failure.status == failure.status and failure.message.startswith(call.failure.message):
            return call
    return None


def _models(transcript: Transcript) -> str:
    asked_for = transcript.model or "no model"
    answering = _answering_call(transcript)
    if answering:
        return f"{asked_for} → {answering.provider}/{answering.model}"
    return asked_for


def _failures_and_skips(transcript: Transcript) -> list[str]:
    parts = []
    answering = _answering_call(transcript)
    failed = [call for call in transcript.calls if call.failure]
    if failed and transcript.calls[-1].failure is None:
        parts.append(f"after {_statuses(failed)}")
    elif any(call is not answering or call.key_number for call in failed):
        parts.append(f"tried {_statuses(failed)}")
    if transcript.passed_over:
        parts.append(f"passed over {', '.join(dict.fromkeys(map(_name, transcript.passed_over)))}")
    return parts


def _statuses(calls: list[ProviderCall]) -> str:
    return ", ".join(f"{_name(call)} {_status(call)}" for call in calls)


def _status(call: ProviderCall) -> int:
    """The provider's own, unless it never answered or failed within a stream."""
    if call.status < 400 and call.failure:
        return call.failure.status
    return call.status


def _name(step: ProviderCall | PassedOver) -> str:
    if step.key_number:
        return f"{step.provider} (key {step.key_number})"
    return step.provider


def _full_name(step: ProviderCall | PassedOver) -> str:
    if step.key_number:
        return f"{step.provider}/{step.model} (key {step.key_number})"
    return f"{step.provider}/{step.model}"


def _losses_and_repairs(transcript: Transcript) -> list[str]:
    repairs = sum(loss.path.startswith(REPAIR_PREFIX) for loss in transcript.losses)
    losses = _counted(len(transcript.losses) - repairs, "loss", "losses")
    if repairs:
        return [_counted(repairs, "repair", "repairs"), losses]
    return [losses]


def _counted(count: int, one: str, many: str) -> str:
    if count == 1:
        return f"1 {one}"
    return f"{count} {many}"


def _price(dollars: float | None) -> str:
    if dollars is None:
        return "no known price"
    if dollars < 0.001:
        return f"${dollars:.6f}"
    return f"${dollars:.4f}"
