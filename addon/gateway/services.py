"""What all requests share."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from math import ceil

from crosswire.addon.config import Config
from crosswire.addon.ingress.request import Answer
from crosswire.addon.provider.mend import Mends
from crosswire.addon.routing.failover import Balancer
from crosswire.addon.store import Store, open_store
from crosswire.addon.store.state import State
from crosswire.addon.telemetry import redaction
from crosswire.addon.telemetry.metrics import Metrics
from crosswire.addon.telemetry.usage import Ledger
from crosswire.addon.upstream.interface import Endpoint, Sender
from crosswire.protocol import RESPONSES, Header, Protocol, jsonio
from crosswire.translation import Failure, error_body

logger = logging.getLogger(__name__)

_DEFAULT_WAIT_SECONDS = 5


class Services:
    def __init__(self, config: Config, send: Sender, keeps_flows: Callable[[], bool]) -> None:
        self.config, self.send, self.keeps_flows = config, send, keeps_flows
        self.balancer, self.mends, self.metrics = Balancer(), Mends(), Metrics()
        self.without_counter: set[tuple[Endpoint, str]] = set()  # Models whose tokens turned out not to be counted.
        self._stores: list[Store] = []
        self._open_store()

    def reconfigure(self, config: Config) -> None:
        old, self.config = self.config, config
        self.without_counter.clear()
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
        self.state, self.ledger = State(store), Ledger(store)
        self._stores.append(store)


def error_answer(protocol: Protocol, failure: Failure, config: Config, headers: Sequence[Header] = ()) -> Answer:
    named = dict(headers)
    if failure.retry_after is not None:
        named[b"retry-after"] = b"%d" % ceil(failure.retry_after)  # Not every client reads a date or a fraction.
    elif failure.status == 429 and protocol == RESPONSES and failure.code != "insufficient_quota":
        named[b"retry-after"] = b"%d" % _DEFAULT_WAIT_SECONDS  # Without it, Codex gives up.
    if failure.status == 407:
        named[b"proxy-authenticate"] = b'Basic realm="Crosswire"'
    body = redaction.scrub_error(jsonio.dumps(error_body(protocol, failure)), config.secrets)
    return Answer(failure.status, body, list(named.items()))
