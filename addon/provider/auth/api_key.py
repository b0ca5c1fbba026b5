"""The key in `api-key`, as Azure takes it."""

from crosswire.addon.provider.auth import KeyInHeader


class Scheme(KeyInHeader):
    header = b"api-key"
