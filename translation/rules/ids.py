"""Tool call ids: unique for the client, acceptable to the provider, and the provider's own again on the way back."""

import re
from collections.abc import Iterator
from hashlib import sha256

from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json
from crosswire.translation.conversation import Call, Result, Turn
from crosswire.translation.exchange_state import ExchangeState

MARK = "xw"  # In every id that is minted here, so that it can be told from a vendor's.

_PLAIN = re.compile(r"[A-Za-z0-9_-]{16,64}")
_COUNTER = re.compile(r"[_-]\d{1,4}$")
_MINTED = re.compile(rf"{MARK}([0-9a-f]{{3}})[0-9a-f]{{10}}_((?:[A-Za-z0-9_]|-[0-9a-f]{{2}})+)")
_ACCEPTED = {
    ANTHROPIC: re.compile(r"[A-Za-z0-9_-]+"),
    CHAT: re.compile(r".{1,40}"),
    RESPONSES: re.compile(r".{1,64}"),
}
_NINE = re.compile(r"[A-Za-z0-9]{9}")


def digest(text: str, length: int) -> str:
    return sha256(text.encode()).hexdigest()[:length]


def is_minted(name: object) -> bool:
    """Whether this id of a reply or of one of its items was made here, as in `resp_xw...` or `srvtoolu_xw...`."""
    return isinstance(name, str) and name.partition("_")[2].startswith(MARK)


def is_distinctive(call_id: str) -> bool:
    """Unlike `call_0` or `functions.read:0`, it will not come again, and every protocol takes its characters."""
    return bool(_PLAIN.fullmatch(call_id)) and not _COUNTER.search(call_id)


def _accepted(exchange: ExchangeState) -> re.Pattern[str]:
    return _NINE if exchange.target.call_ids == "nine_alphanumerics" else _ACCEPTED[exchange.provider]


def is_accepted(call_id: str, exchange: ExchangeState) -> bool:
    return bool(_accepted(exchange).fullmatch(call_id))


def for_relay(native: str, exchange: ExchangeState) -> str:
    """A third party's id passes unless it is empty or taken: clients drop such a call, or mistake its result."""
    if not exchange.call_ids:
        exchange.call_ids.update(_in_history(exchange.payload))
    if not native or native in exchange.call_ids:
        return for_client(native, exchange)
    exchange.call_ids.add(native)
    return native


def _in_history(payload: Json) -> Iterator[str]:
    items = payload.get("messages") or payload.get("input")
    for item in items if isinstance(items, list) else ():
        if "call_id" in item:
            yield str(item["call_id"])
        elif item.get("role") == "assistant" and isinstance(
            parts := item.get("tool_calls") or item.get("content"), list
        ):
            yield from (str(part["id"]) for part in parts if isinstance(part, dict) and "id" in part)


def for_client(native: str, exchange: ExchangeState) -> str:
    limit = 40 if exchange.client == CHAT else 64
    call_id = native
    if not is_distinctive(native) or len(native) > limit or native in exchange.call_ids:
        call_id = (
            MARK + digest(exchange.target.issuer, 3) + digest(f"{exchange.context.seed}{len(exchange.call_ids)}", 10)
        )
        spelled = re.sub(r"[^A-Za-z0-9_]", lambda match: f"-{ord(match[0]):02x}", native)
        if native and native.isascii() and len(call_id) + len(spelled) < limit:
            call_id += f"_{spelled}"
    exchange.call_ids.add(call_id)
    return call_id


def fit_to_provider(turns: list[Turn], exchange: ExchangeState) -> None:
    """Takes a repaired history, where results follow their calls in order. An id depends on earlier ones only."""
    fits = _accepted(exchange).fullmatch
    issuer = digest(exchange.target.issuer, 3)
    used: set[str] = set()
    unanswered: dict[str, None] = {}
    for turn in turns:
        answers = iter(unanswered)
        unanswered = {}
        for part in turn.parts:
            if type(part) is Result:
                part.call_id = next(answers)
            elif type(part) is Call:
                exchange.call_ids.add(part.id)
                minted = part.id.startswith(MARK) and _MINTED.fullmatch(part.id)
                if minted and minted[1] == issuer:
                    native = re.sub(r"-(..)", lambda match: chr(int(match[1], 16)), minted[2])
                    # A provider that repeats its ids from turn to turn expects to see them so. Anthropic never does.
                    if native not in (used if exchange.provider == ANTHROPIC else unanswered):
                        part.id = native
                        used.discard(native)
                while part.id in used or not fits(part.id):
                    part.id = digest(f"{part.id} {len(used)}", 9)
                used.add(part.id)
                unanswered[part.id] = None
