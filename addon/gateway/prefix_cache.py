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
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from crosswire.addon.provider.bounded import forget_oldest
from crosswire.protocol import Json, Protocol, WireError, jsonio
from crosswire.translation import Context, Exchange
from crosswire.translation.prefix import NO_PREFIX, Prefix
from crosswire.translation.settled import Settled, text_of
from crosswire.translation.wire import Wire

MIN_REQUEST_BYTES = 8 << 10  # A shorter request is translated sooner than it is looked up.
IDLE_SECONDS = 300  # As long as providers cache a prompt.

_MAX_CONVERSATIONS = 256
_MAX_SIGHTINGS = 1024
_MAX_TRANSLATIONS = 2  # Of one conversation: for its provider, and for a fallback.
_UNSETTLED_ROUNDS = 2  # Clients move their cache markers among the last messages.
_BYTES_PER_VALUE = 200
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


class _Piece(NamedTuple):
    length: int  # Of an item's text.
    size: int  # The memory that remembering it takes.


class _Translation(NamedTuple):
    prefix: Prefix
    size: int


@dataclass(slots=True)
class _Conversation:
    key: _Key
    text: bytearray = field(default_factory=bytearray)  # The items, as the client wrote them.
    items: list[Settled] = field(default_factory=list)
    items_size: int = 0
    translations: list[_Translation] = field(default_factory=list)  # The latest first.
    used_at: float = 0.0

    @property
    def size(self) -> int:
        return self.items_size + sum(translation.size for translation in self.translations)


class PrefixCache:
    def __init__(self, max_bytes: int, count_reused: Callable[[int], None] = lambda items: None) -> None:
        self.max_bytes = max_bytes
        self.count_reused = count_reused
        self._conversations: dict[_Key, _Conversation] = {}  # The one that was used longest ago is first.
        self._sizes: dict[_Key, int] = {}
        self._sightings: dict[_Key, _Sighting] = {}

    @property
    def size(self) -> int:
        return sum(self._sizes.values())

    def trim(self) -> None:
        """Forgets the conversations that are idle, or for which there is no room."""
        idle_since = time.monotonic() - IDLE_SECONDS
        while self._conversations:
            oldest = next(iter(self._conversations.values()))
            is_full = self.size > self.max_bytes or len(self._conversations) > _MAX_CONVERSATIONS
            if not is_full and oldest.used_at > idle_since:
                return
            self._forget(oldest.key)

    def find(self, scope: str, protocol: Protocol, text: bytes, start: int) -> _Conversation | None:
        """The caller's conversation whose items stand in `text` at `start`."""
        for key, conversation in reversed(self._conversations.items()):
            if key.scope == scope and key.protocol == protocol and text.startswith(conversation.text, start):
                self._sightings.pop(key, None)  # Another that opens alike must not displace it while it goes on.
                return conversation
        return None

    def has_come_back(self, key: _Key, history: list[Any], settled_length: int) -> bool:
        """Most large requests that are not an agent's come only once, and remembering them would be wasted."""
        earlier = self._sightings.pop(key, None)
        if earlier and earlier.place < len(history) and earlier == _sight(history, earlier.place):
            return True
        self._sightings[key] = _sight(history, settled_length - 1)
        forget_oldest(self._sightings, keep=_MAX_SIGHTINGS)
        return False

    def keep(self, conversation: _Conversation) -> None:
        """For a conversation that has just been used, and may have grown."""
        self._forget(conversation.key)
        size = conversation.size
        if size <= self.max_bytes:
            conversation.used_at = time.monotonic()
            self._conversations[conversation.key] = conversation
            self._sizes[conversation.key] = size
            self.trim()

    def _forget(self, key: _Key) -> None:
        self._conversations.pop(key, None)
        self._sizes.pop(key, None)


class Reuse:
    """One request's use of the cache. `scope` stands for the caller."""

    def __init__(self, cache: PrefixCache, scope: Callable[[], str], wire: Wire) -> None:
        self._cache = cache
        self._scope = scope
        self._wire = wire
        self._conversation: _Conversation | None = None

    def parse(self, text: bytes) -> Any:
        """Gives what `jsonio.loads` would."""
        return self._read(text, jsonio.loads)

    def with_known_items(self, payload: Json, text: bytes) -> Json:
        """For a request that was put together here, such as from a stored history. `text` is its JSON."""
        read: Json = self._read(text, lambda _: payload)
        return read

    def translate(self, provider: Protocol, payload: Json, context: Context) -> Exchange:
        conversation = self._conversation
        if conversation is None:
            return Exchange(self._wire.name, provider, payload, context)
        earlier = _Translation(NO_PREFIX, 0)
        others = []
        for translation in conversation.translations:
            if translation.prefix.is_for(provider, context.target):
                earlier = translation
            else:
                others.append(translation)
        exchange = Exchange(self._wire.name, provider, payload, context, earlier.prefix)
        prefix = exchange.prefix()
        if prefix.length and prefix is not earlier.prefix:
            conversation.translations = [_weighed(prefix, earlier), *others[: _MAX_TRANSLATIONS - 1]]
            self._cache.keep(conversation)
        return exchange

    def _read(self, text: bytes, parse_whole: Callable[[bytes], Any]) -> Any:
        self._conversation = None
        if len(text) < MIN_REQUEST_BYTES or not self._cache.max_bytes:
            return parse_whole(text)
        opening = re.search(rb'"%b"\s*:\s*\[' % self._wire.history_field.encode(), text)
        if opening is None:
            return parse_whole(text)
        start = opening.end()
        known = self._cache.find(self._scope(), self._wire.name, text, start)
        if known:
            payload = self._parse_around(text, start, start + len(known.text))
            if payload:
                payload[self._wire.history_field][:1] = known.items
                self._cache.count_reused(len(known.items))
                self._remember(known, payload, text, start)
                return payload
        payload = parse_whole(text)
        if isinstance(payload, dict):
            self._consider(payload, text, start)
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

    def _consider(self, payload: Json, text: bytes, start: int) -> None:
        """For a request of which nothing is known."""
        wire = self._wire
        history = payload.get(wire.history_field)
        if not isinstance(history, list):
            return
        length = _settled_length(history, wire)
        if not length:
            return
        # Sub-agents share their parent's session, and sessions may share their opening.
        name = hash((wire.conversation_key(payload), jsonio.dumps(wire.opening_words(payload))))
        key = _Key(self._scope(), wire.name, name)
        if self._cache.has_come_back(key, history, length):
            self._remember(_Conversation(key), payload, text, start)

    def _remember(self, conversation: _Conversation, payload: Json, text: bytes, start: int) -> None:
        """Adds the items that have settled since the last request."""
        history = payload[self._wire.history_field]
        known = len(conversation.items)
        known_end = start + len(conversation.text)
        pieces = self._new_pieces(conversation, history, text[known_end:])
        end = known_end + sum(piece.length for piece in pieces)
        # Where items were known, parsing around them has shown that `start` is not within some other field.
        if pieces and (known or self._parse_around(text, start, end)):
            conversation.text += memoryview(text)[known_end:end]
            conversation.items += map(Settled, history[known : known + len(pieces)])
            conversation.items_size += sum(piece.size for piece in pieces)
            history[: len(conversation.items)] = conversation.items
        if conversation.items:
            self._conversation = conversation
            self._cache.keep(conversation)

    def _new_pieces(self, conversation: _Conversation, history: list[Any], rest: bytes) -> list[_Piece]:
        """One for each item to add. A conversation that outgrows the cache keeps its start."""
        known = len(conversation.items)
        wanted = max(_settled_length(history, self._wire) - known, 0)
        room = self._cache.max_bytes // 2 - conversation.items_size  # The other half is for its translation.
        pieces: list[_Piece] = []
        for item_text in islice(_object_texts(rest), wanted):
            size = len(item_text) + _weight(item_text)
            room -= size
            if room < 0:
                break
            pieces.append(_Piece(len(item_text), size))
        if len(pieces) < wanted:
            whole_rounds = _settled_length(history[: known + len(pieces)], self._wire)
            del pieces[max(whole_rounds - known, 0) :]
        return pieces


def _settled_length(history: list[Any], wire: Wire) -> int:
    """How many items come before the last rounds. A round is an assistant's turn, and all that answers it."""
    rounds = 0
    is_before_assistants = False
    for place in reversed(range(len(history))):
        item = history[place]
        is_assistants = isinstance(item, dict) and wire.is_assistants(item)
        if is_before_assistants and not is_assistants:
            rounds += 1
            if rounds == _UNSETTLED_ROUNDS:
                return place + 1
        is_before_assistants = is_assistants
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


def _weighed(prefix: Prefix, earlier: _Translation) -> _Translation:
    """Only what was added to the earlier prefix is weighed, if the new one goes on from that."""
    known = len(earlier.prefix.written)
    if not (known and prefix.written[0] is earlier.prefix.written[0]):
        earlier = _Translation(NO_PREFIX, 0)
        known = 0
    size = earlier.size + sum(_weight(text_of(item)) for item in prefix.written[known:])
    size += sum(_BYTES_PER_VALUE + len(loss.path) for loss in prefix.losses[len(earlier.prefix.losses) :])
    size += sum(map(len, prefix.recalled.values())) - sum(map(len, earlier.prefix.recalled.values()))
    return _Translation(prefix, size)


def _weight(text: bytes) -> int:
    """The most memory that an item takes, parsed and as JSON."""
    parsed = len(text)
    if b"\\u" in text:
        parsed *= 5  # One emoji makes Python keep a whole string at four bytes a character, and in UTF-8 as well.
    elif not text.isascii():
        parsed += sys.getsizeof(text.decode())
    values = jsonio.count_marks(text, [b",", b"[", b"{"], len(text))
    return len(text) + parsed + values * _BYTES_PER_VALUE
