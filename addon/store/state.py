"""The state that clients expect a server to hold: stored responses, and reasoning that a client has no field for."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crosswire.addon.store import Store
from crosswire.addon.store.backend import Unusable
from crosswire.addon.store.database import Database
from crosswire.addon.store.history import History
from crosswire.addon.store.keys import key_for
from crosswire.translation.losses import Loss
from crosswire.translation.stored import StoredHistory

_UNREAD = Loss("reasoning", "the store could not be read, so any signed reasoning of earlier turns is missing")

logger = logging.getLogger(__name__)


class Recalled(NamedTuple):
    reasoning: dict[str, str]  # By tool call id.
    loss: Loss | None = None  # To be listed with the request's own.


class State:
    """`scope` stands for the caller, who sees only what was stored under it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def history(self, scope: str, shapes: StoredHistory) -> History:
        """Make one for each request."""
        return History(self._store, scope, shapes)

    async def save_reasoning(self, scope: str, reasoning: Mapping[str, str]) -> None:
        """Takes it by tool call id. Never fails: what the store cannot take waits in memory."""
        records = {key_for(scope, "kept", call_id): text.encode() for call_id, text in reasoning.items()}
        if records:
            await self._store.run(lambda database: database.put(records))

    async def recall_reasoning(self, scope: str, call_ids: Sequence[str]) -> Recalled:
        """Never fails, since most tool calls have no reasoning saved, and must not depend on the store."""

        def read(database: Database) -> Recalled:
            keys = {key_for(scope, "kept", call_id): call_id for call_id in call_ids}
            loss = None
            try:
                found = database.get(keys)
            except Unusable as error:
                logger.warning("Stored reasoning could not be read (%s): %s", database.settings.name, error)
                found = database.backlog.get(keys)
                loss = _UNREAD
            return Recalled({keys[key]: value.decode() for key, value in found.items()}, loss)

        if not call_ids:
            return Recalled({})
        return await self._store.run(read)
