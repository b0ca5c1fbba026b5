"""What particular clients need to be told. The user's own settings always win."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path

import click

from crosswire.addon.config import PLACEHOLDER_KEY, Config
from crosswire.addon.gateway import catalogue
from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing.routes import missing_key, plan
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Protocol
from crosswire.translation import Failure

ANY_VENDOR = "https://vendor.invalid"  # Stands for the address that a client will use.

# Each key, the protocols that it is used for, and the variables that would do in its place.
_KEYS: dict[str, tuple[tuple[Protocol, ...], tuple[str, ...]]] = {
    "ANTHROPIC_API_KEY": ((ANTHROPIC,), ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")),
    "OPENAI_API_KEY": ((RESPONSES, CHAT), ()),
    "CODEX_API_KEY": ((RESPONSES,), ()),
}
# Only `codex exec` reads CODEX_API_KEY. Its interface demands a login, unless the provider is a custom one.
_CODEX_PROVIDER = (
    *("-c", "model_provider=crosswire"),
    *("-c", "model_providers.crosswire.name=Crosswire"),
    *("-c", "model_providers.crosswire.base_url=https://api.openai.com/v1"),
    *("-c", "model_providers.crosswire.env_key=CODEX_API_KEY"),
)
_CLAUDE_MODELS = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5", "haiku": "claude-haiku-5-5"}


def prepare(config: Config, command: Sequence[str], environ: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The arguments for the command's program, and the variables to add."""
    program, arguments = Path(command[0]).stem.lower(), list(command[1:])
    variables = placeholders(config, environ)
    if program == "claude":
        model = claude_model(_named_model(arguments), environ)
        _warn(config, model, ANTHROPIC)
        variables |= claude_variables(config, model, environ)
        if "ANTHROPIC_API_KEY" in variables:  # It would ask whether to use a key, and suggest No.
            variables["ANTHROPIC_AUTH_TOKEN"] = variables.pop("ANTHROPIC_API_KEY")
    elif program == "codex":
        if "CODEX_API_KEY" in variables and not _codex_is_set_up(environ):
            arguments[:0] = _CODEX_PROVIDER
        if model := _named_model(arguments):
            _warn(config, model, RESPONSES)
            if window := _window(config, model, RESPONSES):
                arguments[:0] = "-c", f"model_context_window={window}"
    return arguments, variables


def placeholders(config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    """Clients will not start without a key. But they prefer one to their login, which `original` needs."""
    return {
        name: PLACEHOLDER_KEY
        for name, (protocols, others) in _KEYS.items()
        if not any(environ.get(each, "").strip() for each in (name, *others))
        and not any(_may_reach_original(config, protocol) for protocol in protocols)
    }


def claude_model(named: str, environ: Mapping[str, str]) -> str:
    model = named or environ.get("ANTHROPIC_MODEL") or "opus"
    return _CLAUDE_MODELS.get(model, model)


def claude_variables(config: Config, model: str, environ: Mapping[str, str]) -> dict[str, str]:
    variables = {}
    if window := _window(config, model, ANTHROPIC):
        # The first is for names that Claude Code does not know, the second for its own.
        variables = dict.fromkeys(("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_AUTO_COMPACT_WINDOW"), str(window))
    if _destinations(config, model, ANTHROPIC):
        for family, name in _CLAUDE_MODELS.items():  # Its side calls would be refused.
            if not _destinations(config, name, ANTHROPIC):
                variables[f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"] = model
    return {name: value for name, value in variables.items() if not environ.get(name)}


def _codex_is_set_up(environ: Mapping[str, str]) -> bool:
    home = Path(environ.get("CODEX_HOME") or "~/.codex").expanduser()
    settings = home / "config.toml"
    return (home / "auth.json").exists() or (settings.exists() and b"model_provider" in settings.read_bytes())


def _may_reach_original(config: Config, protocol: Protocol) -> bool:
    choices = [each for route in config.routes if route.request_protocol in (None, protocol) for each in route.choices]
    return any(each and each.provider == "original" for each in (*choices, config.defaults.get(protocol)))


def _named_model(arguments: Sequence[str]) -> str:
    options = takewhile("--".__ne__, arguments)
    words = [part for word in options for part in (word.split("=", 1) if word.startswith("--model=") else [word])]
    return next((value for option, value in reversed([*pairwise(words)]) if option in ("--model", "-m")), "")


def _destinations(config: Config, model: str, protocol: Protocol) -> tuple[Destination, ...]:
    with suppress(Failure):
        return plan(config, model, protocol, ANY_VENDOR).destinations
    return ()


def _window(config: Config, model: str, protocol: Protocol) -> int | None:
    destinations = _destinations(config, model, protocol)
    return catalogue.context_window(destinations[0]) if destinations and destinations[0].kind == "configured" else None


def _warn(config: Config, model: str, protocol: Protocol) -> None:
    """Said now, since Claude Code hides a 404's message. The client may yet choose another model, so it starts."""
    if not (destinations := _destinations(config, model, protocol)):
        advice = "name another with --model, or add a route (`crosswire check` lists them)"
        click.echo(f"crosswire: No route takes the model `{model}`; {advice}.", err=True)
    elif destinations[0].provider.missing_variable:
        click.echo(f"crosswire: {missing_key(destinations[0])}", err=True)
