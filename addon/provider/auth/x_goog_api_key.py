"""The key in `x-goog-api-key`, as Google takes it."""

from crosswire.addon.provider.auth import KeyInHeader


class Scheme(KeyInHeader):
    header = b"x-goog-api-key"
