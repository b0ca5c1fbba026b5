"""Codex describes each request in headers, and again in the body, which is all that a WebSocket message has."""

import re

from crosswire.addon.config.resolved import Role
from crosswire.addon.routing.clients.purpose import Headers, Purpose, header
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_TURN = "x-codex-turn-metadata"
_SUBAGENT = "x-openai-subagent"
_COMPACTION_KIND = re.compile(r'"request_kind": ?"compaction"')
_SUBAGENT_ROLES: dict[str, Role] = {
    "compact": "compaction",
    "guardian": "classifier",  # It reviews approvals.
    "memory_consolidation": "background",
}


def purpose(headers: Headers, wire: Wire, payload: Json) -> Purpose | None:
    in_body = payload.get("client_metadata")
    if not isinstance(in_body, dict):
        in_body = {}
    turn = str(in_body.get(_TURN) or header(headers, _TURN.encode()))
    subagent = str(in_body.get(_SUBAGENT) or header(headers, _SUBAGENT.encode()))
    if not (turn or subagent):
        return None
    session = header(headers, b"session-id") or str(in_body.get("session_id") or "")
    if _COMPACTION_KIND.search(turn) or _ends_with_compaction_trigger(payload):
        return Purpose("compaction", session)
    if subagent:
        return Purpose(_SUBAGENT_ROLES.get(subagent, "subagent"), session)
    return Purpose("main", session)


def _ends_with_compaction_trigger(payload: Json) -> bool:
    match payload.get("input"):
        case [*_, {"type": "compaction_trigger"}]:
            return True
    return False
