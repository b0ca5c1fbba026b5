"""What each request used, and what it cost. No prompt is kept."""

import re
import time
from dataclasses import dataclass, field
from functools import lru_cache

from crosswire.addon.store.usage_rows import UsageRow
from crosswire.addon.telemetry import totals
from crosswire.addon.telemetry.prices import Price
from crosswire.protocol import Protocol
from crosswire.translation.failure import shorten

_MAX_NAME_LENGTH = 200
_URL_SECRETS = re.compile(r"(?<=://)[^/]*@|[?#].*")


@dataclass(slots=True, kw_only=True)
class Outcome:
    """One client request, however many attempts it took."""

    status: int
    failed: bool = False  # A stream can fail after its status of 200.
    time: float = field(default_factory=time.time)
    requested_model: str = ""
    upstream_model: str = ""
    provider: str = ""
    base_url: str = ""
    price: Price | None = None  # The user's own.
    route: str = ""
    key: str = ""  # The access key's name.
    role: str = ""
    session: str = ""
    flow_id: str = ""
    client_protocol: Protocol | None = None
    provider_protocol: Protocol | None = None
    attempts: int = 0
    seconds: float = 0.0
    input_tokens: int = 0  # Includes those read from and written to the cache.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    hour_cache_write_tokens: int = 0  # Those of the writes that stay for an hour.
    output_tokens: int = 0  # Includes reasoning.
    reasoning_tokens: int = 0
    losses: int = 0

    @property
    def model(self) -> str:
        return shorten(self.upstream_model or self.requested_model, _MAX_NAME_LENGTH)

    def row(self) -> UsageRow:
        return UsageRow(
            int(self.time),
            _storable(self.model),
            _storable(self.provider),
            without_secrets(self.base_url),
            self.failed,
            self.input_tokens,
            self.cached_tokens,
            self.cache_write_tokens,
            self.output_tokens,
            self.reasoning_tokens,
            self.hour_cache_write_tokens,
            _storable(self.key),
            self.role,
            _storable(self.session[:_MAX_NAME_LENGTH]),
            self.price and tuple(self.price),
        )


def cost(outcome: Outcome) -> float | None:
    """In US dollars. The first call may load the price list, which takes about 0.2 s."""
    return totals.figures_of(outcome.row()).cost


@lru_cache(maxsize=256)
def without_secrets(base_url: str) -> str:
    return _URL_SECRETS.sub("", base_url)


def _storable(name: str) -> str:
    """Half of a surrogate pair cannot be written as UTF-8."""
    if name.isascii():
        return name
    return name.encode(errors="replace").decode()
