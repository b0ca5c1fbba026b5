"""Which provider and key to try, in what order, and what to report when all have failed."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing.causes import Cause, cause_of
from crosswire.addon.routing.routes import Plan
from crosswire.addon.telemetry import redaction
from crosswire.protocol import Json
from crosswire.translation.failure import Failure, shorten
from crosswire.translation.wire import Wire

COOL_DOWN_SECONDS = 10.0
LONGEST_COOL_DOWN_SECONDS = 3600.0
_LONGEST_RETRY_AFTER_SECONDS = 7 * 86_400
_MAX_REMEMBERED = 10_000
_MAX_QUOTED_LENGTH = 200


class Candidate(NamedTuple):
    """A destination, and one of its provider's keys."""

    destination: Destination
    key: str | None

    @property
    def model_id(self) -> Hashable:
        """Names the provider's model, whatever the key. It stays the same across a reload."""
        provider = self.destination.provider
        return provider.name, provider.base_url, self.destination.model

    @property
    def id(self) -> Hashable:
        return self.model_id, self.key


class Balancer:
    """Remembers, between requests, what is cooling down and where each conversation last succeeded."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._cooling_until: dict[Hashable, float] = {}  # By a candidate's `id` or `model_id`.
        self._last_used: dict[Hashable, Hashable] = {}  # A candidate's `id`, by route and conversation.

    def candidates(self, plan: Plan, wire: Wire, payload: Json) -> "CandidateQueue":
        first = plan.destinations[0]
        if len(plan.destinations) == 1 and len(first.provider.api_keys) <= 1:
            return CandidateQueue(self, plan, [first_candidate(first)], conversation=None)

        conversation = wire.conversation_key(payload)
        candidates: list[Candidate] = []
        for destination in plan.destinations:
            candidates += _with_each_key(destination, conversation)

        # Prompt caches and encrypted reasoning work only where the earlier turns went. A first turn has neither.
        last_used = None
        previous_id = None
        if wire.stored_history:
            previous_id = wire.stored_history.previous_id(payload)
        if previous_id:
            last_used = self._last_used.get((plan.route, previous_id))
        elif not wire.is_first_turn(payload):
            last_used = self._last_used.get((plan.route, conversation))
        candidates.sort(key=lambda candidate: (self._cool_down_left(candidate), candidate.id != last_used))
        return CandidateQueue(self, plan, candidates, conversation=conversation)

    def cool_down(self, what: Hashable, seconds: float | None) -> None:
        if seconds is None:
            seconds = COOL_DOWN_SECONDS
        _remember(self._cooling_until, what, self._clock() + min(seconds, LONGEST_COOL_DOWN_SECONDS))

    def note_success(self, route: str, conversation: str, candidate: Candidate) -> None:
        _remember(self._last_used, (route, conversation), candidate.id)

    def _cool_down_left(self, candidate: Candidate) -> float:
        until = max(self._cooling_until.get(candidate.model_id, 0), self._cooling_until.get(candidate.id, 0))
        return max(until - self._clock(), 0)


class CandidateQueue:
    """The candidates that one request has yet to try. Those that are cooling down come last, but are still tried."""

    def __init__(
        self, balancer: Balancer, plan: Plan, candidates: list[Candidate], *, conversation: str | None
    ) -> None:
        self._balancer = balancer
        self._plan = plan
        self._untried = candidates
        self._conversation = conversation
        self.has_choice = len(candidates) > 1

    def __iter__(self) -> Iterator[Candidate]:
        while self._untried:
            yield self._untried.pop(0)

    def is_first_choice(self, candidate: Candidate) -> bool:
        return candidate.destination is self._plan.destinations[0]

    def succeeded(self, candidate: Candidate, response_id: str | None = None) -> None:
        """A turn that names `response_id` does not repeat the conversation's opening, so the id is remembered too."""
        for name in (self._conversation, response_id):
            if name:
                self._balancer.note_success(self._plan.route, name, candidate)

    def failed(self, candidate: Candidate, failure: Failure) -> None:
        cause = cause_of(failure)
        if cause is Cause.PROVIDER_DOWN:
            self._balancer.cool_down(candidate.model_id, failure.retry_after)
            self.pass_over(candidate)
        elif cause is Cause.BAD_TOOL_CALL:
            self.pass_over(candidate)
        elif cause in (Cause.RATE_LIMIT, Cause.NO_CREDIT):
            self._balancer.cool_down(candidate.id, failure.retry_after)
        elif cause is Cause.BAD_SETTINGS and not self._is_only_key_of_first_choice(candidate):
            # A bad key among several, or on a fallback, must not stop us from trying the next one.
            self._balancer.cool_down(candidate.id, failure.retry_after)
        elif self.is_first_choice(candidate):
            # The request or the route is at fault. If a fallback answered, the user would never find out.
            self._untried.clear()
        else:
            # A fallback may be a smaller model, so its rejection says nothing of a first choice that is still untried.
            self._untried = [other for other in self._untried if self.is_first_choice(other)]

    def pass_over(self, candidate: Candidate) -> None:
        """Leaves out the candidate's model, under all its keys, for this request only."""
        self._untried = [other for other in self._untried if other.model_id != candidate.model_id]

    def _is_only_key_of_first_choice(self, candidate: Candidate) -> bool:
        return self.is_first_choice(candidate) and len(candidate.destination.provider.api_keys) <= 1


def most_useful(failures: Sequence[tuple[str, Failure]], secrets: Iterable[str] = ()) -> Failure:
    """Of the failures, each under its provider's name, the one to give the client. Its message lists the others."""
    best = min((failure for _, failure in failures), key=_rank)
    others = []
    for name, failure in failures:
        if failure is not best:
            # Redact first: half a key could no longer be recognised.
            message = redaction.scrub_error(failure.message.encode(errors="replace"), secrets).decode()
            others.append(f"{name}: {shorten(message, _MAX_QUOTED_LENGTH)}")
    if not others:
        return best
    return replace(best, message=f"{best.message} (Also tried {'; '.join(others)})")


def _rank(failure: Failure) -> tuple[int, float]:
    """What the client can act on comes first: an overflow, the shortest wait, a bad request, a provider's words."""
    cause = cause_of(failure)
    if cause is Cause.OVERFLOW:
        return 0, 0
    if cause is Cause.RATE_LIMIT:
        if failure.retry_after is None:
            return 1, COOL_DOWN_SECONDS
        return 1, failure.retry_after
    if failure.status in (400, 413, 422):
        return 2, 0
    if failure.status not in (502, 504):  # Those two are mostly our own words, for a provider that gave none.
        return 3, 0
    return 4, 0


def retry_after(headers: dict[bytes, bytes]) -> float | None:
    """The seconds that a provider asks us to wait. `headers` has its names in lower case."""
    for name, unit_seconds in ((b"retry-after-ms", 0.001), (b"retry-after", 1)):
        value = headers.get(name, b"").decode("latin-1").strip()
        try:
            if value.replace(".", "", 1).isdecimal():
                seconds = float(value) * unit_seconds
            else:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            continue
        return min(max(seconds, 0), _LONGEST_RETRY_AFTER_SECONDS)
    return None


def first_candidate(destination: Destination) -> Candidate:
    return Candidate(destination, next(iter(destination.provider.api_keys), None))


def _with_each_key(destination: Destination, conversation: str) -> list[Candidate]:
    """Conversations spread over the keys, and each starts at the same key every time, after a restart too."""
    keys = destination.provider.api_keys or (None,)
    start = int(conversation, 16) % len(keys)
    return [Candidate(destination, key) for key in keys[start:] + keys[:start]]


def _remember[T](memory: dict[Hashable, T], key: Hashable, value: T) -> None:
    """The entry that was written longest ago makes room."""
    memory.pop(key, None)
    memory[key] = value
    if len(memory) > _MAX_REMEMBERED:
        del memory[next(iter(memory))]
