"""Learns from a provider's refusals, where the cause can be mended without changing what was asked."""

from dataclasses import dataclass, field, replace

from crosswire.addon.provider import window
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.draft import dig
from crosswire.addon.provider.messages import reasoning_digests
from crosswire.addon.provider.profile import EFFORTS, Profile
from crosswire.addon.provider.refusals import Refusal
from crosswire.protocol import Json, Protocol, jsonio
from crosswire.translation.failure import OVERFLOW, Failure

_MAX_MODELS, _MAX_STALE = 256, 4096


@dataclass(slots=True)
class _Learned:
    settings: Json = field(default_factory=dict)
    stale: dict[int, None] = field(default_factory=dict)  # An ordered set.
    fitted: tuple[Profile, Profile] | None = None  # The last profile asked for, and what it became.


class Mends:
    """What refusals have taught about each provider's models. The oldest lessons are forgotten first."""

    def __init__(self) -> None:
        self._learned: dict[tuple[str, Protocol, str], _Learned] = {}

    def profile(self, destination: Destination) -> Profile:
        base = destination.profile
        if not (learned := self._learned.get(_key(destination))):
            return base
        if not learned.fitted or learned.fitted[0] is not base:
            fitted = base.overlaid(learned.settings)
            for name in ("max_output_tokens", "context_window"):
                if (own := getattr(base, name)) and own < getattr(fitted, name):
                    fitted = fitted.overlaid({name: own})
            learned.fitted = base, replace(fitted, stale_reasoning=frozenset(learned.stale))
        return learned.fitted[1]

    def learn(self, destination: Destination, failure: Failure, sent: bytes) -> str | None:
        """The reason, if the request is worth preparing afresh with `profile` and sending again."""
        if failure.status not in (400, 404, 422, 500):  # llama.cpp answers a client's fault with 500.
            return None
        said = f"`{failure.param or ''}` {failure.code or ''}: {failure.message[:2000]}".lower()
        refusal = Refusal(said, jsonio.loads(sent), destination.provider.protocol)
        learned = self._learned.get(_key(destination)) or _Learned()
        if refusal.is_about_stale_reasoning():
            reason = _learn_stale(learned, refusal)
        elif destination.kind != "configured":
            return None
        elif sizes := refusal.window_and_input():
            reason = _learn_window(learned, refusal, self.profile(destination), sent, *sizes)
        else:
            reason = None if failure.code == OVERFLOW else _learn_settings(learned, refusal, self.profile(destination))
        if reason:
            learned.fitted = None
            self._learned[_key(destination)] = learned
            _trim(self._learned, _MAX_MODELS)
            _trim(learned.stale, _MAX_STALE)
        return reason


def _key(destination: Destination) -> tuple[str, Protocol, str]:
    return destination.provider.base_url, destination.provider.protocol, destination.model


def _trim[K, V](items: dict[K, V], most: int) -> None:
    for key in list(items)[:-most]:
        del items[key]


def _learn_stale(learned: _Learned, refusal: Refusal) -> str | None:
    refused = dict.fromkeys(reasoning_digests(refusal.body, refusal.protocol))
    learned.stale |= refused
    return "the provider refused earlier reasoning, which is now left out" if refused else None


def _learn_window(
    learned: _Learned, refusal: Refusal, profile: Profile, sent: bytes, size: int, used: int
) -> str | None:
    # Twice what the estimate missed, since the conversation will grow, and vLLM stops counting at one token too many.
    margin = max(profile.window_margin, 2 * (used - window.estimate(sent)))
    settings = {"context_window": min(size, profile.context_window or size), "window_margin": margin}
    limit = window.lowered(refusal.limit, sent, profile.overlaid(settings))
    if not used or limit == refusal.limit or used + limit > size:
        return None
    learned.settings |= settings
    return f"the context window had no room for an output limit of {refusal.limit}"


def _learn_settings(learned: _Learned, refusal: Refusal, profile: Profile) -> str | None:
    for settings, reason in refusal.lessons():
        # A request that was in flight while another taught the same lesson deserves its second try too.
        if profile.overlaid(settings) != profile or _was_sent_without(settings, refusal):
            for name in settings.keys() & {"drop_fields", "refused_efforts"}:
                settings[name] = tuple(dict.fromkeys((*learned.settings.get(name, ()), *settings[name])))
            learned.settings |= settings
            return f"the model {reason}"
    return None


def _was_sent_without(settings: Json, refusal: Refusal) -> bool:
    return (
        any(dig(refusal.body, path) is not None for path in settings.get("drop_fields", ()))
        or refusal.limit > settings.get("max_output_tokens", refusal.limit)
        or "refused_efforts" in settings
        or ("limit_field" in settings and settings["limit_field"] not in refusal.body)
        or (refusal.effort in EFFORTS and refusal.effort not in settings.get("efforts", EFFORTS))
    )
