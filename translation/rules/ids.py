"""Tool call ids: unique for the client, acceptable to the provider, and the provider's own again on the way back.

An id that is minted here stays in clients' histories, so its form is a stored format:

    xw <3 hex digits: the issuer> <10 hex digits: unique> [_ <the provider's own id, with odd characters as -XX>]
"""

import re
from functools import lru_cache
from hashlib import sha256

from crosswire.translation.conversation import Call
from crosswire.translation.exchange_state import ExchangeState

MARK = "xw"  # In every id that is minted here, so that it can be told from a vendor's.

_PLAIN = re.compile(r"[A-Za-z0-9_-]{16,64}")
_COUNTER = re.compile(r"[_-]\d{1,4}$")
_MINTED_CALL = re.compile(rf"{MARK}([0-9a-f]{{3}})[0-9a-f]{{10}}_((?:[A-Za-z0-9_]|-[0-9a-f]{{2}})+)")
_NINE = re.compile(r"[A-Za-z0-9]{9}")


def digest(text: str, length: int) -> str:
    return sha256(text.encode()).hexdigest()[:length]


def is_minted(name: object) -> bool:
    """Whether this id of a reply or of one of its items was made here, as in `resp_xw...` or `srvtoolu_xw...`."""
    return isinstance(name, str) and name.partition("_")[2].startswith(MARK)


def is_distinctive(call_id: str) -> bool:
    """Unlike `call_0` or `functions.read:0`, it will not come again, and every protocol takes its characters."""
    return bool(_PLAIN.fullmatch(call_id)) and not _COUNTER.search(call_id)


def for_client(native: str, exchange: ExchangeState) -> str:
    call_id = native
    is_short_enough = len(native) <= exchange.client.max_client_call_id_length
    if not (is_short_enough and is_distinctive(native)) or native in exchange.call_ids:
        call_id = _mint(native, exchange)
    exchange.call_ids.add(call_id)
    return call_id


def _mint(native: str, exchange: ExchangeState) -> str:
    unique = digest(f"{exchange.context.seed}{len(exchange.call_ids)}", 10)
    call_id = MARK + _issuer_tag(exchange.target.issuer) + unique
    spelled = re.sub(r"[^A-Za-z0-9_]", lambda match: f"-{ord(match[0]):02x}", native)
    if native and native.isascii() and len(call_id) + len(spelled) < exchange.client.max_client_call_id_length:
        return f"{call_id}_{spelled}"
    return call_id


class ProviderIds:
    """Gives each call of a history, in order, an id that the provider accepts. An id depends on earlier ones only."""

    def __init__(self, exchange: ExchangeState) -> None:
        pattern = exchange.provider.accepted_call_id
        if exchange.target.call_ids == "nine_alphanumerics":
            pattern = _NINE
        self.accepts = pattern.fullmatch
        self.used: set[str] = set()

    def next(self, call_id: str) -> str:
        while call_id in self.used or not self.accepts(call_id):
            call_id = digest(f"{call_id} {len(self.used)}", 9)
        self.used.add(call_id)
        return call_id


def fit_to_provider(calls_by_turn: list[list[Call]], exchange: ExchangeState) -> set[str]:
    """Takes the calls of a repaired history, and changes their results' ids with them. Returns the ids now in use."""
    provider_ids = ProviderIds(exchange)
    provider_ids.used.update(exchange.prefix.provider_ids)
    exchange.call_ids.update(exchange.prefix.call_ids)
    for calls in calls_by_turn:
        in_this_turn: set[str] = set()
        for call in calls:
            exchange.call_ids.add(call.id)
            native = call.id.startswith(MARK) and _native_id(call.id, exchange.target.issuer)
            # A provider that repeats its ids from turn to turn expects to see them so.
            if native and exchange.provider.allows_repeated_call_ids and native not in in_this_turn:
                provider_ids.used.discard(native)
            if native and native not in provider_ids.used:
                call.id = native
            call.id = provider_ids.next(call.id)
            in_this_turn.add(call.id)
            if call.result:
                call.result.call_id = call.id
    return provider_ids.used


@lru_cache(maxsize=64)
def _issuer_tag(issuer: str) -> str:
    return digest(issuer, 3)


def _native_id(call_id: str, issuer: str) -> str | None:
    """The provider's own id, if this one was minted for a call of that issuer."""
    minted = _MINTED_CALL.fullmatch(call_id)
    if not minted or minted[1] != _issuer_tag(issuer):
        return None
    return re.sub(r"-(..)", lambda match: chr(int(match[1], 16)), minted[2])
