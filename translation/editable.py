"""Copy-on-write edits of JSON, with keys that mypy checks.

An editor declares the keys that it uses as one `Literal`, and types its objects as `dict[Key, Any]`. A misspelt key is
then an error, at no cost when the program runs. The values stay `Any`: a request may be a client's own, of any shape.
"""

from collections.abc import Callable
from typing import Any

from crosswire.protocol import Json
from crosswire.translation.losses import Losses


def objects(value: object) -> list[dict[Any, Any]]:
    """Return the objects in what should be a list of them."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def without(holder: Json, *names: str) -> Json:
    return {name: value for name, value in holder.items() if name not in names}


def merged(below: Json, above: Json) -> Json:
    """Return the two objects merged at every depth."""
    result = dict(below)
    for name, value in above.items():
        if isinstance(value, dict) and isinstance(below.get(name), dict):
            value = merged(below[name], value)
        result[name] = value
    return result


class Paths[Key: str]:
    """Reads and replaces nested values. A path is a tuple of keys."""

    def get(self, holder: Any, path: tuple[Key, ...]) -> Any:
        for name in path:
            if not isinstance(holder, dict):
                return None
            holder = holder.get(name)
        return holder

    def replaced(self, holder: object, path: tuple[Key, ...], value: object) -> dict[Key, Any]:
        """Return a copy with the value at the path. None removes it, and any object that this leaves empty."""
        copy: dict[Key, Any] = {}
        if isinstance(holder, dict):
            copy = holder.copy()
        name = path[0]
        if len(path) > 1:
            value = self.replaced(copy.get(name), path[1:], value) or None
        if value is None:
            copy.pop(name, None)
        else:
            copy[name] = value
        return copy

    def edited(self, holder: dict[Key, Any], path: tuple[Key, ...], edit: Callable[[Any], Any]) -> dict[Key, Any]:
        """Return a copy with the value at the path edited, or the same object if there is no value."""
        value = self.get(holder, path)
        if not value:
            return holder
        return self.replaced(holder, path, edit(value))


_PATHS: Paths[Any] = Paths()


class EditableBody[Key: str]:
    """A request's body. An edit replaces objects and changes none, since a fallback reads the original again."""

    __slots__ = ("_losses", "json")

    def __init__(self, body: dict[Key, Any], losses: Losses) -> None:
        self.json = body
        self._losses = losses

    def get(self, *path: Key) -> Any:
        value = self.json.get(path[0])
        if value is None or len(path) == 1:  # Most reads end here, and every request makes a dozen.
            return value
        return _PATHS.get(self.json, path)

    def objects(self, *path: Key) -> list[dict[Key, Any]]:
        return objects(self.get(*path))

    def has(self, *path: Key) -> bool:
        """Return whether the field is there, even as null."""
        if len(path) == 1:
            return path[0] in self.json
        holder = self.get(*path[:-1])
        return isinstance(holder, dict) and path[-1] in holder

    def set(self, *path: Key, to: object, loss: str | None = None) -> None:
        """None removes the field. The loss is listed only if the value changes."""
        if to is None:
            self.remove(*path, loss=loss)
            return
        if self.get(*path) == to:
            return
        self.json = _PATHS.replaced(self.json, path, to)
        if loss:
            self._losses.add(".".join(path), loss)

    def remove(self, *path: Key, loss: str | None = None) -> None:
        """A null goes too, since a server that does not know the field rejects that as well. It is no loss."""
        if not self.has(*path):
            return
        if loss and self.get(*path) is not None:
            self._losses.add(".".join(path), loss)
        self.json = _PATHS.replaced(self.json, path, None)

    def edit_each(
        self, name: Key, edit: Callable[[dict[Key, Any]], dict[Key, Any] | None], loss: str | None = None
    ) -> None:
        """Edit the objects of a list. `edit` returns the same object, another, or None to remove it."""
        items = self.json.get(name)
        if not isinstance(items, list):
            return
        edited = []
        for item in items:
            if isinstance(item, dict):
                item = edit(item)
            if item is not None:
                edited.append(item)
        self.set(name, to=edited, loss=loss)
