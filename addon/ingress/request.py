"""A client's request and a whole answer to it, as plain values that know nothing of mitmproxy."""

from dataclasses import dataclass, field

from crosswire.addon.ingress.budget import Budget, Share
from crosswire.protocol import Header, Json, jsonio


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
    share: Share = field(default_factory=lambda: Share(Budget()))  # Of the memory for all requests in flight.
    path: str = field(init=False)
    query: str = field(init=False)
    named: dict[bytes, bytes] = field(init=False)  # The headers, by their names in lower case.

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
