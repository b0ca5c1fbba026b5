"""Claude Code names a request's class in a header, except when it uses a base URL. Then the body must show it."""

from crosswire.addon.config.resolved import Role
from crosswire.addon.routing.clients.purpose import Headers, Purpose, header, last_words
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_ROLES: dict[str, Role] = {"main": "main", "subagent": "subagent", "workflow": "subagent", "compaction": "compaction"}
_COMPACTION_OPENINGS = ("CRITICAL: Respond with TEXT ONLY", "Your task is to create a detailed summary of")


def purpose(headers: Headers, wire: Wire, payload: Json) -> Purpose | None:
    session = header(headers, b"x-claude-code-session-id")
    request_class = header(headers, b"x-claude-code-request-class")
    if not (session or request_class or headers.get(b"user-agent", b"").startswith(b"claude-cli/")):
        return None
    return Purpose(_ROLES.get(request_class) or _role(request_class, headers, wire, payload), session)


def _role(request_class: str, headers: Headers, wire: Wire, payload: Json) -> Role:
    tools = payload.get("tools")
    if not tools and _is_auto_mode_check(headers, payload):
        return "classifier"
    # WebSearch is classed as auxiliary, but it is the agent's own work, which a cheap model seldom can do.
    if request_class == "auxiliary" and not _is_web_search(tools):
        return "background"
    if last_words(wire, payload).startswith(_COMPACTION_OPENINGS):
        return "compaction"
    if b"x-claude-code-agent-id" in headers:
        return "subagent"
    if not tools:
        return "background"
    return "main"


def _is_auto_mode_check(headers: Headers, payload: Json) -> bool:
    if payload.get("stop_sequences") == ["</block>"]:
        return True
    # Its second stage thinks aloud, and has no stop sequence.
    return b"auto-mode-classifier" in headers.get(b"anthropic-beta", b"") and not payload.get("stream")


def _is_web_search(tools: object) -> bool:
    match tools:
        case [{"name": "web_search"}]:
            return True
    return False
