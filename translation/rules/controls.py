"""Controls that several protocols have, in the neutral form that a pair carries from one codec to the other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast

from crosswire.protocol import Json
from crosswire.translation.losses import Losses

ONLY_JSON = "Reply with one JSON object and nothing else."

_EFFORT_BELOW_BUDGET = ((2_048, "low"), (8_192, "medium"), (32_768, "high"))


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


def effort_for_budget(tokens: int, path: str, losses: Losses) -> str:
    effort = next((level for limit, level in _EFFORT_BELOW_BUDGET if tokens < limit), "xhigh")
    losses.add(path, f"the budget became the effort {effort}")
    return effort


def output_limit(limit: int | None) -> int | None:
    """Apps that grew up with local servers send -1 for "no limit"."""
    if limit is not None and limit < 0:
        return None
    return limit


def update(request: Mapping[str, Any], name: str, changes: Mapping[str, Any]) -> None:
    """A control that is set again in mid-conversation. The latest value wins, and a null changes nothing."""
    given = {key: value for key, value in changes.items() if value is not None}
    cast(Json, request)[name] = (request.get(name) or {}) | given
