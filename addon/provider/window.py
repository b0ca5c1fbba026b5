"""Fits the output limit to what a request leaves of the context window."""

from functools import cached_property

from crosswire.addon.provider.profile import Profile
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_BYTES_PER_TOKEN = 3  # Prose and code take nearer four.
_USEFUL_LIMIT = 16_384
_USUAL_WINDOW = 128_000


class InputSize:
    """A request's size in tokens. Its length gives a ceiling that costs nothing, and that is usually enough."""

    def __init__(self, wire: Wire, body: Json, sent: bytes, profile: Profile) -> None:
        self.ceiling = len(sent) // _BYTES_PER_TOKEN
        self._wire = wire
        self._body = body
        self._token_ratio = profile.token_ratio

    @cached_property
    def tokens(self) -> int:
        return min(self.ceiling, round(self._wire.estimate_tokens(self._body) * self._token_ratio))


def lowered(limit: int, size: InputSize, profile: Profile) -> int:
    """Return the limit that fits, but never a useless one: the client had better hear of the overflow, and compact."""
    if not profile.context_window:
        return limit
    floor = min(_USEFUL_LIMIT, profile.context_window // 8)
    return min(limit, max(_room(limit, size, profile), floor))


def offered(maximum: int, size: InputSize, profile: Profile) -> int | None:
    """For a request that names no limit, return the model's maximum, or a useful part of it, if that is sure to fit."""
    room = _room(maximum, size, profile)
    if room == maximum:
        return maximum
    if profile.context_window and room >= _USEFUL_LIMIT:
        return room
    return None


def _room(wanted: int, size: InputSize, profile: Profile) -> int:
    window = (profile.context_window or _USUAL_WINDOW) - profile.window_margin
    if wanted <= window - size.ceiling:
        return wanted
    return min(wanted, window - size.tokens)
