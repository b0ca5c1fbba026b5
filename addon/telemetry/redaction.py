"""Takes keys out of whatever is shown, logged or saved."""

import re
from collections.abc import Iterable

from crosswire.protocol import jsonio

HIDDEN = b"[hidden]"

_MASKED_KEY = re.compile(rb"(?<![\w\\*-])[\w-]{0,40}\*{4,}[\w-]{0,40}")  # Providers quote the ends of a bad key.
# Local servers take any word as a key, and hiding it everywhere would garble messages.
_SHORTEST_SECRET = 6
_NOT_SECRET = ("ollama", "lm-studio")


def scrub(data: bytes, secrets: Iterable[str]) -> bytes:
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET and secret not in _NOT_SECRET:
            in_json = jsonio.dumps(secret)[1:-1]
            for spelling in dict.fromkeys((in_json, in_json.replace(b"/", rb"\/"), secret.encode())):
                data = data.replace(spelling, HIDDEN)
    return data


def scrub_error(data: bytes, secrets: Iterable[str]) -> bytes:
    data = scrub(data, secrets)
    return _MASKED_KEY.sub(HIDDEN, data) if b"****" in data else data
