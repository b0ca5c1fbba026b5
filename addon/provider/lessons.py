"""What providers' rejections have taught about their models.

A request tries a lesson alone, in its `Trial`. Other requests get the lesson only once that request has succeeded.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from crosswire.addon.provider.bounded import forget_oldest
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.profile import DIGEST_SETTINGS, Profile
from crosswire.addon.provider.rejections import Lesson, Lifetime, Rejection, rejected_image
from crosswire.translation.failure import Failure

# Providers name one cause at a time, and a strict one may reject half a dozen of a coding agent's fields.
_MAX_RETRIES = 12
_MAX_RETRIES_PER_SUBJECT = 4
# Models' names and signatures come from clients, so the oldest are forgotten.
_MAX_MODELS = 256
_MAX_LESSONS_PER_MODEL = 64
_MAX_SIGNATURES_PER_MODEL = 4096
_REJECTION_STATUSES = (400, 402, 404, 422, 500)  # llama.cpp answers a client's fault with 500.


class ListedLesson(NamedTuple):
    provider: str
    model: str
    reason: str
    seconds_left: float


class _ModelKey(NamedTuple):
    provider: str
    base_url: str
    model: str


@dataclass(slots=True)
class _ModelLessons:
    lessons: dict[str, tuple[Lesson, float]] = field(default_factory=dict)  # By subject, each with its expiry.
    # An ordered set for each of the settings that hold digests.
    digests: dict[str, dict[int, None]] = field(default_factory=lambda: {name: {} for name in DIGEST_SETTINGS})
    # The last profile that was asked for, and what the lessons made of it.
    cached: tuple[Profile, Profile] | None = None

    def add(self, lesson: Lesson, now: float) -> None:
        self.cached = None
        if lesson.lifetime is Lifetime.UNTIL_RELOAD:
            for name, digests in lesson.settings.items():
                self.digests[name] |= dict.fromkeys(digests)
                forget_oldest(self.digests[name], keep=_MAX_SIGNATURES_PER_MODEL)
            return
        self.lessons.pop(lesson.subject, None)  # The newest lesson is applied last.
        self.lessons[lesson.subject] = (lesson, now + lesson.lifetime.value)
        forget_oldest(self.lessons, keep=_MAX_LESSONS_PER_MODEL)

    def forget_expired(self, now: float) -> None:
        for subject, (_, expiry) in list(self.lessons.items()):
            if expiry <= now:
                del self.lessons[subject]
                self.cached = None

    def applied_to(self, configured: Profile) -> Profile:
        if self.cached is None or self.cached[0] is not configured:
            profile = configured.adjusted(self.digests)
            for lesson, _ in self.lessons.values():
                if not lesson.contradicts_user(configured):
                    profile = profile.adjusted(lesson.settings)
            self.cached = (configured, profile)
        return self.cached[1]


class Lessons:
    """The lessons that all requests share."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._models: dict[_ModelKey, _ModelLessons] = {}

    def profile(self, destination: Destination) -> Profile:
        model = self._models.get(_key(destination))
        if model is None:
            return destination.profile
        model.forget_expired(self._clock())
        return model.applied_to(destination.profile)

    def trial(self, destination: Destination) -> "Trial":
        # After `clear` this is no longer our table, so a request from before a reload teaches nothing.
        models = self._models

        def remember(lesson: Lesson) -> None:
            models.setdefault(_key(destination), _ModelLessons()).add(lesson, self._clock())
            forget_oldest(models, keep=_MAX_MODELS)

        return Trial(destination, self.profile(destination), remember)

    def clear(self) -> None:
        self._models = {}

    def listed(self) -> list[ListedLesson]:
        """The lessons about models. Rejected signatures and images belong to one conversation, and are left out."""
        now = self._clock()
        return [
            ListedLesson(key.provider, key.model, lesson.reason, expiry - now)
            for key, model in self._models.items()
            for lesson, expiry in model.lessons.values()
            if expiry > now
        ]


class Trial:
    """One request's tries at one destination."""

    def __init__(self, destination: Destination, profile: Profile, remember: Callable[[Lesson], None]) -> None:
        self.profile = profile  # What the next try is to be prepared with.
        self._destination = destination
        self._remember = remember
        self._lessons: list[Lesson] = []

    @property
    def reasons(self) -> list[str]:
        """Why the request was retried."""
        return [lesson.reason for lesson in self._lessons]

    def learn(self, failure: Failure, sent: bytes) -> bool:
        """Return whether the request is worth preparing again, with the new `profile`, and retrying."""
        if failure.status not in _REJECTION_STATUSES or len(self._lessons) == _MAX_RETRIES:
            return False
        tries = Counter(lesson.subject for lesson in self._lessons)
        for lesson in Rejection(failure, sent, self._destination, self.profile).lessons():
            if lesson.contradicts_user(self.profile) or tries[lesson.subject] == _most_tries(lesson):
                continue
            profile = self.profile.adjusted(lesson.settings)
            if profile != self.profile:
                self.profile = profile
                self._lessons.append(lesson)
                return True
        return False

    def succeeded(self) -> None:
        for lesson in self._lessons:
            if lesson.lifetime is not Lifetime.THIS_REQUEST:
                self._remember(lesson)
        if self.profile.suspect_images:  # The request succeeded without the last of them, so that one was the cause.
            self._remember(rejected_image(self.profile.suspect_images[-1]))


def _most_tries(lesson: Lesson) -> int:
    if lesson.subject == "rejected_images":  # The provider named this image, so each retry is a step forward.
        return _MAX_RETRIES
    return _MAX_RETRIES_PER_SUBJECT


def _key(destination: Destination) -> _ModelKey:
    return _ModelKey(destination.provider.name, destination.provider.base_url, destination.model)
