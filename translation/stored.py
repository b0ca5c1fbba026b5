"""What a store must know of a protocol whose clients leave their history on the server."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from crosswire.protocol import Json
from crosswire.translation.failure import Failure


class ResponseParts(NamedTuple):
    """A response, taken apart so that what other responses repeat is stored only once."""

    head: Json  # The response without `outputs` and `echoed`.
    outputs: list[Any]
    echoed: Json  # The large fields that it repeats from its request.


class StoredHistory(ABC):
    """Reads and writes one protocol's shapes. Requests come here before they are validated, and are never changed."""

    # Requests.

    @abstractmethod
    def wants_storing(self, payload: Json) -> bool: ...

    @abstractmethod
    def refers_to_state(self, payload: Json) -> bool:
        """Whether the request names an earlier response or item in place of holding it."""

    @abstractmethod
    def previous_id(self, payload: Json) -> str | None:
        """The response that this request continues."""

    @abstractmethod
    def conversation_id(self, payload: Json) -> str | None:
        """A conversation that the request adds to. Only the provider holds its turns."""

    @abstractmethod
    def inputs(self, payload: Json) -> list[Any]:
        """The request's own items. Raises `Failure` if they are of the wrong type."""

    @abstractmethod
    def with_inputs(self, payload: Json, items: list[Any]) -> Json: ...

    @abstractmethod
    def without_previous(self, payload: Json) -> Json: ...

    # Items.

    @abstractmethod
    def item_id(self, item: object) -> str | None: ...

    @abstractmethod
    def reference_id(self, item: object) -> str | None:
        """The item's id, if it is a reference to a stored item and has no content of its own."""

    @abstractmethod
    def with_unknown_id(self, item: Json) -> Json:
        """The item with an id that no provider can look up."""

    # Responses.

    @abstractmethod
    def response_id(self, response: Json) -> str | None: ...

    @abstractmethod
    def is_finished(self, response: Json) -> bool:
        """False while the provider is still working on it in the background."""

    @abstractmethod
    def split(self, response: Json) -> ResponseParts: ...

    @abstractmethod
    def join(self, parts: ResponseParts) -> Json: ...

    # Answers to the client.

    @abstractmethod
    def deleted(self, response_id: str) -> Json: ...

    @abstractmethod
    def input_page(self, items: list[Any], response_id: str, query: Mapping[str, str]) -> Json:
        """The page of a response's input that the URL's query asks for."""

    @abstractmethod
    def response_not_found(self, response_id: str, reason: str) -> Failure: ...

    @abstractmethod
    def previous_not_found(self, response_id: str, reason: str) -> Failure: ...

    @abstractmethod
    def item_not_found(self, item_id: str, reason: str) -> Failure: ...

    @abstractmethod
    def conversation_not_found(self, conversation_id: str, reason: str) -> Failure: ...
