"""Fits the output limit to what a request leaves of the context window."""

import re

from crosswire.addon.provider.profile import Profile

_BYTES_PER_TOKEN = 3  # Prose and code take nearer four, so the estimate errs high.
_BLOB_BYTES = 8000  # An image or a file counts for this much, however long its base64 is.
_BLOB = re.compile(rb'[",][A-Za-z0-9+/=]{%d,}' % _BLOB_BYTES)
_FLOOR = 16_384
_USUAL_WINDOW = 128_000


def estimate(sent: bytes) -> int:
    return (len(sent) - sum(len(blob[0]) - _BLOB_BYTES for blob in _BLOB.finditer(sent))) // _BYTES_PER_TOKEN


def lowered(limit: int, sent: bytes, profile: Profile) -> int:
    """Never below a useful floor: with less left, the client had better hear of the overflow, and compact."""
    window = profile.context_window
    return min(limit, max(_room(limit, sent, profile), min(_FLOOR, window // 8))) if window else limit


def offered(most: int, sent: bytes, profile: Profile) -> int | None:
    """For a request that names no limit: the model's maximum, or a useful part of it, if that is sure to fit."""
    room = _room(most, sent, profile)
    return room if room == most or (profile.context_window and room >= _FLOOR) else None


def _room(wanted: int, sent: bytes, profile: Profile) -> int:
    window = (profile.context_window or _USUAL_WINDOW) - profile.window_margin
    if wanted <= window - len(sent) // _BYTES_PER_TOKEN:  # As is usual, so the request need not be searched.
        return wanted
    return min(wanted, window - estimate(sent))
