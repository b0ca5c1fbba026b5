"""What a request is, as far as routing cares."""

from crosswire.protocol import Json
from crosswire.translation.wire import MediaKind, Wire


def media_kinds(wire: Wire, payload: Json) -> set[MediaKind]:
    """Those of the attachments anywhere in the history, tool results included."""
    kinds = set()
    unread = wire.history(payload)
    while unread:
        holder = unread.pop()
        kind = wire.media_kind(holder)
        parts = wire.parts_within(holder)
        if kind:
            kinds.add(kind)
        elif isinstance(parts, list):
            unread += [part for part in parts if isinstance(part, dict)]
    return kinds
