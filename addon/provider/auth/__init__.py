"""The ways to log in to a provider, one file each.

A profile's `auth: x-api-key` names the file `x_api_key.py`, whose class `Scheme` is a `Login`.
"""

import importlib
import pkgutil

from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.upstream.interface import Endpoint, Sender
from crosswire.protocol import Header

NAMES = tuple(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


class Login:
    """One key at one provider. It lasts until the routes file changes, so it can hold a token between requests.

    This base class adds no credentials. A scheme that asks a token service does so with `upstream.fetch` and `send`.
    """

    def __init__(self, provider: Provider, key: str | None, send: Sender) -> None:
        self.provider = provider
        self.key = key
        self.send = send

    async def credentials(self, endpoint: Endpoint, headers: list[Header], body: bytes) -> list[Header]:
        """Return the headers that prove who sends this request, named in lower case. May raise a `Failure`."""
        return []

    async def refresh(self) -> bool:
        """Hear that the provider answered 401. Return whether new credentials make a retry worthwhile."""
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


class Logins:
    """The logins of one version of the routes file."""

    def __init__(self, send: Sender) -> None:
        self._send = send
        self._known: dict[tuple[str, str, str | None], Login] = {}

    def get(self, destination: Destination, key: str | None) -> Login:
        provider = destination.provider
        if destination.kind != "configured":
            return Login(provider, None, self._send)  # `original` gets the client's own credentials.
        scheme = destination.profile.auth
        identity = (provider.name, scheme, key)
        login = self._known.get(identity)
        # A request that began before the routes file changed may still come with the provider as it was.
        if login is None or login.provider is not provider:
            module = importlib.import_module(f"{__name__}.{scheme.replace('-', '_')}")
            login = module.Scheme(provider, key, self._send)
            self._known[identity] = login
        return login
