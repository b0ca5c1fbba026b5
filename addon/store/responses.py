"""How responses lie in the store. This is a stored format: see `backend.VERSION`.

Each item is stored once, under a digest of its content, however many requests repeat it. A response's record lists
the keys of its items and of the responses before it. Such lists would still grow with the square of a conversation, so
a long one is folded into pages, also stored by content, which one turn shares with the next. Reading a chain then
takes one call for each level of pages, not one for each turn.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import batched, chain
from typing import Any, Literal, NamedTuple, TypedDict

from crosswire.addon.store.backend import Backend
from crosswire.protocol import Json, jsonio

_PAGE_LENGTH = 16
_PAGE_MARK = "+"
# A response repeats these from its request, and they are large and seldom change.
_ECHOED = ("instructions", "tools", "text")


def key_for(scope: str, kind: Literal["response", "item", "content", "kept"], name: str | bytes) -> str:
    data = name.encode(errors="surrogatepass") if isinstance(name, str) else name
    digest = _begun(scope, kind).copy()
    digest.update(data)
    return digest.hexdigest()


@lru_cache(maxsize=64)  # One request asks for hundreds of keys.
def _begun(scope: str, kind: str) -> blake2b:
    return blake2b(f"{kind}:{len(scope)}:{scope}".encode(), digest_size=16)


class Record(TypedDict):
    response: Json  # Without its output and echoed fields.
    issuer: str | None  # The provider that holds this response too.
    whole: bool  # False if some of its history was never stored here.
    earlier: list[str]
    input: list[str]
    output: list[str]
    echoed: dict[str, str]


class Item(NamedTuple):
    value: Json
    issuer: str | None


class Missing(Exception):
    """Something that a record points to has expired, been evicted or been deleted."""


class Responses:
    """One caller's responses, for the length of one operation. Whatever is read counts as used."""

    def __init__(self, backend: Backend, scope: str) -> None:
        self._backend, self._scope = backend, scope
        self._read: dict[str, bytes] = {}
        self._written: dict[str, bytes] = {}

    def find(self, response_id: str) -> Record | None:
        key = key_for(self._scope, "response", response_id)
        self._fetch([key])
        return self._value(key) if key in self._read else None

    def find_items(self, ids: Iterable[str]) -> dict[str, Item]:
        keys = {item_id: key_for(self._scope, "item", item_id) for item_id in ids}
        self._fetch(keys.values())
        entries = {item_id: self._value(key) for item_id, key in keys.items() if key in self._read}
        self._fetch(entry["content"] for entry in entries.values())
        return {
            item_id: Item(self._value(entry["content"]), entry["issuer"])
            for item_id, entry in entries.items()
            if entry["content"] in self._read
        }

    def response(self, record: Record) -> Json:
        self._fetch([*record["output"], *record["echoed"].values()])
        echoed = {field: self._value(key) for field, key in record["echoed"].items()}
        return {**record["response"], **echoed, "output": self._values(record["output"])}

    def history(self, record: Record, *, with_output: bool) -> list[Any]:
        """Every item that led to this response, oldest first."""
        if not record["whole"]:
            raise Missing
        turns: list[Record] = [*self._values(record["earlier"]), record]
        self._fetch(key for turn in turns for key in turn["echoed"].values())  # To keep each turn retrievable.
        keys = [key for turn in turns[:-1] for key in turn["input"] + turn["output"]] + record["input"]
        return self._values(keys + record["output"] if with_output else keys)

    def prepare(
        self, response: Json, inputs: list[Any], previous_id: str | None, issuer: str | None, *, whole: bool
    ) -> dict[str, bytes]:
        """The records to put for a new response."""
        key = key_for(self._scope, "response", response["id"])
        earlier: list[str] = []
        if previous_id is not None and (previous := self.find(previous_id)):
            earlier = [*self._unfold(previous["earlier"]), key_for(self._scope, "response", previous_id)]
            # A provider that repeats an id overwrites a turn of the chain.
            whole &= previous["whole"] and key not in earlier and not any(map(_is_page, earlier))
        elif previous_id is not None:
            whole = False
        outputs = _output(response)
        record = Record(
            response={field: value for field, value in response.items() if field not in ("output", *_ECHOED)},
            issuer=issuer,
            whole=whole,
            earlier=self._fold(earlier) if whole else [],
            input=self._fold([self._add(item) for item in inputs]),
            output=self._fold([self._add(item) for item in outputs]),
            echoed={field: self._add(response[field]) for field in _ECHOED if field in response},
        )
        for item_key, item in self._by_item_key(outputs).items():
            self._written[item_key] = jsonio.dumps({"content": self._add(item), "issuer": issuer})
        return {key: jsonio.dumps(record), **self._written}

    def delete(self, record: Record) -> None:
        """Lets go of what `prepare` wrote. Content that another response holds too stays until that one goes."""
        outputs = self._unfold(record["output"])
        held = {*self._unfold(record["input"]), *outputs, *record["echoed"].values()}
        self._unfold(record["earlier"])
        held.update(filter(_is_page, self._read))
        self._fetch(outputs)
        held.update(self._by_item_key(self._value(key) for key in outputs if key in self._read))
        self._backend.delete(key_for(self._scope, "response", record["response"]["id"]), held)

    def _by_item_key(self, items: Iterable[Any]) -> Mapping[str, Json]:
        named = (item for item in items if isinstance(item, dict) and isinstance(item.get("id"), str))
        return {key_for(self._scope, "item", item["id"]): item for item in named}

    def _add(self, value: object, mark: str = "") -> str:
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
            pages = {key: self._value(key) for key in keys if _is_page(key) and key in self._read}
            if not pages:
                return keys
            keys = list(chain.from_iterable(pages.get(key, [key]) for key in keys))

    def _values(self, folded: list[str]) -> list[Any]:
        keys = self._unfold(folded)
        self._fetch(keys)
        return [self._value(key) for key in keys]

    def _fetch(self, keys: Iterable[str]) -> None:
        if wanted := {key for key in keys if key not in self._read}:
            self._read.update(self._backend.get(wanted))

    def _value(self, key: str) -> Any:
        if key not in self._read:
            raise Missing
        return jsonio.loads(self._read[key])


def _is_page(key: str) -> bool:
    return key.startswith(_PAGE_MARK)


def _output(response: Json) -> Sequence[Any]:
    return output if isinstance(output := response.get("output"), list) else []
