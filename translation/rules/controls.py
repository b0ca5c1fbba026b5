"""Controls that several protocols have, in the neutral form that a pair carries from one codec to the other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast

from crosswire.protocol import Json

ONLY_JSON = "Reply with one JSON object and nothing else."


class Sampling(TypedDict, total=False):
    """Any request that spells these two so."""

    temperature: float | None
    top_p: float | None


@dataclass(frozen=True, slots=True)
class OutputFormat:
    path: str  # Where the client asked for it.
    kind: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    schema: Json | None = None
    strict: bool | None = None


def carry_sampling(request: Sampling, body: Sampling) -> None:
    temperature = request.pop("temperature", None)
    if temperature is not None:
        body["temperature"] = temperature
    top_p = request.pop("top_p", None)
    if top_p is not None:
        body["top_p"] = top_p


def put(body: Json, name: str, value: Any) -> None:
    if value is not None:
        body[name] = value


def update(request: Mapping[str, Any], name: str, changes: Mapping[str, Any]) -> None:
    """A control that is set again in mid-conversation. The latest value wins, and a null changes nothing."""
    given = {key: value for key, value in changes.items() if value is not None}
    cast(Json, request)[name] = (request.get(name) or {}) | given
