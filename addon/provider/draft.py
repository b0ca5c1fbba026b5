"""A provider request being fitted to a model. It may be a client's own, so no shape is taken for granted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from crosswire.addon.provider.profile import Profile
from crosswire.protocol import Json, Protocol
from crosswire.translation.losses import Losses


def objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def dig(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def with_value(holder: object, path: str, value: object) -> Json:
    """A copy with the value at the dotted path. None removes it, and any object that this leaves empty."""
    name, _, rest = path.partition(".")
    copy = dict(holder) if isinstance(holder, dict) else {}
    copy[name] = (with_value(copy.get(name), rest, value) or None) if rest else value
    if copy[name] is None:
        del copy[name]
    return copy


@dataclass(slots=True)
class Draft:
    """Only the top level of `body` is ours. Whatever is below is replaced, never changed: a fallback reads it again."""

    body: Json
    protocol: Protocol
    translated: bool
    profile: Profile
    losses: Losses

    def get(self, path: str) -> Any:
        return dig(self.body, path)

    def set(self, path: str, value: object, loss: str | None = None) -> None:
        if self.get(path) != value:
            self.body = with_value(self.body, path, value)
            if loss:
                self.losses.add(path, loss)

    def drop(self, path: str, loss: str) -> None:
        self.set(path, None, loss)

    def edit_each(self, name: str, edit: Callable[[Json], Json | None], loss: str | None = None) -> None:
        """`edit` returns the same object, another, or None to remove it."""
        if isinstance(items := self.body.get(name), list):
            edited = (edit(item) if isinstance(item, dict) else item for item in items)
            self.set(name, [item for item in edited if item is not None], loss)
