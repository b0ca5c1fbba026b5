"""What a request is for, and whose session it belongs to. Each file knows how one client shows that."""

import re

from crosswire.addon.routing.clients import claude_code, codex, gemini_cli, opencode
from crosswire.addon.routing.clients.purpose import Headers, Purpose
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_CLIENTS = (claude_code.purpose, opencode.purpose, codex.purpose, gemini_cli.purpose)
_UNKNOWN = Purpose(None)
_SESSION_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)  # It is stored and shown, so it may be nothing else.


def purpose_of(headers: Headers, wire: Wire, payload: Json) -> Purpose:
    for read in _CLIENTS:
        found = read(headers, wire, payload)
        if found is None:
            continue
        if _SESSION_ID.fullmatch(found.session):
            return found
        return found._replace(session="")
    return _UNKNOWN
