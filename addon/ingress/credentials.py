"""A client's credentials: where they are in a request, and how they are kept out of its flow."""

import re
from base64 import b64decode
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from urllib.parse import unquote_to_bytes
from weakref import WeakKeyDictionary

from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.addon.ingress.request import Incoming
from crosswire.addon.telemetry.redaction import HIDDEN
from crosswire.protocol import Header

_HIDDEN_IN_QUERY = b"hidden"  # Brackets are not allowed there.

# Every gateway names its own header, so a name is judged by its words: `Helicone-Auth`, `subscription-key`, `apiKey`.
_SECRET_WORD = re.compile(
    rb"(auth|authentication|authorization|key|token|secret|cookie|password|passwd|credentials?|jwt|assertion"
    rb"|signature|\bsig)(?![a-z])"
)
_OTHER_SECRET_NAMES = (b"code", b"sec-websocket-protocol", b"x-portkey-config")
_HARMLESS_NAMES = (b"idempotency-key", b"x-idempotency-key", b"sec-websocket-key")

_SHORTEST_SECRET_COOKIE = 16  # Shorter ones are settings, such as a language.
_MAX_SECRETS = 64  # Each is searched for in every body that is saved.

# The real headers and target of each flow. They are kept beside the flow so that they are never saved with it.
_real_heads: WeakKeyDictionary[object, tuple[Sequence[Header], bytes]] = WeakKeyDictionary()


@lru_cache(maxsize=256)
def is_secret(name: bytes) -> bool:
    """Whether a header or query parameter of this name holds a credential."""
    name = name.lower()
    if name in _HARMLESS_NAMES:
        return False
    return name in _OTHER_SECRET_NAMES or _SECRET_WORD.search(name) is not None


def api_keys(request: Incoming) -> tuple[bytes, ...]:
    """Empty where absent. Claude Code sends two when both its key and its token are set."""
    named = request.named
    bearer = named.get(b"authorization", b"").rpartition(b" ")[2]
    return (
        named.get(b"x-api-key", b""),
        named.get(b"api-key", b""),
        bearer,
        named.get(b"x-goog-api-key", b""),
        _key_in_query(request),
    )


def _key_in_query(request: Incoming) -> bytes:
    for parameter in request.query.split("&"):
        if parameter.startswith("key="):
            return unquote_to_bytes(parameter.removeprefix("key=").encode(errors="surrogateescape"))
    return b""


def has_only_placeholder(request: Incoming) -> bool:
    values = [value for name, value in request.headers if is_secret(name) and name.lower() != b"cookie"]
    key_in_query = _key_in_query(request)
    if key_in_query:
        values.append(key_in_query)
    return bool(values) and all(value.endswith(PLACEHOLDER_KEY.encode()) for value in values)


def keys_in_authorization(value: bytes) -> list[bytes]:
    """The token after the scheme. In a Basic login, the key may also be the user's name or the password."""
    scheme, _, token = value.strip().rpartition(b" ")
    if scheme.strip().lower() != b"basic":
        return [token]
    try:
        return [token, *b64decode(token).split(b":", 1)]
    except ValueError:
        return [token]


def hide_headers(headers: Iterable[Header]) -> tuple[Header, ...]:
    shown = []
    for name, value in headers:
        if is_secret(name):
            value = HIDDEN
        shown.append((name, value))
    return tuple(shown)


def restore_headers(shown: Iterable[Header], real: Sequence[Header]) -> list[Header]:
    """Undoes `hide_headers`. Whatever another addon or the user has changed in the meantime stays changed."""
    real_values: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for name, value in real:
        if is_secret(name):
            real_values[name].append(value)
    restored = []
    for name, value in shown:
        if value == HIDDEN and real_values[name]:
            value = real_values[name].popleft()
        restored.append((name, value))
    return restored


def hide_query(target: bytes) -> bytes:
    path, _, query = target.partition(b"?")
    if not query:
        return target
    shown = []
    for parameter in query.split(b"&"):
        if _is_secret_parameter(parameter):
            parameter = _hide_parameter(parameter)
        shown.append(parameter)
    return path + b"?" + b"&".join(shown)


def restore_query(shown: bytes, real: bytes) -> bytes:
    """Undoes `hide_query`. Whatever another addon or the user has changed in the meantime stays changed."""
    if shown == real or b"?" not in shown:
        return shown
    originals: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for parameter in _secret_parameters(real):
        originals[_hide_parameter(parameter)].append(parameter)
    path, _, query = shown.partition(b"?")
    restored = []
    for parameter in query.split(b"&"):
        if originals[parameter]:
            parameter = originals[parameter].popleft()
        restored.append(parameter)
    return path + b"?" + b"&".join(restored)


def remember(flow: object, headers: Sequence[Header], target: bytes) -> None:
    """Notes a flow's real head for `secrets_of`, for as long as the flow exists."""
    _real_heads[flow] = (headers, target)


def secrets_of(flow: object) -> tuple[str, ...]:
    """The credentials that the client sent with this flow, to redact where a body quotes them. The longest is first."""
    headers, target = _real_heads.get(flow, ((), b""))
    found: list[bytes] = []
    cookies: list[bytes] = []
    for name, value in headers:
        if name.lower() == b"cookie":
            cookies += [cookie.partition(b"=")[2].strip() for cookie in value.split(b";")]
        elif is_secret(name):
            found += keys_in_authorization(value)
    for parameter in _secret_parameters(target):
        value = parameter.partition(b"=")[2]
        found += [value, unquote_to_bytes(value)]
    found += [cookie for cookie in cookies if len(cookie) >= _SHORTEST_SECRET_COOKIE]

    texts = dict.fromkeys(secret.decode(errors="replace") for secret in found)
    secrets = [text for text in texts if text not in ("", PLACEHOLDER_KEY)]
    return tuple(sorted(secrets[:_MAX_SECRETS], key=len, reverse=True))


def _secret_parameters(target: bytes) -> list[bytes]:
    query = target.partition(b"?")[2]
    return [parameter for parameter in query.split(b"&") if _is_secret_parameter(parameter)]


def _is_secret_parameter(parameter: bytes) -> bool:
    name, equals, _ = parameter.partition(b"=")
    return bool(equals) and is_secret(unquote_to_bytes(name))


def _hide_parameter(parameter: bytes) -> bytes:
    return parameter.partition(b"=")[0] + b"=" + _HIDDEN_IN_QUERY
