"""Who owns what a provider holds, such as a container, where several people reach that provider through one key."""

from collections.abc import Collection, Mapping

from crosswire.addon.store import Store
from crosswire.addon.store.database import Database
from crosswire.addon.store.keys import key_for
from crosswire.translation.failure import Failure


class Owners:
    """An id belongs to the caller who was given it, or else to the first who names it. `scope` stands for a caller."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def claim(self, scope: str, fields_by_id: Mapping[str, str]) -> None:
        """Raises `Failure` if an id is another caller's, or if the store cannot tell."""
        fields_by_key = {_key(held_id): field for held_id, field in fields_by_id.items()}

        def check_and_record(database: Database) -> None:
            owners = database.get(fields_by_key)
            for key, owner in owners.items():
                if owner != scope.encode():
                    field = fields_by_key[key]
                    raise Failure(404, f"{field}: what it names does not belong to this API key.", param=field)
            _record(database, scope, fields_by_key.keys() - owners.keys())

        await self._store.run(check_and_record)

    async def give(self, scope: str, held_id: str) -> None:
        """Never fails: what the store cannot take waits in memory."""
        await self._store.run(lambda database: _record(database, scope, [_key(held_id)]))


def _record(database: Database, scope: str, keys: Collection[str]) -> None:
    if keys:
        database.put(dict.fromkeys(keys, scope.encode()))


def _key(held_id: str) -> str:
    return key_for("", "owned", f"held:{held_id}")  # Under no scope, so that every caller finds it.
