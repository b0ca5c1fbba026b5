"""How the gateway sends a request to a provider, and hears of its reply."""

from typing import NamedTuple, Protocol

from crosswire.protocol import Header

USUAL_PORTS = {"https": 443, "http": 80}


class Endpoint(NamedTuple):
    tls: bool
    host: str
    port: int
    path: str  # With its query.
    method: str = "POST"


class Listener(Protocol):
    """Hears of one request to a provider. The last call is `on_end` or `on_error`."""

    def on_connected(self) -> None:
        """The request is being sent. Called again if it never reached the provider, and is sent again."""

    def on_head(self, status: int, headers: list[Header]) -> None: ...

    def on_data(self, data: bytes) -> None: ...

    def on_end(self) -> None: ...

    def on_error(self, reason: str) -> None: ...


class Transfer(Protocol):
    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def close(self, *, finished: bool) -> None:
        """The listener hears no more. Unless the reply had `finished`, the request is cancelled."""


class Sender(Protocol):
    def __call__(self, endpoint: Endpoint, headers: list[Header], body: bytes, listener: Listener, /) -> Transfer: ...
