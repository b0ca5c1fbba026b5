"""Remembers the start of each conversation, so that a request costs little more than its newest turns.

An agent sends its whole history again on every turn. If a request's history begins with bytes that are known here, only
the rest is parsed, and the known items come back as the very same objects. By those, translation recognises its own
earlier work (`translation/prefix.py`), and the provider's request is joined from JSON that was written before
(`translation/settled.py`). The result is byte for byte what it would have been.

A conversation is remembered only once it has come back, only for its own caller, and only in memory.
"""

import json
import re
import secrets
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

from crosswire.addon.provider.bounded import forget_oldest
from crosswire.addon.store.state import Recalled
from crosswire.protocol import Json, Protocol, WireError, jsonio
from crosswire.translation import Context, Exchange, Target
from crosswire.translation.prefix import NO_PREFIX, Prefix
from crosswire.translation.settled import Settled, settled_count, text_of
from crosswire.translation.wire import Wire

MIN_REQUEST_BYTES = 8 << 10  # A shorter request is translated sooner than it is looked up.
IDLE_SECONDS = 300  # As long as providers cache a prompt.
RECALL_SECONDS = 60  # Then all saved reasoning is read again, since only reading keeps it from expiring.

_MAX_ENTRIES = 256
_MAX_SIGHTINGS = 1024
_MAX_TRANSLATIONS = 2  # Of one conversation: for its provider, and for a fallback.
_UNSETTLED_ROUNDS = 2  # Clients move their cache markers among the last messages.
_WAIT_AFTER_WASTE = 32  # After an entry that was never used, this many chances to make another are passed up.
_FEWEST_COPIES = 3  # Of an item: as the client wrote it, parsed, and as JSON again.
_BYTES_PER_VALUE = 256
_BEFORE_OBJECT = re.compile(r"[\s,]*(?=\{)")
_DECODER = json.JSONDecoder()
# Stands for the known items while the rest is parsed. No client can guess it.
_STAND_IN = secrets.token_hex(16)


class _Key(NamedTuple):
    """A conversation has one history at a time. A new one, as after an edit, takes the place of the old."""

    scope: str
    protocol: Protocol
    name: int


class _Sighting(NamedTuple):
    """Enough of a history to tell, most likely, whether the next request goes on from it."""

    place: int
    item_hash: int


class _ItemSize(NamedTuple):
    text_bytes: int
    memory_bytes: int


class _Translation(NamedTuple):
    prefix: Prefix = NO_PREFIX
    written_memory: int = 0
    other_memory: int = 0


class _Recall(NamedTuple):
    """What the store had for the tool calls of an entry's first items."""

    length: int
    reasoning: dict[str, str]
    first_read_at: float


@dataclass(slots=True)
class _Entry:
    """What is known of one conversation."""

    key: _Key
    text: bytearray = field(default_factory=bytearray)  # The items, as the client wrote them.
    items: list[Settled] = field(default_factory=list)
    items_memory: int = 0
    recall: _Recall | None = None
    translations: list[_Translation] = field(default_factory=list)  # The first provider's, then a fallback's.
    used_at: float = 0.0
    turns_to_wait: int = _WAIT_AFTER_WASTE  # Before it may be replaced. Zero once it has been of use.

    def memory(self) -> int:
        translated = sum(each.written_memory + each.other_memory for each in self.translations)
        recalled = 0
        if self.recall:
            recalled = sum(map(sys.getsizeof, self.recall.reasoning.values()))
        return sys.getsizeof(self.text) + self.items_memory + translated + recalled

    def place_for(self, provider: Protocol, target: Target) -> int:
        """Where the translation for this model is, or else is to go."""
        for place, translation in enumerate(self.translations):
            if translation.prefix.is_for(provider, target):
                return place
        return min(len(self.translations), _MAX_TRANSLATIONS - 1)

    def copy_for(self, key: _Key) -> "_Entry":
        return replace(self, key=key, text=self.text[:], items=self.items[:], translations=self.translations[:])


class PrefixCache:
    def __init__(self, max_bytes: int, count_reused: Callable[[int], None] = lambda items: None) -> None:
        self.max_bytes = max_bytes
        self.count_reused = count_reused
        self._entries: dict[_Key, _Entry] = {}  # The one that was used longest ago is first.
        self._sizes: dict[_Key, int] = {}
        self._sightings: dict[_Key, _Sighting] = {}

    @property
    def size(self) -> int:
        return sum(self._sizes.values())

    def trim(self) -> None:
        """Forgets the conversations that are idle, or for which there is no room."""
        idle_since = time.monotonic() - IDLE_SECONDS
        while self._entries:
            oldest = next(iter(self._entries.values()))
            is_full = self.size > self.max_bytes or len(self._entries) > _MAX_ENTRIES
            if not is_full and oldest.used_at > idle_since:
                return
            self._forget(oldest.key)

    def find(self, scope: str, protocol: Protocol, text: bytes, start: int) -> _Entry | None:
        """The caller's entry whose items stand in `text` at `start`."""
        for key, entry in reversed(self._entries.items()):
            if key.scope == scope and key.protocol == protocol and text.startswith(entry.text, start):
                return entry
        return None

    def note_hit(self, entry: _Entry) -> None:
        self.count_reused(len(entry.items))
        entry.turns_to_wait = 0
        # A second conversation with the same first message must not replace this one while it is in use.
        self._sightings.pop(entry.key, None)

    def note_miss(self, key: _Key, history: list[Any], settled_length: int) -> bool:
        """Returns whether the conversation is now worth an entry.

        Making one costs as much as two requests. That is wasted on a request that comes only once, and on a client
        that changes an early message on every turn.
        """
        earlier = self._sightings.pop(key, None)
        self._sightings[key] = _sight(history, settled_length - 1)
        forget_oldest(self._sightings, keep=_MAX_SIGHTINGS)
        if earlier is None or earlier.place >= len(history) or earlier != _sight(history, earlier.place):
            return False
        entry = self._entries.get(key)
        if entry and entry.turns_to_wait:
            entry.turns_to_wait -= 1
            return False
        return True

    def keep(self, entry: _Entry) -> None:
        """For an entry that has just been used, and may have grown."""
        self._forget(entry.key)
        while entry.translations and entry.memory() > self.max_bytes:
            entry.translations.pop()
        entry.used_at = time.monotonic()
        self._entries[entry.key] = entry
        self._sizes[entry.key] = entry.memory()
        self.trim()

    def _forget(self, key: _Key) -> None:
        self._entries.pop(key, None)
        self._sizes.pop(key, None)


class Reuse:
    """One request's use of the cache. `scope` gives what stands for the caller."""

    def __init__(self, cache: PrefixCache, scope: Callable[[], str], wire: Wire) -> None:
        self._cache = cache
        self._scope = scope
        self._wire = wire
        self._entry: _Entry | None = None

    def parse(self, text: bytes) -> Any:
        """Gives what `jsonio.loads` would."""
        return self._read(text, jsonio.loads)

    def with_known_items(self, payload: Json, text: bytes) -> Json:
        """For a request that was put together here, such as from a stored history. `text` is its JSON."""
        read: Json = self._read(text, lambda _: payload)
        return read

    async def recall(self, payload: Json, read_store: Callable[[list[str]], Awaitable[Recalled]]) -> Recalled:
        """The reasoning that was saved with the history's tool calls. The store is asked only about the new ones."""
        wire = self._wire
        entry = self._entry
        if entry is None:
            return await read_store(wire.call_ids(payload))
        now = time.monotonic()
        earlier = entry.recall
        if earlier is None or now - earlier.first_read_at > RECALL_SECONDS:
            earlier = _Recall(0, {}, now)
        history = payload[wire.history_field]
        settled = settled_count(history, known=earlier.length)
        newly_settled_ids = wire.call_ids({wire.history_field: history[earlier.length : settled]})
        unsettled_ids = wire.call_ids({wire.history_field: history[settled:]})
        read = await read_store(newly_settled_ids + unsettled_ids)
        if not read.loss:
            lasting = {call_id: read.reasoning[call_id] for call_id in newly_settled_ids if call_id in read.reasoning}
            entry.recall = _Recall(settled, earlier.reasoning | lasting, earlier.first_read_at)
            self._cache.keep(entry)
        return Recalled(earlier.reasoning | read.reasoning, read.loss)

    def translate(self, provider: Protocol, payload: Json, context: Context) -> Exchange:
        entry = self._entry
        if entry is None:
            return Exchange(self._wire.name, provider, payload, context)
        place = entry.place_for(provider, context.target)
        earlier = _Translation()
        if place < len(entry.translations):
            earlier = entry.translations[place]
        exchange = Exchange(self._wire.name, provider, payload, context, earlier.prefix)

        # A fallback's translation for which there is no room would be made and thrown away on every turn.
        is_new_fallback = place > 0 and not earlier.prefix.length
        if is_new_fallback and entry.memory() + entry.translations[0].written_memory > self._cache.max_bytes:
            return exchange
        prefix = exchange.next_prefix()
        if prefix.length and prefix is not earlier.prefix:
            entry.translations[place : place + 1] = [_measured(prefix, earlier)]
            self._cache.keep(entry)
        return exchange

    def _read(self, text: bytes, parse_whole: Callable[[bytes], Any]) -> Any:
        self._entry = None
        if len(text) < MIN_REQUEST_BYTES or not self._cache.max_bytes:
            return parse_whole(text)
        opening = re.search(rb'"%b"\s*:\s*\[' % self._wire.history_field.encode(), text)
        if opening is None:
            return parse_whole(text)
        scope = self._scope()
        start = opening.end()
        payload = self._read_after_known_items(scope, text, start)
        if payload:
            return payload
        whole = parse_whole(text)
        if isinstance(whole, dict):
            self._remember_if_worth_it(scope, whole, text, start)
        return whole

    def _read_after_known_items(self, scope: str, text: bytes, start: int) -> Json | None:
        entry = self._cache.find(scope, self._wire.name, text, start)
        if entry is None:
            return None
        payload = self._parse_around(text, start, start + len(entry.text))
        if payload is None:
            return None
        payload[self._wire.history_field][:1] = entry.items
        key = self._key(scope, payload)
        if key != entry.key:
            entry = entry.copy_for(key)  # A sub-agent begins with its parent's history, and both go on.
        self._cache.note_hit(entry)
        self._add_settled_items(entry, payload, text, start)
        return payload

    def _parse_around(self, text: bytes, start: int, end: int) -> Json | None:
        """The request with a stand-in for these bytes. None unless they are indeed the start of its history."""
        with suppress(WireError):
            payload = jsonio.loads(b'%b"%b"%b' % (text[:start], _STAND_IN.encode(), text[end:]))
            if isinstance(payload, dict):
                history = payload.get(self._wire.history_field)
                if isinstance(history, list) and history[:1] == [_STAND_IN]:
                    return payload
        return None

    def _key(self, scope: str, payload: Json) -> _Key:
        """Sub-agents may share their parent's session, and sessions may share their first message."""
        wire = self._wire
        name = hash((wire.conversation_key(payload), jsonio.dumps(wire.opening_words(payload))))
        return _Key(scope, wire.name, name)

    def _remember_if_worth_it(self, scope: str, payload: Json, text: bytes, start: int) -> None:
        history = payload.get(self._wire.history_field)
        if not isinstance(history, list):
            return
        length = _settled_length(history, self._wire)
        if not length:
            return
        key = self._key(scope, payload)
        if self._cache.note_miss(key, history, length):
            self._add_settled_items(_Entry(key), payload, text, start)

    def _add_settled_items(self, entry: _Entry, payload: Json, text: bytes, start: int) -> None:
        """Adds those that have settled since the last request, and puts their `Settled` copies in the payload."""
        history = payload[self._wire.history_field]
        known = len(entry.items)
        known_end = start + len(entry.text)
        sizes = self._sizes_of_new_items(entry, history, text, known_end)
        end = known_end + sum(size.text_bytes for size in sizes)
        # Where items were known, parsing around them has shown that `start` is not within some other field.
        if sizes and (known or self._parse_around(text, start, end)):
            entry.text += memoryview(text)[known_end:end]
            entry.items += map(Settled, history[known : known + len(sizes)])
            entry.items_memory += sum(size.memory_bytes for size in sizes)
            history[: len(entry.items)] = entry.items
        if entry.items:
            self._entry = entry
            self._cache.keep(entry)

    def _sizes_of_new_items(self, entry: _Entry, history: list[Any], text: bytes, start: int) -> list[_ItemSize]:
        """One for each item to add. A conversation that outgrows the cache keeps its start."""
        known = len(entry.items)
        wanted = max(_settled_length(history, self._wire) - known, 0)
        room = self._cache.max_bytes // 2 - len(entry.text) - entry.items_memory  # Half is left for its translation.
        rest = text[start : start + max(room, 0) // _FEWEST_COPIES]
        sizes: list[_ItemSize] = []
        for item_text in islice(_object_texts(rest), wanted):
            size = _ItemSize(len(item_text), _memory_for(item_text))
            room -= size.text_bytes + size.memory_bytes
            if room < 0:
                break
            sizes.append(size)
        if len(sizes) < wanted:
            whole_rounds = _settled_length(history[: known + len(sizes)], self._wire)
            del sizes[max(whole_rounds - known, 0) :]
        return sizes


def _settled_length(history: list[Any], wire: Wire) -> int:
    """How many items come before the last rounds. A round is an assistant's turn, and all that answers it."""
    rounds = 0
    next_is_from_assistant = False
    for place in reversed(range(len(history))):
        item = history[place]
        is_from_assistant = isinstance(item, dict) and wire.is_from_assistant(item)
        if next_is_from_assistant and not is_from_assistant:
            rounds += 1
            if rounds == _UNSETTLED_ROUNDS:
                return place + 1
        next_is_from_assistant = is_from_assistant
    return 0


def _sight(history: list[Any], place: int) -> _Sighting:
    return _Sighting(place, hash(jsonio.dumps(history[place])))


def _object_texts(text: bytes) -> Iterator[bytes]:
    """The objects with which the inside of a JSON list begins, each with the comma before it.

    Only the standard library's parser tells where a value ends. In Latin-1, its places are those of the bytes.
    """
    characters = text.decode("latin-1")
    start = 0
    while True:
        gap = _BEFORE_OBJECT.match(characters, start)
        if gap is None:
            return
        try:
            _, end = _DECODER.raw_decode(characters, gap.end())
        except ValueError:
            return
        yield text[start:end]
        start = end


def _measured(prefix: Prefix, earlier: _Translation) -> _Translation:
    """Where the prefix goes on from the earlier one, only its new items are looked at."""
    known = len(earlier.prefix.written)
    written = earlier.written_memory
    if not (known and prefix.written[0] is earlier.prefix.written[0]):
        known = 0
        written = 0
    written += sum(_memory_for(text_of(item)) for item in prefix.written[known:])

    other = sum(map(sys.getsizeof, prefix.recalled.values()))
    other += sum(_BYTES_PER_VALUE + sys.getsizeof(loss.path) for loss in prefix.losses)
    other += sum(_memory_for(jsonio.dumps(names)) for _, names in prefix.called_tools.values() if names)
    return _Translation(prefix, written, other)


def _memory_for(text: bytes) -> int:
    """The most that this JSON takes, parsed and as text."""
    parsed = len(text)
    if b"\\u" in text:
        parsed *= 5  # One emoji makes Python keep a whole string at four bytes a character, and in UTF-8 as well.
    elif not text.isascii():
        parsed += sys.getsizeof(text.decode())
    values = jsonio.count_marks(text, [b",", b"[", b"{"], len(text))
    return len(text) + parsed + values * _BYTES_PER_VALUE
