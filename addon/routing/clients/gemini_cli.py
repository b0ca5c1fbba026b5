"""Gemini CLI's own checks, such as which model should answer, ask for JSON and have no tools."""

from crosswire.addon.routing.clients.purpose import Headers, Purpose
from crosswire.protocol import Json
from crosswire.translation.wire import Wire


def purpose(headers: Headers, wire: Wire, payload: Json) -> Purpose | None:
    if not headers.get(b"user-agent", b"").startswith(b"GeminiCLI"):
        return None
    if payload.get("tools"):
        return Purpose("main")
    if wire.output_format(payload):
        return Purpose("background")
    return Purpose(None)
