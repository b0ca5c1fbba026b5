"""Reads the cause out of a provider's rejection, and says what it teaches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from crosswire.addon.provider import window
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.messages import reasoning_digests
from crosswire.addon.provider.profile import Profile
from crosswire.addon.provider.refusals import Refusal
from crosswire.protocol import CHAT, Json, jsonio
from crosswire.translation.failure import OVERFLOW, Failure


class Lifetime(Enum):
    """How long a lesson is remembered, in seconds."""

    THIS_REQUEST = 0
    MINUTES = 600
    HOUR = 3600
    UNTIL_RELOAD = math.inf


@dataclass(frozen=True, slots=True)
class Lesson:
    settings: Json
    reason: str
    lifetime: Lifetime = Lifetime.HOUR

    @property
    def subject(self) -> str:
        added = (*self.settings.get("drop_fields", ()), *self.settings.get("refused_efforts", ()))
        return " ".join((*self.settings, *added))

    def contradicts_user(self, profile: Profile) -> bool:
        return not profile.explicit.isdisjoint(self.settings.keys() - {"drop_fields"})


class Rejection:
    def __init__(self, failure: Failure, sent: bytes, destination: Destination, profile: Profile) -> None:
        said = f"`{failure.param or ''}` {failure.code or ''}: {failure.message[:2000]}".lower()
        self._refusal = Refusal(said, jsonio.loads(sent), destination.provider.protocol)
        self._failure = failure
        self._sent = sent
        self._destination = destination
        self._profile = profile

    def lessons(self) -> Iterator[Lesson]:
        refusal, profile = self._refusal, self._profile
        if refusal.is_about_stale_reasoning():
            stale = {"stale_reasoning": list(reasoning_digests(refusal.body, refusal.protocol))}
            yield Lesson(stale, "the provider refused earlier reasoning, which is now left out", Lifetime.UNTIL_RELOAD)
        elif self._destination.kind != "configured":
            return
        elif sizes := refusal.window_and_input():
            size, used = sizes
            margin = max(profile.window_margin, 2 * (used - window.estimate(self._sent)))
            settings = {"window_margin": margin}
            if "context_window" not in profile.explicit:
                settings["context_window"] = min(size, profile.context_window or size)
            limit = window.lowered(refusal.limit, self._sent, profile.adjusted(settings))
            if used and limit != refusal.limit and used + limit <= size:
                yield Lesson(settings, f"the context window had no room for an output limit of {refusal.limit}")
        elif self._failure.code != OVERFLOW:
            for taught, reason in refusal.lessons():
                if "documents" in taught and refusal.protocol != CHAT:
                    continue
                is_media = "documents" in taught or "images" in taught
                yield Lesson(taught, f"the model {reason}", Lifetime.MINUTES if is_media else Lifetime.HOUR)
