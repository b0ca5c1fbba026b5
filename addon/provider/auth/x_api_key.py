"""The key in `x-api-key`, as Anthropic takes it."""

from crosswire.addon.provider.auth import KeyInHeader


class Scheme(KeyInHeader):
    header = b"x-api-key"
