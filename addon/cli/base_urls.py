"""Base URLs that another router left behind. They would lead a client past the routes."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

import click

from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.output import tell
from crosswire.addon.cli.start import Start
from crosswire.addon.config import PLACEHOLDER_KEY, Config
from crosswire.addon.ingress.access import is_loopback
from crosswire.translation.registry import CLAUDE_CODE, CODEX, GEMINI_CLI
from crosswire.translation.wire import Wire


class _Variable(NamedTuple):
    name: str
    wire: Wire
    vendors_value: str
    keys: tuple[str, ...]  # They go with the base URL, so they are the other router's, and no vendor may see them.


_ANTHROPIC_URL = CLAUDE_CODE.vendor_url.removesuffix("/v1")
_GEMINI_URL = GEMINI_CLI.vendor_url.removesuffix("/v1beta")
_ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_VARIABLES = (
    _Variable("ANTHROPIC_BASE_URL", CLAUDE_CODE, _ANTHROPIC_URL, _ANTHROPIC_KEYS),
    _Variable("ANTHROPIC_API_BASE", CLAUDE_CODE, _ANTHROPIC_URL, _ANTHROPIC_KEYS),  # LiteLLM, and so aider.
    _Variable("OPENAI_BASE_URL", CODEX, CODEX.vendor_url, ("OPENAI_API_KEY",)),
    _Variable("OPENAI_API_BASE", CODEX, CODEX.vendor_url, ("OPENAI_API_KEY",)),  # LiteLLM and LangChain.
    _Variable("GOOGLE_GEMINI_BASE_URL", GEMINI_CLI, _GEMINI_URL, ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
)


def leads_past(config: Config, base_url: object) -> bool:
    """Whether a client with this base URL would miss the proxy, or pass through it unread."""
    text = str(base_url or "").strip()
    if not text:
        return False
    try:
        url = urlsplit(text)
        port = url.port or 443
    except ValueError:
        return True
    host = url.hostname or ""
    if url.scheme != "https" or is_loopback(host):
        return True  # HTTPS_PROXY does not apply.
    return not config.decrypts(host, port)


def overrule(offered: Offered, setting: str) -> None:
    """Say that this run ignores `setting`. Refuse if a route has `original`, as the user may want it to lead there."""
    if offered.may_reach_original:
        raise click.ClickException(
            f"{setting} leads past Crosswire, and a route leads to `original`; "
            "remove the setting, or add its https host to `intercept`."
        )
    tell(f"{setting} leads past Crosswire, so this run ignores it.")


def overrule_variables(start: Start) -> None:
    for variable in _VARIABLES:
        if leads_past(start.config, start.inherited.get(variable.name)):
            overrule(Offered(start.config, variable.wire), variable.name)
            start.added[variable.name] = variable.vendors_value
            start.added |= {key: PLACEHOLDER_KEY for key in variable.keys if key in start.inherited}


def warn(config: Config, port: int, environ: Mapping[str, str]) -> None:
    """For a shell, whose variables are the user's to change. A base URL may name the proxy itself."""
    own_addresses = (f"http://127.0.0.1:{port}/", f"http://localhost:{port}/")
    for variable in _VARIABLES:
        value = environ.get(variable.name, "").strip()
        if leads_past(config, value) and not f"{value}/".startswith(own_addresses):
            tell(f"{variable.name} leads clients past Crosswire; unset it, or add its host to `intercept`.")
