"""Checks payloads against the wire models, and says where they differ without quoting them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypedDict, cast, get_args, get_type_hints

from pydantic import GetCoreSchemaHandler, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from crosswire.protocol import Json, WireError

_TAG = re.compile(r"[\w.:-]{1,80}", re.ASCII)


class Other(TypedDict):
    """Stands for a union member that has no model: the codec decides whether it is a loss or a refusal."""

    type: Literal["other"]
    tag: str
    raw: Json


@dataclass(frozen=True)
class ByType:
    """Marks a union whose member is chosen by `type`. Where that is left out, it is `default`."""

    default: str | None = None

    def __get_pydantic_core_schema__(self, union: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        schemas: dict[Any, CoreSchema] = {"<other>": core_schema.no_info_plain_validator_function(_other)}
        labels: dict[str | None, str] = {}
        for member in get_args(union):
            if member is not Other:
                label = f"<{member.__name__}>"
                schemas[label] = handler.generate_schema(member)
                labels |= dict.fromkeys(filter(None, get_args(get_type_hints(member)["type"])), label)
        labels[None] = labels.get(self.default, "<other>")

        def choose(value: Any) -> str:
            try:
                return labels[value.get("type")]
            except (AttributeError, TypeError, KeyError):
                return "<other>"

        return core_schema.tagged_union_schema(schemas, choose)


def _other(value: Any) -> Other:
    if not isinstance(value, dict) or not isinstance(value.get("type"), str):
        raise ValueError("expected an object with a `type`")
    # The tag is shown in errors and logs, so it must be a name and not prose.
    return {"type": "other", "tag": value["type"] if _TAG.fullmatch(value["type"]) else "unknown", "raw": value}


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)  # Built on first use, which keeps start-up quick.


def validate[T](model: type[T], payload: Any, *, strict: bool = False) -> T:
    """A checked copy that holds the model's fields only. Strings are shared, not copied."""
    try:
        return cast(T, _adapter(model).validator.validate_python(payload, strict=strict))
    except ValidationError as error:
        # Of a union's branches, the one that got furthest is the one that was meant.
        problems = error.errors(include_url=False, include_input=False, include_context=False)
        problem = max(problems, key=lambda problem: len(problem["loc"]))
        raise WireError(problem["msg"].removeprefix("Value error, "), _path(problem, payload) or None) from None


def validate_request[T](model: type[T], payload: Json) -> tuple[T, Sequence[str]]:
    """The checked copy, and the path of each field that says something and is not in the model."""
    fields = model.__annotations__
    unknown = [name for name, value in payload.items() if name not in fields and value is not None]
    known = {name: value for name, value in payload.items() if name in fields}
    try:
        return _adapter(model).validator.validate_python(known, strict=True, extra="forbid"), unknown
    except ValidationError as error:
        request = validate(model, known, strict=True)
        for problem in error.errors(include_url=False, include_context=False):
            if problem["type"] == "extra_forbidden" and problem["input"] not in (None, "", [], {}):
                unknown.append(_path(problem, payload))
        return request, unknown


def _path(problem: ErrorDetails, value: Any) -> str:
    """Pydantic's location also names union branches, which are no part of the payload."""
    path = ""
    for step in problem["loc"]:
        if isinstance(value, list) and isinstance(step, int):
            path, value = f"{path}[{step}]", value[step]
        elif isinstance(value, dict) and step in value:
            path, value = f"{path}.{step}", value[step]
    if problem["type"] == "missing":
        path += f".{problem['loc'][-1]}"
    return path.removeprefix(".")
