"""The neutral form of a reply, and the events by which a stream writer learns of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from crosswire.protocol import Json, sse
from crosswire.translation.conversation import Tool
from crosswire.translation.failure import Failure

type Kind = Literal["text", "refusal", "reasoning", "call", "search", "compaction"]
type Ending = Literal["finished", "stop_sequence", "tool_calls", "limit", "refused", "filtered"]


class Citation(NamedTuple):
    url: str
    title: str
    start: int = 0
    end: int = 0


class Usage(NamedTuple):
    input: int = 0  # Includes the tokens read from and written to the cache.
    output: int = 0  # Includes reasoning.
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0
    hour_cache_write: int = 0  # Those of `cache_write` that stay for an hour, which costs more.


@dataclass(slots=True, eq=False)
class Block:
    kind: Kind
    key: Hashable = None  # The reader's name for it.
    index: int = -1  # Its place in the reply, once the client has seen it start.
    pieces: list[str] = field(default_factory=list)
    closed: bool = False
    text: str = ""  # Set when it closes: the text, a call's arguments or input, a search's query.
    truncated: bool = False  # It never got its end.
    failed: bool = False  # A search that failed, or a call whose arguments cannot be read.
    before_call: bool = False
    citations: list[Citation] = field(default_factory=list)  # Of a search: the pages found.
    state: Json = field(default_factory=dict)
    opaque: str = ""  # The state as the client carries it.
    call_id: str = ""
    tool: Tool = field(default_factory=lambda: Tool(""))
    arguments: Json = field(default_factory=dict)

    @property
    def is_shown(self) -> bool:
        return self.index >= 0


@dataclass(slots=True)
class Reply:
    seed: str
    created: int
    model: str
    request: Json  # The client's, for what a reply repeats of it.
    blocks: list[Block] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    ending: Ending | None = None
    stop_sequence: str | None = None
    usage_is_estimate: bool = False
    # For a server that does not say when it stops at a limit: the request as it was sent, and the server's window.
    sent: Json | None = None
    window: int | None = None


@dataclass(slots=True)
class Progress:
    """How much of a stream the client has had. It outlives a failed attempt, so that the next one can carry on."""

    id: str = ""  # Empty until the opening event is out.
    sequence: int = 0


class StreamWriter:
    """Is called with `open`, any `delta`s and `close` for one block after another, then `finish` or `fail`.

    This one writes nothing, which is what a client that wants a whole reply needs.
    """

    def __init__(self, reply: Reply, progress: Progress) -> None:
        self.reply = reply
        self.progress = progress
        self.events: list[sse.Event] = []  # The caller takes these, and frames them for its way to the client.

    def call(self, block: Block) -> None:
        """The provider began or named this call, which may not be open yet."""

    def open(self, block: Block) -> None: ...

    def delta(self, block: Block, text: str) -> None: ...

    def close(self, block: Block) -> None: ...

    def finish(self) -> None: ...

    def fail(self, failure: Failure) -> None: ...

    def keep_alive(self) -> None: ...
