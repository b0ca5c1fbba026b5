"""The neutral form of a request's content. Readers build it, the rules put it in order, writers spell it out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from crosswire.protocol import Json


@dataclass(slots=True)
class Text:
    text: str
    cache: Json | None = None  # The client's own cache marker.
    phase: str | None = None


@dataclass(slots=True)
class Media:
    """An image or a document, in the form that it came in: it may be megabytes, so it is copied only if need be."""

    path: str
    media_type: str
    url: str = ""
    data: str = ""
    name: str | None = None
    detail: str | None = None
    cache: Json | None = None

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")

    @property
    def is_inline(self) -> bool:
        return not self.url or self.url.startswith("data:")

    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data}"

    def as_base64(self) -> str:
        return self.data or self.url[self.url.find(",") + 1 :]


@dataclass(slots=True)
class Reasoning:
    """Only reasoning that may go to this provider gets this far. `state` is in that provider's own terms."""

    text: str
    state: Json


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: Json
    source: str | None = None  # The arguments as the model wrote them, where the client kept that.
    namespace: str | None = None
    cache: Json | None = None
    result: "Result | None" = None  # Set when the history is repaired.


@dataclass(slots=True)
class Result:
    call_id: str
    content: list[Text | Media]
    is_error: bool = False
    cache: Json | None = None


type Part = Text | Media | Reasoning | Call | Result


@dataclass(slots=True)
class Turn:
    role: Literal["system", "user", "assistant"]
    parts: list[Part]


type ToolKey = tuple[str | None, str]  # A namespace and a name.


@dataclass(slots=True)
class Tool:
    name: str
    description: str | None = None
    schema: Json | None = None
    strict: bool = False
    kind: Literal["function", "freeform", "search"] = "function"
    namespace: str | None = None
    deferred: bool = False
    cache: Json | None = None


@dataclass(slots=True)
class WebSearch:
    path: str
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    location: Json | None = None
    max_uses: int | None = None
    live: bool | None = None  # False keeps OpenAI to cached pages.


@dataclass(slots=True)
class Conversation:
    system: list[Text] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    revealed: list[ToolKey] = field(default_factory=list)  # Deferred tools, in the order found.
    reveals_all: bool = False  # Nothing could find the deferred tools, so all are shown, in the order declared.
    web_search: WebSearch | None = None
    lost_tools: dict[str, str] = field(default_factory=dict)  # The kind of each that cannot be offered, by path.
    choice: Literal["auto", "none", "required", "tool", "web_search"] | None = None
    chosen: Tool | None = None
    allowed: list[str] | None = None  # The names of the tools that `choice` ranges over, if not all.
    parallel_calls: bool | None = None
    # Noted when the history is repaired, so that the later rules need not go through all of it again.
    calls_by_turn: list[list[Call]] = field(default_factory=list)
    has_media: bool = False
    ends_with_answer: bool = False  # Its last round is whole, so an assistant's turn would begin another.


def drained[T](items: list[T]) -> Iterator[T]:
    """Empties the list as it goes, for a step that turns a history into its next form.

    Each old entry is then freed as the new one is made. With both forms alive, a long history sets off the garbage
    collector several times.
    """
    items.reverse()
    while items:
        yield items.pop()
