"""What all requests share."""

from collections.abc import Awaitable, Callable
from functools import partial

from crosswire.addon.config import Config
from crosswire.addon.gateway.prefix_cache import PrefixCache
from crosswire.addon.gateway.unpriced import budget_gaps
from crosswire.addon.ingress.request import Answer, Incoming
from crosswire.addon.provider.auth import Logins
from crosswire.addon.provider.lessons import Lessons
from crosswire.addon.provider.model_lists import ModelLists
from crosswire.addon.provider.server_window import ServerWindows
from crosswire.addon.routing.estimates import Estimates
from crosswire.addon.routing.failover import Balancer
from crosswire.addon.store import open_store
from crosswire.addon.store.owners import Owners
from crosswire.addon.store.state import State
from crosswire.addon.telemetry.activity import Activity
from crosswire.addon.telemetry.budgets import Budgets
from crosswire.addon.telemetry.ledger import Ledger
from crosswire.addon.telemetry.metrics import Metrics
from crosswire.addon.upstream.interface import Endpoint, Sender


class Services:
    def __init__(self, config: Config, send: Sender, keeps_flows: Callable[[], bool]) -> None:
        self.config = config
        self.send = send
        self.keeps_flows = keeps_flows
        self.balancer = Balancer()
        self.lessons = Lessons()
        self.estimates = Estimates()
        self.logins = Logins()
        self.windows = ServerWindows(send)
        self.model_lists = ModelLists(send)
        self.absent_counters: set[tuple[Endpoint, str]] = set()  # Token counters, each with a model's name.
        self.metrics = Metrics()
        self.prefixes = PrefixCache(config.prefix_cache_bytes, self.metrics.count_reused)
        self._store = open_store(config.store, config.store_days, config.store_bytes)
        self.state = State(self._store)
        self.owners = Owners(self._store)
        self.ledger = Ledger(self._store)
        self.activity = Activity()
        self.budgets = Budgets(self.ledger)
        self.budgets.configure(config.budgets, partial(budget_gaps, config))
        self.status_page: Callable[[Incoming], Awaitable[Answer]] | None = None  # `web/` supplies it.

    def reconfigure(self, config: Config) -> None:
        """Forgets what was learnt about providers, since the new settings may have made it untrue."""
        self.config = config
        self.prefixes.max_bytes = config.prefix_cache_bytes
        self.lessons.clear()
        self.logins = Logins()
        self.absent_counters.clear()
        self._store.reconfigure(config.store, config.store_days, config.store_bytes)
        self.budgets.configure(config.budgets, partial(budget_gaps, config))

    async def close(self) -> None:
        self.budgets.close()
        await self._store.close()
