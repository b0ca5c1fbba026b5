"""OpenCode names its session, and a subagent's parent, in headers. Its request for a title has no tools."""

from crosswire.addon.routing.clients.purpose import Headers, Purpose, header
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_TITLE_OPENING = "Generate a title for this conversation"


def purpose(headers: Headers, wire: Wire, payload: Json) -> Purpose | None:
    session = header(headers, b"x-opencode-session-id")
    if not session:
        return None
    if not payload.get("tools"):
        if any(str(text).startswith(_TITLE_OPENING) for text in wire.opening_words(payload)):
            return Purpose("background", session)
        return Purpose(None, session)
    if b"x-parent-session-id" in headers:
        return Purpose("subagent", session)
    return Purpose("main", session)
