"""Writes that the backend could not take. They wait in memory, where they can be read, until it can."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from crosswire.addon.store.backend import RECORD_OVERHEAD

MAX_BYTES = 128 << 20
# A write lists the keys of all that it needs. Their values are shared with other writes, and the list is not.
_BYTES_PER_LISTED_KEY = 8

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Write:
    new_keys: tuple[str, ...]  # The records to put.
    keys: tuple[str, ...]  # Those, and the older records that they point to.
    size: int  # Of all of them.
    made_at: float = field(default_factory=time.time)


class Backlog:
    def __init__(self) -> None:
        self._writes: dict[Write, None] = {}  # Oldest first.
        self._values: dict[str, bytes] = {}
        self._users: Counter[str] = Counter()  # How many writes need each key.
        self._size = 0

    def __len__(self) -> int:
        return len(self._writes)

    def writes(self) -> list[Write]:
        return list(self._writes)

    def get(self, keys: Collection[str]) -> dict[str, bytes]:
        if not self._values:
            return {}
        return {key: self._values[key] for key in keys if key in self._values}

    def add(self, write: Write, records: Mapping[str, bytes]) -> None:
        """`records` has a value for each of the write's keys. The oldest writes make room."""
        if write.size + _BYTES_PER_LISTED_KEY * len(write.keys) > MAX_BYTES:
            logger.warning("A reply that could not be stored is too large to wait in memory.")
            return
        self._writes[write] = None
        self._users.update(write.keys)
        self._size += _BYTES_PER_LISTED_KEY * len(write.keys)
        for key, value in records.items():
            self._set(key, value)
        while self._size > MAX_BYTES:
            self.remove(next(iter(self._writes)))
            logger.warning("The oldest reply that was waiting for the store has been dropped to make room.")

    def refresh(self, records: Mapping[str, bytes]) -> None:
        """Keeps an old value here from hiding a newer one that the backend has taken."""
        for key in self.get(records):
            self._set(key, records[key])

    def remove(self, write: Write) -> None:
        del self._writes[write]
        self._size -= _BYTES_PER_LISTED_KEY * len(write.keys)
        for key in write.keys:
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                self._size -= len(self._values.pop(key)) + RECORD_OVERHEAD

    def _set(self, key: str, value: bytes) -> None:
        if key in self._values:
            self._size -= len(self._values[key]) + RECORD_OVERHEAD
        self._values[key] = value
        self._size += len(value) + RECORD_OVERHEAD
