"""Reads the SDKs' types and the wire models alike, whether they are TypedDicts or pydantic models."""

from collections.abc import Iterable, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import get_type_hints, is_typeddict


def branches(hint):
    """The members of a union, unwrapped and less None."""
    origin = get_origin(hint)
    if origin in (Annotated, Required, NotRequired):
        return branches(get_args(hint)[0])
    if origin in (Union, UnionType):
        return [branch for member in get_args(hint) for branch in branches(member)]
    if hasattr(hint, "__value__"):
        return branches(hint.__value__)
    return [] if hint is NoneType else [hint]


def item_of(branch):
    origin = get_origin(branch)
    is_list = origin in (list, Iterable, Sequence) or getattr(origin, "__name__", "") == "SequenceNotStr"
    return get_args(branch)[0] if is_list else None


def leaves(hint):
    """As `branches`, looking through lists too."""
    return [leaf for branch in branches(hint) for leaf in (leaves(item_of(branch)) if item_of(branch) else [branch])]


def values(hint):
    return [value for leaf in leaves(hint) if get_origin(leaf) is Literal for value in get_args(leaf) if value]


@cache
def fields(branch):
    if is_typeddict(branch):
        return get_type_hints(branch, include_extras=True)
    if isinstance(branch, type) and issubclass(branch, BaseModel):
        branch.model_rebuild()
        return {field.alias or name: field.annotation for name, field in branch.model_fields.items()}
    return {}


def is_required(hint):
    return get_origin(hint) is Required or (get_origin(hint) is Annotated and is_required(get_args(hint)[0]))


def tags(branch):
    """The field and each value that tell this member of a union from the others."""
    if kinds := values(fields(branch).get("type")):
        return [{"type": kind} for kind in kinds]
    roles = values(fields(branch).get("role"))
    return [{"role": roles[0]}] if len(roles) == 1 else [{}]


def label(tag):
    return "".join(f"<{value}>" for value in tag.values())
