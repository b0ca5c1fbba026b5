"""The two ends that the gateway talks to. The carrier supplies them, so the gateway knows nothing of mitmproxy."""

from dataclasses import dataclass, field
from typing import Protocol

from crosswire.addon.provider.transport import Endpoint, Header
from crosswire.addon.transcript import Transcript
from crosswire.protocol import Json, jsonio


@dataclass(slots=True)
class Incoming:
    """A client's request, with its real credentials."""

    method: str
    scheme: str
    host: str
    port: int
    target: str  # The path and the query.
    headers: list[Header]
    is_own_address: bool  # It was sent to the proxy itself, as to a base URL.
    is_local: bool
    local_address: str
    # What was shown as Proxy-Authorization, here or when the tunnel was opened.
    proxy_credentials: bytes = b""
    body: bytes = b""
    path: str = field(init=False)
    query: str = field(init=False)
    named: dict[bytes, bytes] = field(init=False)

    def __post_init__(self) -> None:
        path, _, self.query = self.target.partition("?")
        self.path = path.rstrip("/")
        self.named = {name.lower(): value for name, value in self.headers}


@dataclass(slots=True)
class Answer:
    status: int
    body: bytes = b""
    headers: list[Header] = field(default_factory=list)
    content_type: bytes = b"application/json"

    @classmethod
    def json(cls, payload: Json) -> "Answer":
        return cls(200, jsonio.dumps(payload))


class Client(Protocol):
    """Gets either one `answer`, or `begin`, any `write`s and `end`."""

    async def answer(self, answer: Answer, transcript: Transcript | None = None) -> None: ...

    async def begin(self, headers: list[Header]) -> None: ...

    def write(self, data: bytes) -> bool:
        """False when the client has fallen behind."""

    def is_keeping_up(self) -> bool: ...

    async def end(self, transcript: Transcript) -> None: ...

    async def left(self, transcript: Transcript) -> None:
        """It went away before its reply was over."""


class Listener(Protocol):
    """Hears of one request to a provider. The last call is `on_end` or `on_error`."""

    def on_connected(self) -> None: ...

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
