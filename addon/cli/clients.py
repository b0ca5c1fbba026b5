"""What every client needs to be told, and which clients need more."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from crosswire.addon.cli import base_urls, claude_code, cline, codex, gemini_cli, opencode
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.start import Start
from crosswire.addon.config import PLACEHOLDER_KEY, Config
from crosswire.translation.registry import CLAUDE_CODE, CODEX, WIRES
from crosswire.translation.wire import Wire


class _ClientKey(NamedTuple):
    variable: str
    wires: tuple[Wire, ...]  # Those that clients use it for.
    alternatives: tuple[str, ...] = ()  # Variables that would do in its place.


_CLIENT_KEYS = (
    _ClientKey("ANTHROPIC_API_KEY", (CLAUDE_CODE,), alternatives=("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")),
    _ClientKey("OPENAI_API_KEY", tuple(wire for wire in WIRES.values() if wire.vendor == CODEX.vendor)),
    _ClientKey("CODEX_API_KEY", (CODEX,)),
)
_KNOWN_CLIENTS: dict[str, Callable[[Start], None]] = {
    "claude": claude_code.prepare,
    "cline": cline.prepare,
    "codex": codex.prepare,
    "gemini": gemini_cli.prepare,
    "opencode": opencode.prepare,
}
# Each of these reads only its own vendor's base URL, which its module checks.
_CHECK_THEIR_OWN_BASE_URL = ("claude", "codex", "gemini")


def prepare(start: Start) -> None:
    name = Path(start.program).stem.lower()
    # A shell that has run `crosswire env` holds placeholders, which these routes may not want.
    for key in _CLIENT_KEYS:
        if start.inherited.get(key.variable) == PLACEHOLDER_KEY:
            del start.inherited[key.variable]
    start.added |= placeholders(start.config, start.inherited)
    if name not in _CHECK_THEIR_OWN_BASE_URL:
        base_urls.overrule_variables(start)
    if name in _KNOWN_CLIENTS:
        _KNOWN_CLIENTS[name](start)


def placeholders(config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    """Clients will not start without a key, so each key that is not set gets a placeholder."""
    variables = {}
    for key in _CLIENT_KEYS:
        values = [environ.get(name, "").strip() for name in (key.variable, *key.alternatives)]
        if any(value not in ("", PLACEHOLDER_KEY) for value in values):
            continue
        if any(Offered(config, wire).may_reach_original for wire in key.wires):
            continue  # `original` needs the client's own login, and a client would prefer the placeholder to that.
        variables[key.variable] = PLACEHOLDER_KEY
    return variables
