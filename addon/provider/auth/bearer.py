"""The key as a bearer token, which most providers take."""

from crosswire.addon.provider.auth import KeyInHeader


class Scheme(KeyInHeader):
    header = b"authorization"
    prefix = b"Bearer "
