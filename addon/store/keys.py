"""The keys of records. This is a stored format: see `backend.VERSION`."""

from functools import lru_cache
from hashlib import blake2b
from typing import Literal

type Kind = Literal[
    "response",  # By its id.
    "item",  # An output item's id, which points to its content.
    "content",  # By its own bytes.
    "kept",  # Signed reasoning, by tool call id.
    "owned",  # An empty record: a provider gave this id to this caller.
    "deleted",  # An empty record: the caller deleted this response, though its provider still holds it.
    "conversation",  # Not a record but a claim.
]


def key_for(scope: str, kind: Kind, name: str | bytes) -> str:
    """`scope` stands for the caller, so that no caller can name another's records."""
    if isinstance(name, str):
        name = name.encode(errors="surrogatepass")
    digest = _digest_of_prefix(scope, kind).copy()
    digest.update(name)
    return digest.hexdigest()


@lru_cache(maxsize=64)  # One request asks for hundreds of keys.
def _digest_of_prefix(scope: str, kind: str) -> blake2b:
    return blake2b(f"{kind}:{len(scope)}:{scope}".encode(), digest_size=16)
