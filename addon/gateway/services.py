"""What all requests share."""

import logging
from collections.abc import Awaitable, Callable, Sequence

from crosswire.addon.config import Config
from crosswire.addon.provider.auth import Logins
from crosswire.addon.provider.lessons import Lessons
from crosswire.addon.routing.failover import Balancer
from crosswire.addon.store import Store, open_store
from crosswire.addon.store.state import State
from crosswire.addon.telemetry.metrics import Metrics
from crosswire.addon.telemetry.usage import Ledger
from crosswire.addon.upstream.interface import Endpoint, Sender
from crosswire.translation import Failure

logger = logging.getLogger(__name__)


class Services:
    def __init__(self, config: Config, send: Sender, keeps_flows: Callable[[], bool]) -> None:
        self.config = config
        self.send = send
        self.keeps_flows = keeps_flows
        self.balancer = Balancer()
        self.lessons = Lessons()
        self.logins = Logins(send)
        self.metrics = Metrics()
        self.absent_counters: set[tuple[Endpoint, str]] = set()  # Token counters, each with a model's name.
        self._stores: list[Store] = []
        self._open_store()

    def reconfigure(self, config: Config) -> None:
        old = self.config
        self.config = config
        self.lessons.clear()
        self.logins = Logins(self.send)
        self.absent_counters.clear()
        if (old.store, old.store_days, old.store_bytes) != (config.store, config.store_days, config.store_bytes):
            self._open_store()  # Requests under way still hold the old one.

    async def close(self) -> None:
        for store in self._stores:
            await store.close()

    async def recall(self, scope: str, call_ids: Sequence[str]) -> dict[str, str]:
        """Most requests need nothing that is stored, so they go on without it."""
        try:
            return await self.state.recall(scope, call_ids)
        except Failure as failure:
            logger.warning("Stored reasoning could not be read: %s", failure)
            return {}

    async def stored(self, write: Awaitable[None]) -> None:
        """A reply that has been paid for is delivered even if it cannot be stored. Asking for it later is an error."""
        try:
            await write
        except Failure as failure:
            logger.warning("A reply could not be stored: %s", failure)

    def _open_store(self) -> None:
        store = open_store(self.config.store, self.config.store_days, self.config.store_bytes)
        self.state = State(store)
        self.ledger = Ledger(store)
        self._stores.append(store)
