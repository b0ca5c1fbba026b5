"""Fits the output limit to what a request leaves of the context window."""

import re

from crosswire.addon.provider.profile import Profile

_BYTES_PER_TOKEN = 3  # Prose and code take nearer four, so the estimate errs high.
_BLOB_BYTES = 8000  # An image or a file counts for this much, however long its base64 is.
_BLOB = re.compile(rb'[",][A-Za-z0-9+/=]{%d,}' % _BLOB_BYTES)
_USEFUL_LIMIT = 16_384
_USUAL_WINDOW = 128_000


def estimate(sent: bytes) -> int:
    return (len(sent) - sum(len(blob[0]) - _BLOB_BYTES for blob in _BLOB.finditer(sent))) // _BYTES_PER_TOKEN


def lowered(limit: int, sent: bytes, profile: Profile) -> int:
    """Return the limit that fits, but never a useless one: the client had better hear of the overflow, and compact."""
    if not profile.context_window:
        return limit
    floor = min(_USEFUL_LIMIT, profile.context_window // 8)
    return min(limit, max(_room(limit, sent, profile), floor))


def offered(maximum: int, sent: bytes, profile: Profile) -> int | None:
    """For a request that names no limit, return the model's maximum, or a useful part of it, if that is sure to fit."""
    room = _room(maximum, sent, profile)
    if room == maximum:
        return maximum
    if profile.context_window and room >= _USEFUL_LIMIT:
        return room
    return None


def _room(wanted: int, sent: bytes, profile: Profile) -> int:
    window = (profile.context_window or _USUAL_WINDOW) - profile.window_margin
    if wanted <= window - len(sent) // _BYTES_PER_TOKEN:  # Usually so, and then the request need not be searched.
        return wanted
    return min(wanted, window - estimate(sent))
