"""A caller's stored responses, for a protocol whose clients leave their history on the server.

A provider's issuer tag plays two parts here:

- `holder` names a provider that holds responses itself, and is therefore sent its own ids in place of their history.
- `shared` names a provider that several people reach through one key. It cannot tell them apart, so it is sent only
  the ids that belong to this caller.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from crosswire.addon.store import Store
from crosswire.addon.store.backend import TooLarge, Unusable
from crosswire.addon.store.database import Database
from crosswire.addon.store.keys import key_for
from crosswire.addon.store.responses import MAX_EXPANDED_BYTES, MAX_VALUES, Missing, Record, Responses, Stored
from crosswire.protocol import Json, jsonio
from crosswire.translation.failure import Failure
from crosswire.translation.stored import StoredHistory

_GONE = "It was never stored for this API key, has expired or was deleted."
_BROKEN = "Part of its history has expired, was deleted or is held only by another provider."
_NOT_YOURS = "It does not belong to this API key."
_TOO_LARGE = (
    f"With its stored history written out, the request is larger than {MAX_EXPANDED_BYTES >> 20} MiB "
    f"or has more than {MAX_VALUES:,} JSON values, the most that Crosswire takes."
)


class History:
    """Lives for one request."""

    def __init__(self, store: Store, scope: str, shapes: StoredHistory) -> None:
        self._store = store
        self._scope = scope
        self._shapes = shapes
        # The records that `expand` read. With them, `remember` works even if the store has gone down in between.
        self._read: dict[str, bytes] = {}

    async def expand(self, payload: Json, holder: str | None, shared: str | None = None) -> Json:
        """The request with its history written out, except for what the provider may look up itself."""
        if shared is None and not self._shapes.refers_to_state(payload):
            return payload

        def read(database: Database) -> Json:
            self._read = {}
            expansion = _Expansion(database, self._scope, self._shapes, self._read, holder=holder, shared=shared)
            return expansion.run(payload)

        return await self._run(read)

    async def remember(self, payload: Json, response: Json, holder: str | None, shared: str | None = None) -> bool:
        """Stores a response if its request, as the client sent it, asks for that. Never fails for the store's sake.

        Returns False if it should have been stored and was not. It then waits in memory, if there is room.
        """
        shapes = self._shapes
        # An unfinished response is the provider's to give.
        is_wanted = shapes.wants_storing(payload) and shapes.is_finished(response)
        response_id = shapes.response_id(response)

        def write(database: Database) -> bool:
            records = self._ownership(response, shared)
            if is_wanted and response_id is not None:
                records |= self._records(database, payload, response_id, response, holder)
                return database.put(records, needed=self._read)
            if records:
                database.put(records)
            return not is_wanted

        if not is_wanted and shared is None:
            return True
        try:
            return await self._run(write)
        except Failure:
            return False

    async def retrieve(self, response_id: str) -> Json:
        def read(database: Database) -> Json:
            responses = Responses(database, self._scope, self._shapes, {})
            try:
                return responses.response(self._require(responses, response_id))
            except Missing:
                raise self._shapes.response_not_found(response_id, _GONE) from None

        return await self._run(read)

    async def delete(self, response_id: str) -> Json:
        def remove(database: Database) -> None:
            responses = Responses(database, self._scope, self._shapes, {})
            record = self._require(responses, response_id)
            responses.delete(response_id, record)
            if record["issuer"] is not None:
                database.put({key_for(self._scope, "deleted", response_id): b""})

        await self._run(remove)
        return self._shapes.deleted(response_id)

    async def input_items(self, response_id: str, query: Mapping[str, str]) -> Json:
        """One page of all that the model was given, earlier turns included."""

        def read(database: Database) -> Json:
            responses = Responses(database, self._scope, self._shapes, {})
            try:
                keys = responses.history(self._require(responses, response_id), with_output=False)
            except Missing:
                raise self._shapes.response_not_found(response_id, _BROKEN) from None
            if responses.size(keys) > MAX_EXPANDED_BYTES:
                raise TooLarge
            return self._shapes.input_page(responses.load(keys), response_id, query)

        return await self._run(read)

    async def _run[T](self, operation: Callable[[Database], T]) -> T:
        try:
            return await self._store.run(operation)
        except TooLarge:
            raise Failure(413, _TOO_LARGE) from None

    def _require(self, responses: Responses, response_id: str) -> Record:
        record = responses.find(response_id)
        if record is None:
            raise self._shapes.response_not_found(response_id, _GONE)
        return record

    def _records(
        self, database: Database, payload: Json, response_id: str, response: Json, holder: str | None
    ) -> dict[str, bytes]:
        shapes = self._shapes
        responses = Responses(database, self._scope, shapes, self._read)
        inputs = list(shapes.inputs(payload))
        references = _references(shapes, inputs)
        # Too large to read means that the provider looked them up. They then stay references.
        with suppress(TooLarge):
            known = responses.find_items(references.values())
            for place, item_id in references.items():
                if item_id in known:
                    inputs[place] = Stored(known[item_id]["content"])
        return responses.prepare(
            response_id,
            response,
            inputs,
            previous_id=shapes.previous_id(payload),
            issuer=holder,
            whole=shapes.conversation_id(payload) is None,
        )

    def _ownership(self, response: Json, shared: str | None) -> dict[str, bytes]:
        """Empty records for the ids that a shared provider gave to this caller."""
        if shared is None:
            return {}
        given = [self._shapes.item_id(item) for item in self._shapes.split(response).outputs]
        if not self._shapes.is_finished(response):  # A finished one has a record of its own.
            given.append(self._shapes.response_id(response))
        return {_owned_key(self._scope, shared, each): b"" for each in given if each is not None}


class _Expansion:
    """Writes out one request's history, on the store's thread."""

    def __init__(
        self,
        database: Database,
        scope: str,
        shapes: StoredHistory,
        read: dict[str, bytes],
        *,
        holder: str | None,
        shared: str | None,
    ) -> None:
        self._database = database
        self._scope = scope
        self._shapes = shapes
        self._responses = Responses(database, scope, shapes, read)
        self._holder = holder
        self._shared = shared
        self._size = 0

    def run(self, payload: Json) -> Json:
        if self._shapes.refers_to_state(payload):
            self._size = len(jsonio.dumps(payload))
            payload = self._expand_previous(payload)
            payload = self._expand_references(payload)
        if self._shared is not None:
            self._check_conversation(payload)
            payload = self._hide_others_ids(payload, self._shared)
        return payload

    def _expand_previous(self, payload: Json) -> Json:
        shapes = self._shapes
        items = shapes.inputs(payload)
        previous_id = shapes.previous_id(payload)
        if previous_id is None:
            return payload
        record = self._responses.find(previous_id)
        if record is None:
            if not self._may_pass_unknown(previous_id):
                raise shapes.previous_not_found(previous_id, _GONE)
            return payload
        if self._is_held(record["issuer"]):
            # Reading the chain keeps it from expiring. Its next turn may go to another provider.
            with suppress(Missing, TooLarge):
                self._responses.history(record, with_output=True)
            return payload
        try:
            keys = self._responses.history(record, with_output=True)
        except Missing:
            raise shapes.previous_not_found(previous_id, _BROKEN) from None
        return shapes.with_inputs(shapes.without_previous(payload), self._load(keys) + items)

    def _may_pass_unknown(self, response_id: str) -> bool:
        """Whether the provider may be asked for a response that is not stored here."""
        if self._holder is None:
            return False
        if self._shared is not None:
            return bool(self._database.get([_owned_key(self._scope, self._shared, response_id)]))
        return not self._database.get([key_for(self._scope, "deleted", response_id)])

    def _expand_references(self, payload: Json) -> Json:
        items = list(self._shapes.inputs(payload))
        references = _references(self._shapes, items)
        if not references:
            return payload
        known = self._responses.find_items(references.values())
        keys = {}  # By the place of the reference that each replaces.
        for place, item_id in references.items():
            if item_id not in known:
                if self._holder is None or self._shared is not None:
                    raise self._shapes.item_not_found(item_id, _GONE)
            elif not self._is_held(known[item_id]["issuer"]):
                keys[place] = known[item_id]["content"]
        for place, item in zip(keys, self._load(list(keys.values())), strict=True):
            items[place] = item
        return self._shapes.with_inputs(payload, items)

    def _check_conversation(self, payload: Json) -> None:
        """Conversations are made at the provider, unseen. So the first caller to use one here becomes its owner."""
        conversation_id = self._shapes.conversation_id(payload)
        if conversation_id is None:
            return
        # Not by issuer: two providers' entries may lead to the same account.
        if not self._database.claim(key_for("", "conversation", conversation_id), self._scope):
            raise self._shapes.conversation_not_found(conversation_id, _NOT_YOURS)

    def _hide_others_ids(self, payload: Json, shared: str) -> Json:
        """A provider may fill an item in from its id alone, even one that is not a reference."""
        shapes = self._shapes
        items = list(shapes.inputs(payload))
        named = {}  # Ids, by the place of their item.
        for place, item in enumerate(items):
            item_id = shapes.item_id(item)
            if item_id is not None and shapes.reference_id(item) is None:
                named[place] = item_id
        if not named:
            return payload
        owned = self._owned_items(set(named.values()), shared)
        for place, item_id in named.items():
            if item_id not in owned:
                items[place] = shapes.with_unknown_id(items[place])
        return shapes.with_inputs(payload, items)

    def _owned_items(self, item_ids: set[str], shared: str) -> set[str]:
        keys = {_owned_key(self._scope, shared, item_id): item_id for item_id in item_ids}
        owned = {keys[key] for key in self._database.backlog.get(keys)}
        # A request that holds its whole history still works without these ids, so it does not fail with the store.
        with suppress(Unusable):
            owned.update(keys[key] for key in self._database.get(keys))
            # Items that were stored before the provider was shared have no record of ownership.
            stored = self._responses.find_items(item_ids - owned)
            owned.update(item_id for item_id, item in stored.items() if item["issuer"] == shared)
        return owned

    def _is_held(self, issuer: str | None) -> bool:
        return issuer is not None and issuer == self._holder

    def _load(self, keys: list[str]) -> list[Any]:
        """Counts before it parses, since one record may be named thousands of times."""
        self._size += self._responses.size(keys)
        if keys and self._size > MAX_EXPANDED_BYTES:
            raise TooLarge
        return self._responses.load(keys)


def _references(shapes: StoredHistory, items: list[Any]) -> dict[int, str]:
    """The ids that are referred to, by the place of the reference."""
    item_ids = map(shapes.reference_id, items)
    return {place: item_id for place, item_id in enumerate(item_ids) if item_id is not None}


def _owned_key(scope: str, issuer: str, given_id: str) -> str:
    return key_for(scope, "owned", f"{issuer}:{given_id}")
