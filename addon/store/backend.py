"""What SQLite and Redis each provide. Every call blocks, is atomic, and runs on the store's one thread."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

# Covers the tables, the keys and the records' JSON. A release that changes any of them must still read this one.
VERSION = 1
# Roughly what a key and its bookkeeping take, counted against the byte limit with each value.
RECORD_OVERHEAD = 150
# Keeps the first write after a long absence quick. Later writes remove the rest, and no read sees them meanwhile.
EXPIRED_PER_WRITE = 2000
TIMEOUT_SECONDS = 5.0


class Unusable(Exception):
    """The message names the cause, and holds neither a password nor stored text."""


def check_version(found: int) -> None:
    if found != VERSION:
        raise Unusable(f"it has schema version {found}, and this release knows {VERSION}; upgrade or move `store`")


class Backend(Protocol):
    """Records, which leave by age and in order of last use, and a separate log."""

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        """Those that exist, which now count as used."""

    def put(self, records: Mapping[str, bytes]) -> None:
        """Sets each value and adds one holder to it, then enforces the limits."""

    def delete(self, key: str, held: Collection[str]) -> None:
        """If `key` exists, removes it and takes one holder from each of `held`. A record with none left goes too."""

    def append_log(self, rows: Sequence[bytes], keep: int) -> None:
        """Only the newest `keep` rows stay. Also enforces the records' limits, for a proxy that seldom calls `put`."""

    def read_log(self) -> list[bytes]: ...

    def close(self) -> None: ...
