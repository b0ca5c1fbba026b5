"""Checks payloads against the wire models, and says where they differ without quoting them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypedDict, cast, get_args, get_type_hints

from pydantic import GetCoreSchemaHandler, TypeAdapter, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, SchemaValidator, core_schema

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
    tag = value["type"]
    if not _TAG.fullmatch(tag):
        tag = "unknown"  # The tag is shown in errors and logs, so it must be a name and not prose.
    return {"type": "other", "tag": tag, "raw": value}


@cache  # Built on first use, which keeps start-up quick.
def _validator(model: Any) -> SchemaValidator:
    return SchemaValidator(_failing_fast(TypeAdapter(model).core_schema))


def _failing_fast(schema: Any) -> Any:
    """Left to itself, pydantic keeps an error for each bad item of a list, which takes 400 times the input's size."""
    if isinstance(schema, list):
        return [_failing_fast(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {name: _failing_fast(value) for name, value in schema.items()}
    if copy.get("type") == "list":
        copy["fail_fast"] = True
    return copy


def validate[T](model: type[T], payload: Any, *, strict: bool = False) -> T:
    """A checked copy that holds the model's fields only. Strings are shared, not copied."""
    try:
        return cast(T, _validator(cast(Any, model)).validate_python(payload, strict=strict))
    except ValidationError as error:
        # Of a union's branches, the one that got furthest is the one that was meant.
        problems = error.errors(include_url=False, include_input=False, include_context=False)
        problem = max(problems, key=lambda problem: len(problem["loc"]))
        raise WireError(problem["msg"].removeprefix("Value error, "), _path(problem, payload) or None) from None


def validate_request[T](model: type[T], payload: Json, skipped: Mapping[str, int]) -> tuple[T, Iterator[str]]:
    """The checked copy, and the path of each field that says something and is not in the model.

    `skipped` says of a list how many items have been cut from its start, so that those paths are the client's.
    """
    request = validate(model, payload, strict=True)
    return request, _unknown_fields(payload, cast(Json, request), skipped)


def _unknown_fields(payload: Json, checked: Json, skipped: Mapping[str, int]) -> Iterator[str]:
    for name, value in payload.items():
        if name not in checked and value is not None:
            yield name
    for name, value in checked.items():
        if name in payload and payload[name] != value:
            yield from _left_out(payload[name], value, name, skipped.get(name, 0))


def _left_out(given: Any, checked: Any, path: str, first_place: int = 0) -> Iterator[str]:
    """Enters only what differs, since comparing is far quicker than walking."""
    if isinstance(given, list):
        for place, (item, checked_item) in enumerate(zip(given, checked, strict=True), start=first_place):
            if item != checked_item:
                yield from _left_out(item, checked_item, f"{path}[{place}]")
    elif isinstance(given, dict) and checked.get("raw") is not given:
        for name, value in given.items():
            if name not in checked:
                if value not in (None, "", [], {}):
                    yield f"{path}.{name}"
            elif value != checked[name]:
                yield from _left_out(value, checked[name], f"{path}.{name}")


def _path(problem: ErrorDetails, value: Any) -> str:
    """Pydantic's location also names union branches, which are no part of the payload."""
    path = ""
    for step in problem["loc"]:
        if isinstance(value, list) and isinstance(step, int):
            path += f"[{step}]"
            value = value[step]
        elif isinstance(value, dict) and step in value:
            path += f".{step}"
            value = value[step]
    if problem["type"] == "missing":
        path += f".{problem['loc'][-1]}"
    return path.removeprefix(".")
