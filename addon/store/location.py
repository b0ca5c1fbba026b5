"""Where the store is, and which backend that means."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from crosswire.addon.store.backend import Backend, Unusable
from crosswire.addon.store.files import data_folder


@dataclass(frozen=True)
class Settings:
    location: str = field(repr=False)  # A path, or a URL that may hold a password.
    max_age: float  # In seconds.
    max_bytes: int

    @classmethod
    def of(cls, location: str | None, days: float, max_bytes: int) -> "Settings":
        location = (location or "").strip() or str(data_folder() / "store.sqlite3")
        return cls(location, days * 86_400, max_bytes)

    @property
    def name(self) -> str:
        """The path, or only the URL's scheme, so that it is safe to show."""
        scheme, is_url, _ = self.location.partition("://")
        if is_url:
            return scheme.lower()
        return self.location

    def connect(self) -> Backend:
        """The backends are imported here, so that a proxy which stores nothing starts without them."""
        _, is_url, address = self.location.partition("://")
        if not is_url:
            from crosswire.addon.store.sqlite import SqliteBackend

            return SqliteBackend(Path(os.path.expanduser(self.location)), self.max_age, self.max_bytes)
        if self.name not in ("redis", "rediss"):
            raise Unusable("`store` must be a file's path, or a redis:// or rediss:// URL")
        try:
            from crosswire.addon.store.redis import RedisBackend
        except ImportError:
            raise Unusable("the redis package is missing; install Crosswire with its extra, crosswire[redis]") from None
        return RedisBackend(f"{self.name}://{address}", self.max_age, self.max_bytes)
