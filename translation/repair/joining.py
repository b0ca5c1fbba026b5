"""Decides whether a streamed piece continues a call, though it looks like the start of another."""

from collections.abc import Callable

from crosswire.translation.events import Block
from crosswire.translation.partial_json import object_in
from crosswire.translation.repair import arguments
from crosswire.translation.repair.drafts import Draft

type IsWhole = Callable[[Block], bool]


def joins(draft: Draft, call_id: str, name: str, text: str, is_whole: IsWhole) -> bool:
    """Return whether the piece continues the call. If it holds more of the name, `draft.name` is extended."""
    if not draft.name or draft.is_vendor_dialect:
        return False
    call = draft.call
    has_same_id = not call_id or not call.call_id or call_id == call.call_id
    if name and name != draft.name:
        return has_same_id and _joins_name(draft, name, is_whole)
    if name and has_same_id:
        goes_on = not text.lstrip().startswith("{") or not is_whole(call)
        return goes_on or _repeats_arguments(call, text)
    return _is_needed(draft, text, is_whole)


def _joins_name(draft: Draft, piece: str, is_whole: IsWhole) -> bool:
    if draft.call.closed:
        return False
    tools = draft.toolbox.tools
    if draft.name in tools and (piece in tools or is_whole(draft.call)):
        return False
    for name in (draft.name + piece, piece):
        if name.startswith(draft.name) and draft.toolbox.has_name_starting(name):
            draft.name = name
            return True
    return False


def _repeats_arguments(call: Block, text: str) -> bool:
    earlier = object_in("".join(call.pieces))
    later = object_in(text)
    if earlier is None:  # The pieces so far repeat each other too.
        return text.startswith(call.pieces[-1]) or text.strip() == "{}"
    return not earlier or (later is not None and (not later or arguments.extends(earlier, later)))


def _is_needed(draft: Draft, text: str, is_whole: IsWhole) -> bool:
    """Whether the call cannot do without this piece, though that came under another id or index."""
    call = draft.call
    if not text or call.closed or is_whole(call):
        return False
    if not call.pieces:
        return bool(draft.schema.required)
    return not text.lstrip().startswith("{") or text.startswith(call.pieces[-1])
