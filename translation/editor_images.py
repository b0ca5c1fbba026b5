"""Finds and replaces single images in a history, for the protocols whose parts have a `type`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from crosswire.protocol import Json, jsonio
from crosswire.translation.editable import objects, without

_PART_LISTS = ("content", "output")  # A tool result holds parts of its own.
_NOT_TURNS = ("system", "developer")
_CLIENTS_OWN_TEXT = "<system-"  # Claude Code's reminders, and late system messages that were made user text.


class Image(NamedTuple):
    digest: int  # The same in every request that carries the image, while this process runs.
    place: tuple[int, int]  # The item of the history, and the part of that item.
    is_new: bool  # It is in the turn that the model is asked to answer.


@dataclass(frozen=True, slots=True)
class ImageLayout:
    history: str  # The request's field.
    image_type: str
    text_type: str

    def find(self, items: object) -> Iterator[Image]:
        if not isinstance(items, list):
            return
        newest = _start_of_newest_turn(items)
        for item_number, item in enumerate(items):
            for part_number, part in enumerate(_parts(item)):
                place = (item_number, part_number)
                for image in self._images_in(part):
                    yield Image(image_digest(image), place, is_new=place >= newest)

    def with_markers(self, items: list[Any], is_rejected: Callable[[int], bool], marker: str) -> list[Any]:
        """Return the history with the marker in place of each earlier image whose digest is rejected."""
        places = {image.place for image in self.find(items) if not image.is_new and is_rejected(image.digest)}
        edited = list(items)
        for item_number in {item_number for item_number, _ in places}:
            parts = _parts(items[item_number])
            for part_number, part in enumerate(parts):
                if (item_number, part_number) in places:
                    parts[part_number] = self._marked(part, is_rejected, marker)
            edited[item_number] = _with_parts(items[item_number], parts)
        return edited

    def _images_in(self, part: object) -> list[Json]:
        return [each for each in objects([part, *_parts(part)]) if each.get("type") == self.image_type]

    def _marked(self, part: Any, is_rejected: Callable[[int], bool], marker: str) -> Any:
        if _parts(part):
            return _with_parts(part, [self._marked(inner, is_rejected, marker) for inner in _parts(part)])
        if not self._images_in(part) or not is_rejected(image_digest(part)):
            return part
        text = {"type": self.text_type, "text": marker}
        if "cache_control" in part:
            text["cache_control"] = part["cache_control"]
        return text


def image_digest(image: dict[Any, Any]) -> int:
    """A cache marker moves from turn to turn, so it does not count."""
    return hash(jsonio.dumps(without(image, "cache_control")))


def _parts(holder: object) -> list[Any]:
    if isinstance(holder, dict):
        for name in _PART_LISTS:
            if isinstance(holder.get(name), list):
                return list(holder[name])
    return []


def _with_parts(holder: Json, parts: list[Any]) -> Json:
    name = next(name for name in _PART_LISTS if isinstance(holder.get(name), list))
    return holder | {name: parts}


def _start_of_newest_turn(items: list[Any]) -> tuple[int, int]:
    """The newest turn is the user's last message, or the tool results at the end.

    A rejected request gets no reply. When the user writes again, the rejected message must count as an earlier turn,
    or its image would be rejected for ever.
    """
    turns = [number for number, item in enumerate(items) if _value(item, "role") not in _NOT_TURNS]
    if not turns:
        return 0, 0
    start = turns.pop()
    if _value(items[start], "role") == "assistant" and turns:  # A prefill.
        start = turns.pop()
    while turns and _is_result(items[start]) and _is_result(items[turns[-1]]):
        start = turns.pop()
    return start, _start_of_users_words(_parts(items[start]))


def _start_of_users_words(parts: list[Any]) -> int:
    """In Messages, one turn holds tool results and whatever the user wrote after them."""
    results = sum(_value(part, "type") == "tool_result" for part in parts)
    for part in parts[results:]:
        if not str(_value(part, "text")).lstrip().startswith(_CLIENTS_OWN_TEXT):
            return results
    return 0


def _is_result(item: object) -> bool:
    return _value(item, "role") == "tool" or str(_value(item, "type")).endswith("_output")


def _value(holder: object, name: str) -> object:
    if isinstance(holder, dict):
        return holder.get(name)
    return None
