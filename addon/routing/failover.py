"""Which provider and key to try, in what order, and what to report when all have failed."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from email.utils import parsedate_to_datetime
from math import inf
from typing import NamedTuple

from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing.routes import Plan
from crosswire.protocol import Json
from crosswire.translation import Failure
from crosswire.translation.failure import OVERFLOW
from crosswire.translation.rules.caching import conversation_key

COOL_DOWN_SECONDS = 10.0
LONGEST_COOL_DOWN_SECONDS = 3600.0
_REMEMBERED = 10_000
_KEY_IS_SPENT = (402, 429)
_BAD_SETTINGS = (401, 403, 404)  # The key or the model that the routes file names.


class Candidate(NamedTuple):
    destination: Destination
    key: str | None

    @property
    def place(self) -> tuple[str, str, str]:
        provider = self.destination.provider
        return provider.name, provider.base_url, self.destination.model


class Balancer:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._cooling: dict[Hashable, float] = {}
        self._homes: dict[Hashable, Hashable] = {}

    def candidates(self, plan: Plan, payload: Json) -> "Itinerary":
        destinations = plan.destinations
        if len(destinations) == 1 and len(keys := destinations[0].provider.api_keys) <= 1:
            return Itinerary(self, plan, [Candidate(destinations[0], keys[0] if keys else None)], None)
        key = conversation_key(payload)
        found: list[Candidate] = []
        for destination in destinations:
            # Conversations spread over the keys, and each starts at the same one every time, after a restart too.
            choices = destination.provider.api_keys or (None,)
            first = int(key, 16) % len(choices)
            found += [Candidate(destination, choice) for choice in choices[first:] + choices[:first]]
        # Caches and encrypted reasoning hold only where the earlier turns went. A first turn has neither.
        earlier = payload.get("previous_response_id") or (_has_history(payload) and key)
        home = self._homes.get((plan.route, earlier)) if isinstance(earlier, str) else None
        found.sort(key=lambda each: (self._cooling_for(each), (each.place, each.key) != home))
        return Itinerary(self, plan, found, key)

    def cool(self, what: Hashable, seconds: float | None) -> None:
        wait = COOL_DOWN_SECONDS if seconds is None else min(seconds, LONGEST_COOL_DOWN_SECONDS)
        _put(self._cooling, what, self._clock() + wait)

    def settle(self, conversation: Hashable, candidate: Candidate) -> None:
        _put(self._homes, conversation, (candidate.place, candidate.key))

    def _cooling_for(self, candidate: Candidate) -> float:
        until = max(self._cooling.get(what, 0) for what in (candidate.place, (candidate.place, candidate.key)))
        return max(until - self._clock(), 0)


class Itinerary:
    """One request's way through its candidates. Those that are cooling down come last, but are still tried."""

    def __init__(self, balancer: Balancer, plan: Plan, candidates: list[Candidate], conversation: str | None) -> None:
        self._balancer, self._plan, self._left, self._conversation = balancer, plan, candidates, conversation
        self.has_choice = len(candidates) > 1

    def __iter__(self) -> Iterator[Candidate]:
        while self._left:
            yield self._left.pop(0)

    def succeeded(self, candidate: Candidate, response_id: str | None = None) -> None:
        """A turn that names `response_id` does not repeat the conversation's opening, so the id has a home too."""
        for name in (self._conversation, response_id):
            if name:
                self._balancer.settle((self._plan.route, name), candidate)

    def failed(self, candidate: Candidate, failure: Failure) -> None:
        status, place = failure.status, candidate.place
        first = self._plan.destinations[0]
        # A mistake in the first choice is reported, or it would never be noticed. A spare's must not end the search.
        is_spare = candidate.destination is not first or len(first.provider.api_keys) > 1
        if status in _KEY_IS_SPENT or (status in _BAD_SETTINGS and is_spare):
            self._balancer.cool((place, candidate.key), failure.retry_after)
        elif status >= 500 or status == 408:
            self._balancer.cool(place, failure.retry_after)
            self.skip(candidate)
        elif candidate.destination is first:
            self._left.clear()  # The request itself is at fault.
        else:
            # A spare may be a smaller model, so its refusal says nothing of a first choice that is still untried.
            self._left = [each for each in self._left if each.destination is first]

    def skip(self, candidate: Candidate) -> None:
        self._left = [each for each in self._left if each.place != candidate.place]


def most_useful(failures: Sequence[tuple[str, Failure]]) -> Failure:
    """What the client can act on comes first: overflow, the shortest wait, a bad request, a provider's own words."""

    def rank(failure: Failure) -> tuple[float, ...]:
        is_wait = failure.status == 429 and failure.code != "insufficient_quota"
        return (
            failure.code != OVERFLOW,
            (COOL_DOWN_SECONDS if failure.retry_after is None else failure.retry_after) if is_wait else inf,
            failure.status not in (400, 413, 422),
            failure.status in (502, 504),
        )

    best = min((failure for _, failure in failures), key=rank)
    if others := [f"{name}: {failure.message[:200]}" for name, failure in failures if failure is not best]:
        return replace(best, message=f"{best.message} (Also tried {'; '.join(others)})")
    return best


def retry_after(headers: dict[bytes, bytes]) -> float | None:
    for name, seconds_each in ((b"retry-after-ms", 0.001), (b"retry-after", 1)):
        value = headers.get(name, b"").decode("latin-1").strip()
        try:
            is_number = value.replace(".", "", 1).isdecimal()
            seconds = (
                float(value) * seconds_each if is_number else parsedate_to_datetime(value).timestamp() - time.time()
            )
        except (ValueError, OverflowError):
            continue
        return min(max(seconds, 0), 7 * 86_400)
    return None


def _has_history(payload: Json) -> bool:
    items = payload.get("messages") or payload.get("input")
    return isinstance(items, list) and any(
        isinstance(item, dict) and item.get("role") not in ("user", "system", "developer") for item in items
    )


def _put[T](bounded: dict[Hashable, T], key: Hashable, value: T) -> None:
    bounded.pop(key, None)
    bounded[key] = value
    if len(bounded) > _REMEMBERED:
        del bounded[next(iter(bounded))]
