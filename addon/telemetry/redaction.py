"""Takes keys out of whatever is shown, logged or saved."""

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable
from urllib.parse import quote

from crosswire.protocol import jsonio

HIDDEN = b"[hidden]"

_MASKED_KEY = re.compile(rb"(?<![\w\\*-])[\w-]{0,40}\*{4,}[\w-]{0,40}")  # Providers quote the ends of a bad key.
# Local servers take any word as a key, and hiding it everywhere would garble messages.
_SHORTEST_SECRET = 6
_NOT_SECRET = ("ollama", "lm-studio")
# The base64 of a shorter one could turn up in an image by chance.
_SHORTEST_SECRET_IN_BASE64 = 10


def spellings(secrets: Iterable[str]) -> list[bytes]:
    """Each secret as it is, in JSON and in a URL. The longest is first, as one secret may contain another."""
    found = set()
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET and secret not in _NOT_SECRET:
            in_json = jsonio.dumps(secret)[1:-1]
            found.update([secret.encode(), in_json, in_json.replace(b"/", rb"\/"), quote(secret, safe="").encode()])
    return sorted(found, key=len, reverse=True)


def scrub(data: bytes, secrets: Iterable[str]) -> bytes:
    for spelling in spellings(secrets):
        data = data.replace(spelling, HIDDEN)
    return data


def scrub_error(data: bytes, secrets: Iterable[str]) -> bytes:
    """Also hides a key that a provider has masked in part."""
    data = scrub(data, secrets)
    if b"****" in data:
        data = _MASKED_KEY.sub(HIDDEN, data)
    return data


def redact_text(text: str, secrets: Iterable[str]) -> str:
    return scrub_error(text.encode(errors="replace"), secrets).decode()


def scrub_base64(data: bytes, secrets: Iterable[str]) -> bytes:
    """Base64 takes three bytes at a time, so a secret has one of three forms, depending on where it starts."""
    for secret in secrets:
        if len(secret) < _SHORTEST_SECRET_IN_BASE64:
            continue
        for start in range(3):
            rest = secret.encode()[start:]
            whole_groups = rest[: len(rest) - len(rest) % 3]
            for form in {b64encode(whole_groups), urlsafe_b64encode(whole_groups)}:
                data = data.replace(form, HIDDEN)
    return data
