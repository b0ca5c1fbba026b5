"""What SQLite and Redis each provide. Every call blocks, is atomic, and runs on the store's one thread."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from crosswire.addon.store.usage_rows import Total

# Covers the tables, the keys and the records' JSON. A release that changes any of them must still read this one.
VERSION = 1
# Roughly what a key and its bookkeeping take, counted against the byte limit with each value.
RECORD_OVERHEAD = 150
# Keeps the first write after a long absence quick. Later writes remove the rest, and no read sees them meanwhile.
EXPIRED_PER_WRITE = 2000
# Claims never expire, so their number is limited instead.
MAX_CLAIMS = 1_000_000
TIMEOUT_SECONDS = 5.0
NO_LIMIT = sys.maxsize


class Unusable(Exception):
    """The store cannot be used now. The message names the cause, and holds neither a password nor stored text."""


class Unwritable(Unusable):
    """The store is locked or its disk is full. It can still be read."""


class TooLarge(Exception):
    """The records that were asked for add up to more than the reader will take."""


def check_version(found: int) -> None:
    if found != VERSION:
        raise Unusable(f"it has schema version {found}, and this release knows {VERSION}; upgrade or move `store`")


def size_of(records: Mapping[str, bytes]) -> int:
    return sum(map(len, records.values())) + RECORD_OVERHEAD * len(records)


class Backend(Protocol):
    """Holds records, which leave by age and in order of last use; claims, which stay; and usage."""

    def get(self, keys: Collection[str], max_bytes: int = NO_LIMIT) -> dict[str, bytes]:
        """The records that exist, which now count as used. Raises `TooLarge` rather than read past `max_bytes`."""

    def put(self, records: Mapping[str, bytes]) -> None:
        """Sets each value and adds one holder to it, then enforces the limits."""

    def delete(self, key: str, held: Collection[str]) -> None:
        """If `key` exists, removes it and takes one holder from each of `held`. A record with none left goes too."""

    def claim(self, key: str, owner: str) -> bool:
        """Gives `key` to `owner` unless it is taken or there is no room for it. Returns whether it is theirs."""

    def append_log(self, rows: Sequence[bytes]) -> int:
        """Returns the log's length. Also enforces the records' limits, for a proxy that seldom calls `put`."""

    def read_log(self, count: int) -> list[bytes]:
        """The oldest rows."""

    def settle(self, rows: Sequence[bytes], totals: Sequence[Total]) -> bool:
        """Removes `rows` from the log's start, and adds `totals`. False if another process has taken any of them."""

    def read_totals(self, level: str, first_day: str) -> list[Total]: ...

    def trim_totals(self, level: str, keep: int) -> None:
        """Removes the days that lie wholly beyond the level's newest `keep` lines."""

    def close(self) -> None: ...
