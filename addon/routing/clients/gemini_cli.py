"""Gemini CLI's own checks, such as which model should answer, ask for JSON and have no tools.

Its side requests name Google's models whatever the user chose, but its User-Agent names the user's choice.
"""

import re

from crosswire.addon.routing.clients.purpose import Headers, Purpose, header
from crosswire.protocol import Json
from crosswire.translation.wire import Wire

_CHOSEN_MODEL = re.compile(r"[^/]+/[^/]+/(\S+) \(")  # GeminiCLI/VERSION/MODEL (PLATFORM)


def purpose(headers: Headers, wire: Wire, payload: Json) -> Purpose | None:
    agent = header(headers, b"user-agent")
    if not agent.startswith("GeminiCLI"):
        return None
    chosen_model = ""
    named = _CHOSEN_MODEL.match(agent)
    if named and payload["model"].startswith("gemini-"):
        chosen_model = named[1]
    if payload.get("tools"):
        return Purpose("main", chosen_model=chosen_model)
    if wire.output_format(payload):
        return Purpose("background", chosen_model=chosen_model)
    return Purpose(None, chosen_model=chosen_model)
