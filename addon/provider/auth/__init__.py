"""The ways to log in to a provider, one file each.

A profile's `auth: x-api-key` names the file `x_api_key.py`, whose class `Scheme` is a `Login`. A provider with no
fixed key gets a token from `logins/`, which is then sent as a key would be.
"""

import importlib
import pkgutil
import re
from functools import cache

from crosswire.addon.provider.auth.logins import LoginFailure, Token, TokenCache
from crosswire.addon.provider.destination import Destination, TokenSource
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import Header

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if not module.ispkg)

_CREDENTIAL_HEADER = re.compile(rb"authorization|(.*-)?api-key")


class Login:
    """How one request proves who sends it. This base class adds no credentials."""

    expiry_statuses: tuple[int, ...] = (401,)  # What the provider answers to credentials that have expired.

    def __init__(self, key: str | None = None) -> None:
        self.key = key

    async def credentials(self, endpoint: Endpoint, headers: list[Header], body: bytes) -> list[Header]:
        """Return the headers that prove who sends this request, named in lower case. May raise a `Failure`."""
        return []

    async def refresh(self) -> bool:
        """Called after one of `expiry_statuses`. Return whether new credentials make a retry worthwhile."""
        return False

    async def authenticate(self, endpoint: Endpoint, headers: list[Header], body: bytes) -> list[Header]:
        """Return `headers` with the credentials. A header that the user set in the routes file is not replaced."""
        credentials = await self.credentials(endpoint, headers, body)
        taken = {name for name, _ in headers}
        return headers + [(name, value) for name, value in credentials if name not in taken]


class KeyInHeader(Login):
    """The key as it is, in one header. Local servers need no key, and get no header."""

    header: bytes
    prefix = b""

    async def credentials(self, endpoint: Endpoint, headers: list[Header], body: bytes) -> list[Header]:
        if not self.key:
            return []
        return [(self.header, self.prefix + self.key.encode())]


class TokenLogin(Login):
    """Remembers which token its request was sent with, so that many rejections of one token renew it once."""

    expiry_statuses = (401, 403)  # AWS answers 403.

    def __init__(self, cache: TokenCache, scheme: str) -> None:
        super().__init__()
        self._cache = cache
        self._scheme = scheme
        self._sent: Token | None = None

    async def credentials(self, endpoint: Endpoint, headers: list[Header], body: bytes) -> list[Header]:
        if any(_CREDENTIAL_HEADER.fullmatch(name) for name, _ in headers):
            return []  # The routes file has its own, in `headers`.
        token = await self._cache.get()
        self._sent = token
        as_key = _with_key(token.scheme or self._scheme, token.text)
        return [*await as_key.credentials(endpoint, headers, body), *token.headers]

    async def refresh(self) -> bool:
        if self._sent is None:
            return False
        self._cache.discard(self._sent)
        try:
            token = await self._cache.get()
        except LoginFailure:
            return True  # The retry meets this failure, which says more than the provider's rejection.
        return token.text != self._sent.text


class Logins:
    """The logins of one version of the routes file."""

    def __init__(self) -> None:
        self._caches: dict[tuple[str, TokenSource], TokenCache] = {}

    def get(self, destination: Destination, key: str | None) -> Login:
        if destination.kind != "configured":
            return Login()  # `original` gets the client's own credentials.
        provider = destination.provider
        if provider.token_source is None:
            return _with_key(destination.profile.auth, key)
        identity = (provider.name, provider.token_source)
        if identity not in self._caches:
            self._caches[identity] = TokenCache(*identity)
        return TokenLogin(self._caches[identity], destination.profile.auth)


def _with_key(scheme: str, key: str | None) -> Login:
    return _scheme_class(scheme)(key)


@cache
def _scheme_class(scheme: str) -> type[Login]:
    found: type[Login] = importlib.import_module(f"{__name__}.{scheme.replace('-', '_')}").Scheme
    return found
