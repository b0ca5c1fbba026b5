"""Which provider and key to try, in what order, and what to report when all have failed."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from math import ceil
from typing import NamedTuple

from crosswire.addon.provider.bounded import forget_oldest
from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing.causes import ALSO_TRIED, Cause, cause_of
from crosswire.addon.routing.routes import Plan
from crosswire.addon.telemetry.redaction import redact_text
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

    @property
    def key_number(self) -> int | None:
        """The key's place among several, from 1, by which it can be named without being shown."""
        keys = self.destination.provider.api_keys
        if len(keys) <= 1:
            return None
        return keys.index(self.key) + 1


class Cooling(NamedTuple):
    provider: str
    model: str
    cause: Cause
    seconds_left: float
    key_number: int | None  # Set if only that one of several keys is cooling down.


class _CoolDown(NamedTuple):
    until: float
    provider: str
    model: str
    cause: Cause
    key_number: int | None


class Postponed(NamedTuple):
    """Why a candidate has lost its place in the order."""

    destination: Destination
    reason: str
    key_number: int | None


class Balancer:
    """Remembers, between requests, what is cooling down and where each conversation last succeeded."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._cool_downs: dict[Hashable, _CoolDown] = {}  # By a candidate's `id` or `model_id`.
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
        ordered = sorted(candidates, key=lambda candidate: (self._cool_down_left(candidate), candidate.id != last_used))
        return CandidateQueue(self, plan, ordered, conversation=conversation, usual_order=candidates)

    def why_postponed(self, candidate: Candidate, *, by: Candidate) -> Postponed | None:
        """None if the only reason is that the conversation stays with another key of the same model."""
        cool_down = self._cool_down(candidate)
        if cool_down:
            seconds = ceil(cool_down.until - self._clock())
            reason = f"it is cooling down for {seconds} s more, after {cool_down.cause.value}"
            return Postponed(candidate.destination, reason, cool_down.key_number)
        if candidate.model_id == by.model_id:
            return None
        reason = f"the conversation stays with {by.destination.provider.name}, which gave its last reply"
        return Postponed(candidate.destination, reason, None)

    def cool_down(self, candidate: Candidate, cause: Cause, seconds: float | None) -> None:
        """An outage is the model's, under all its keys. Any other cause is one key's."""
        if seconds is None:
            seconds = COOL_DOWN_SECONDS
        subject = candidate.id
        key_number = candidate.key_number
        if cause is Cause.PROVIDER_DOWN:
            subject = candidate.model_id
            key_number = None
        until = self._clock() + min(seconds, LONGEST_COOL_DOWN_SECONDS)
        destination = candidate.destination
        _remember(
            self._cool_downs, subject, _CoolDown(until, destination.provider.name, destination.model, cause, key_number)
        )

    def cooling(self) -> list[Cooling]:
        now = self._clock()
        return [
            Cooling(each.provider, each.model, each.cause, each.until - now, each.key_number)
            for each in self._cool_downs.values()
            if each.until > now
        ]

    def note_success(self, route: str, conversation: str, candidate: Candidate) -> None:
        _remember(self._last_used, (route, conversation), candidate.id)

    def _cool_down_left(self, candidate: Candidate) -> float:
        cool_down = self._cool_down(candidate)
        if cool_down is None:
            return 0
        return cool_down.until - self._clock()

    def _cool_down(self, candidate: Candidate) -> _CoolDown | None:
        """The model's or the key's, whichever lasts longer."""
        known = (self._cool_downs.get(candidate.model_id), self._cool_downs.get(candidate.id))
        running = [each for each in known if each and each.until > self._clock()]
        return max(running, key=lambda each: each.until, default=None)


class CandidateQueue:
    """The candidates that one request has yet to try. Those that are cooling down come last, but are still tried."""

    def __init__(
        self,
        balancer: Balancer,
        plan: Plan,
        candidates: list[Candidate],
        *,
        conversation: str | None,
        usual_order: Sequence[Candidate] = (),
    ) -> None:
        self._balancer = balancer
        self._plan = plan
        self._untried = candidates
        self._conversation = conversation
        self.has_choice = len(candidates) > 1
        self._yet_to_come = list(usual_order)  # Those that have been neither tried nor overtaken.
        self._unfit: set[Hashable] = set()  # The models that cannot take this request whole.

    def __iter__(self) -> Iterator[Candidate]:
        while self._untried:
            yield self._untried.pop(0)

    def is_first_choice(self, candidate: Candidate) -> bool:
        return candidate.destination is self._plan.destinations[0]

    def overtaken_by(self, candidate: Candidate) -> list[Postponed]:
        """The candidates that would usually have been tried before this one. Each is reported once."""
        if candidate not in self._yet_to_come:
            return []
        place = self._yet_to_come.index(candidate)
        earlier = self._yet_to_come[:place]
        del self._yet_to_come[: place + 1]
        found: list[Postponed] = []
        for other in earlier:
            if other in self._untried and other.model_id not in self._unfit:
                postponed = self._balancer.why_postponed(other, by=candidate)
                if postponed and postponed not in found:
                    found.append(postponed)
        return found

    def must_be_fit(self, candidate: Candidate) -> bool:
        """Whether it is worth asking if the candidate can take the whole request: another could be tried instead."""
        if candidate.model_id in self._unfit:
            return False  # It is back as the last resort, so no other could take the request.
        return any(other.model_id != candidate.model_id for other in self._untried)

    def keep_as_last_resort(self, candidate: Candidate) -> None:
        """For a model that would lose part of the request, or is not expected to have room for it."""
        same_model = [other for other in self._untried if other.model_id == candidate.model_id]
        self.cannot_take(candidate)
        self._untried += [candidate, *same_model]

    def cannot_take(self, candidate: Candidate) -> None:
        self._unfit.add(candidate.model_id)
        self.pass_over(candidate)

    def succeeded(self, candidate: Candidate, response_id: str | None = None) -> None:
        """A turn that names `response_id` does not repeat the conversation's opening, so the id is remembered too."""
        if response_id:
            self._balancer.note_success(self._plan.route, response_id, candidate)
        # One web search or long prompt must not keep the rest of a conversation from its first choice.
        if self._conversation and not self._unfit:
            self._balancer.note_success(self._plan.route, self._conversation, candidate)

    def failed(self, candidate: Candidate, failure: Failure) -> None:
        cause = cause_of(failure)
        if cause is Cause.PROVIDER_DOWN:
            self._balancer.cool_down(candidate, cause, failure.retry_after)
            self.pass_over(candidate)
        elif cause is Cause.BAD_TOOL_CALL:
            self.pass_over(candidate)
        elif cause is Cause.OVERFLOW:
            self.cannot_take(candidate)
            self._untried = [other for other in self._untried if _may_hold_more(other, than=candidate)]
        elif cause in (Cause.RATE_LIMIT, Cause.NO_CREDIT):
            self._balancer.cool_down(candidate, cause, failure.retry_after)
        elif cause is Cause.BAD_SETTINGS and not self._is_only_key_of_first_choice(candidate):
            # A bad key among several, or on a fallback, must not stop us from trying the next one.
            self._balancer.cool_down(candidate, cause, failure.retry_after)
        elif self.is_first_choice(candidate):
            # The request or the route is at fault. If a fallback answered, the user would never find out.
            self._untried.clear()
        elif self._unfit:
            self.pass_over(candidate)  # The search is for a model that can take the request, and this one cannot.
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
            message = redact_text(failure.message, secrets)
            others.append(f"{name}: {shorten(message, _MAX_QUOTED_LENGTH)}")
    if not others:
        return best
    return replace(best, message=f"{best.message}{ALSO_TRIED}{'; '.join(others)})")


def _rank(failure: Failure) -> tuple[int, float]:
    """What the client can act on comes first: an overflow, the shortest wait, a bad request, a provider's words."""
    cause = cause_of(failure)
    if cause is Cause.OVERFLOW:
        return 0, 0
    if cause is Cause.RATE_LIMIT:
        if failure.retry_after is None:
            return 1, COOL_DOWN_SECONDS
        return 1, failure.retry_after
    if cause is Cause.BAD_REQUEST and failure.status in (400, 413, 422):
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
                seconds = _http_date(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            continue
        return min(max(seconds, 0), _LONGEST_RETRY_AFTER_SECONDS)
    return None


def _http_date(text: str) -> datetime:
    moment = parsedate_to_datetime(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC)  # With no zone, Python would take it for local time.


def first_candidate(destination: Destination) -> Candidate:
    return Candidate(destination, next(iter(destination.provider.api_keys), None))


def _may_hold_more(candidate: Candidate, *, than: Candidate) -> bool:
    profile = candidate.destination.profile
    limit = profile.input_limit(profile.context_window)
    overflowed = than.destination.profile
    too_little = overflowed.input_limit(overflowed.context_window)
    return limit is None or too_little is None or limit > too_little


def _with_each_key(destination: Destination, conversation: str) -> list[Candidate]:
    """Conversations spread over the keys, and each starts at the same key every time, after a restart too."""
    keys = destination.provider.api_keys or (None,)
    start = int(conversation, 16) % len(keys)
    return [Candidate(destination, key) for key in keys[start:] + keys[:start]]


def _remember[T](memory: dict[Hashable, T], key: Hashable, value: T) -> None:
    """The entry that was written longest ago makes room."""
    memory.pop(key, None)
    memory[key] = value
    forget_oldest(memory, keep=_MAX_REMEMBERED)
