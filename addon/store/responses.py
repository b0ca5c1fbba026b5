"""How responses are laid out as records. This is a stored format: see `backend.VERSION`.

Each item is stored once, under a digest of its content, however many requests repeat it. A response's record lists
the keys of its items and of the responses before it. Such lists would still grow with the square of a conversation, so
a long one is folded into pages, also stored by content, which one turn shares with the next. Reading a chain then
takes one call for each level of pages, not one for each turn.
"""

from collections.abc import Iterable
from itertools import batched, chain
from typing import Any, NamedTuple, TypedDict

from crosswire.addon.store.backend import TooLarge
from crosswire.addon.store.database import Database
from crosswire.addon.store.keys import key_for
from crosswire.protocol import Json, jsonio
from crosswire.translation.stored import ResponseParts, StoredHistory

# The most that a request may come to once its history is written out.
MAX_EXPANDED_BYTES = 64 << 20
# Parsed, a value takes far more memory than its bytes. Real histories are mostly long strings.
MAX_VALUES = 2_000_000
# Leaves room for the records that list the items.
_MAX_READ_BYTES = MAX_EXPANDED_BYTES + (16 << 20)
_PAGE_LENGTH = 16
_PAGE_MARK = "+"


class Record(TypedDict):
    response: Json  # Without its output and echoed fields.
    issuer: str | None  # The provider that holds this response too.
    whole: bool  # False if some of its history was never stored here.
    earlier: list[str]
    input: list[str]
    output: list[str]
    echoed: dict[str, str]


class Item(TypedDict):
    content: str  # A key.
    issuer: str | None  # The provider that holds this item too.


class Stored(NamedTuple):
    """Stands for an input item that the store already has."""

    key: str


class Missing(Exception):
    """Something that a record points to has expired, been evicted or been deleted."""


class Responses:
    """One caller's responses, for the length of one operation. Whatever is read counts as used."""

    def __init__(self, database: Database, scope: str, shapes: StoredHistory, read: dict[str, bytes]) -> None:
        """`read` has the records that are already known, and gets those that are read here."""
        self._database = database
        self._scope = scope
        self._shapes = shapes
        self._read = read
        self._written: dict[str, bytes] = {}

    def find(self, response_id: str) -> Record | None:
        key = key_for(self._scope, "response", response_id)
        self._fetch([key])
        if key not in self._read:
            return None
        record: Record = self._value(key)
        return record

    def find_items(self, item_ids: Iterable[str]) -> dict[str, Item]:
        keys = {item_id: key_for(self._scope, "item", item_id) for item_id in item_ids}
        self._fetch(keys.values())
        items: dict[str, Item] = {item_id: self._value(key) for item_id, key in keys.items() if key in self._read}
        self._fetch(item["content"] for item in items.values())
        return {item_id: item for item_id, item in items.items() if item["content"] in self._read}

    def response(self, record: Record) -> Json:
        self._fetch([*record["output"], *record["echoed"].values()])
        echoed = {field: self._value(key) for field, key in record["echoed"].items()}
        outputs = self.load(self._fetch_list(record["output"]))
        return self._shapes.join(ResponseParts(record["response"], outputs, echoed))

    def history(self, record: Record, *, with_output: bool) -> list[str]:
        """The key of every item that led to this response, oldest first."""
        if not record["whole"]:
            raise Missing
        earlier: list[Record] = self.load(self._fetch_list(record["earlier"]))
        # Reading the echoed fields keeps them from expiring, so that each turn can still be retrieved.
        self._fetch(key for turn in [*earlier, record] for key in turn["echoed"].values())
        keys = [key for turn in earlier for key in turn["input"] + turn["output"]]
        keys += record["input"]
        if with_output:
            keys += record["output"]
        return self._fetch_list(keys)

    def size(self, keys: list[str]) -> int:
        """Of records that have been read, counting each as often as it is named."""
        return sum(len(self._read[key]) for key in keys)

    def load(self, keys: list[str]) -> list[Any]:
        may_have_too_many = self.size(keys) > MAX_VALUES  # Far quicker to find out.
        if may_have_too_many and self._count_values(keys) > MAX_VALUES:
            raise TooLarge
        return [self._value(key) for key in keys]

    def _count_values(self, keys: list[str]) -> int:
        """Every value follows a comma or an opening bracket. Those inside strings count too."""
        values = {key: sum(map(self._read[key].count, b",[{")) for key in set(keys)}
        return sum(values[key] for key in keys)

    def prepare(
        self,
        response_id: str,
        response: Json,
        inputs: list[Any],
        *,
        previous_id: str | None,
        issuer: str | None,
        whole: bool,
    ) -> dict[str, bytes]:
        """The records to put for a new response."""
        key = key_for(self._scope, "response", response_id)
        earlier: list[str] = []
        if whole and previous_id is not None:
            earlier = self._chain_to(previous_id)
            # A provider that repeats an id overwrites a turn of the chain.
            if not earlier or key in earlier:
                whole = False
                earlier = []
        parts = self._shapes.split(response)
        record = Record(
            response=parts.head,
            issuer=issuer,
            whole=whole,
            earlier=self._fold(earlier),
            input=self._fold([self._add(item) for item in inputs]),
            output=self._fold([self._add(item) for item in parts.outputs]),
            echoed={field: self._add(value) for field, value in parts.echoed.items()},
        )
        for item_key, item in self._by_item_key(parts.outputs).items():
            self._written[item_key] = jsonio.dumps(Item(content=self._add(item), issuer=issuer))
        return {key: jsonio.dumps(record), **self._written}

    def delete(self, response_id: str, record: Record) -> None:
        """Lets go of what `prepare` wrote. Content that another response holds too stays until that one goes."""
        outputs = self._unfold(record["output"])
        held = {*self._unfold(record["input"]), *outputs, *record["echoed"].values()}
        self._unfold(record["earlier"])
        held.update(filter(_is_page, self._read))
        self._fetch(outputs)
        held.update(self._by_item_key(self._value(key) for key in outputs if key in self._read))
        self._database.delete(key_for(self._scope, "response", response_id), held)

    def _chain_to(self, response_id: str) -> list[str]:
        """The keys of a response and of all those before it, or none if the chain is broken."""
        record = self.find(response_id)
        if record is None or not record["whole"]:
            return []
        earlier = self._unfold(record["earlier"])
        if any(map(_is_page, earlier)):
            return []
        return [*earlier, key_for(self._scope, "response", response_id)]

    def _by_item_key(self, items: Iterable[Any]) -> dict[str, Json]:
        named = {}
        for item in items:
            item_id = self._shapes.item_id(item)
            if item_id is not None:
                named[key_for(self._scope, "item", item_id)] = item
        return named

    def _add(self, value: object, mark: str = "") -> str:
        if type(value) is Stored:
            self._written[value.key] = self._read[value.key]  # Written again, so that it gains a holder.
            return value.key
        data = jsonio.dumps(value)
        key = mark + key_for(self._scope, "content", data)
        self._written[key] = data
        return key

    def _fold(self, keys: list[str]) -> list[str]:
        while len(keys) > _PAGE_LENGTH:
            keys = [self._add(page, _PAGE_MARK) for page in batched(keys, _PAGE_LENGTH)]
        return keys

    def _unfold(self, keys: list[str]) -> list[str]:
        """A missing page stays in the list, in place of its keys."""
        while True:
            self._fetch(filter(_is_page, keys))
            pages = {key: self._value(key) for key in set(keys) if _is_page(key) and key in self._read}
            if not pages:
                return keys
            keys = list(chain.from_iterable(pages.get(key, [key]) for key in keys))
            if len(keys) > MAX_VALUES:
                raise TooLarge

    def _fetch_list(self, folded: list[str]) -> list[str]:
        """Reads every record of a folded list, and returns their keys."""
        keys = self._unfold(folded)
        self._fetch(keys)
        if not all(key in self._read for key in keys):
            raise Missing
        return keys

    def _fetch(self, keys: Iterable[str]) -> None:
        wanted = {key for key in keys if key not in self._read}
        if wanted:
            room = _MAX_READ_BYTES - sum(map(len, self._read.values()))
            self._read.update(self._database.get(wanted, room))

    def _value(self, key: str) -> Any:
        if key not in self._read:
            raise Missing
        return jsonio.loads(self._read[key])


def _is_page(key: str) -> bool:
    return key.startswith(_PAGE_MARK)
