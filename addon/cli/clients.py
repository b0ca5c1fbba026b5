"""What particular clients need to be told. The user's own settings always win."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from crosswire.addon.config import PLACEHOLDER_KEY, Choice, Config
from crosswire.addon.gateway import catalogue
from crosswire.addon.provider.destination import Destination
from crosswire.addon.routing.routes import missing_key, plan
from crosswire.protocol import Protocol
from crosswire.translation import Failure
from crosswire.translation.registry import CLAUDE_CODE, CODEX, WIRES

ANY_VENDOR = "https://vendor.invalid"  # Stands for the address that a client will use.


class _ClientKey(NamedTuple):
    variable: str
    protocols: tuple[Protocol, ...]  # Those that clients use it for.
    alternatives: tuple[str, ...] = ()  # Variables that would do in its place.


_CLIENT_KEYS = (
    _ClientKey(
        "ANTHROPIC_API_KEY", (CLAUDE_CODE.name,), alternatives=("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
    ),
    _ClientKey("OPENAI_API_KEY", tuple(name for name, wire in WIRES.items() if wire.vendor == CODEX.vendor)),
    _ClientKey("CODEX_API_KEY", (CODEX.name,)),
)
# Only `codex exec` reads CODEX_API_KEY. Its interactive screen demands a login, unless the provider is a custom one.
_CODEX_PROVIDER = (
    *("-c", "model_provider=crosswire"),
    *("-c", "model_providers.crosswire.name=Crosswire"),
    *("-c", "model_providers.crosswire.base_url=https://api.openai.com/v1"),
    *("-c", "model_providers.crosswire.env_key=CODEX_API_KEY"),
)
_CLAUDE_MODELS = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5", "haiku": "claude-haiku-5-5"}


def prepare(config: Config, command: Sequence[str], environ: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Return the arguments for the command's program, and the variables to add."""
    program = Path(command[0]).stem.lower()
    arguments = list(command[1:])
    variables = placeholders(config, environ)
    if program == "claude":
        model = claude_model(_named_model(arguments), environ)
        _warn_if_unusable(config, model, CLAUDE_CODE.name)
        variables |= claude_variables(config, model, environ)
        if "ANTHROPIC_API_KEY" in variables:  # Given a key, Claude Code asks whether to use it, and suggests No.
            variables["ANTHROPIC_AUTH_TOKEN"] = variables.pop("ANTHROPIC_API_KEY")
    elif program == "codex":
        options = _codex_model_options(config, _named_model(arguments))
        if "CODEX_API_KEY" in variables and not _codex_is_set_up(environ):
            options += _CODEX_PROVIDER
        arguments = options + arguments
    return arguments, variables


def placeholders(config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    """Clients will not start without a key, so each key that is not set gets a placeholder."""
    variables = {}
    for key in _CLIENT_KEYS:
        if any(environ.get(name, "").strip() for name in (key.variable, *key.alternatives)):
            continue
        if any(_may_reach_original(config, protocol) for protocol in key.protocols):
            continue  # `original` needs the client's own login, and a client would prefer the placeholder to that.
        variables[key.variable] = PLACEHOLDER_KEY
    return variables


def claude_model(named: str, environ: Mapping[str, str]) -> str:
    model = named or environ.get("ANTHROPIC_MODEL") or "opus"
    return _CLAUDE_MODELS.get(model, model)


def claude_variables(config: Config, model: str, environ: Mapping[str, str]) -> dict[str, str]:
    variables = {}
    window = _context_window(config, model, CLAUDE_CODE.name)
    if window:
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(window)  # For names that Claude Code does not know.
        variables["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(window)  # For its own models' names.
    if _first_destination(config, model, CLAUDE_CODE.name):
        # Claude Code also calls its other models. Those that have no route are replaced by the main one.
        for family, name in _CLAUDE_MODELS.items():
            if not _first_destination(config, name, CLAUDE_CODE.name):
                variables[f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"] = model
    return {name: value for name, value in variables.items() if not environ.get(name)}


def _codex_model_options(config: Config, model: str) -> list[str]:
    if not model:
        return []
    _warn_if_unusable(config, model, CODEX.name)
    window = _context_window(config, model, CODEX.name)
    if not window:
        return []
    return ["-c", f"model_context_window={window}"]


def _codex_is_set_up(environ: Mapping[str, str]) -> bool:
    """Whether Codex has a login or a provider of its own."""
    home = Path(environ.get("CODEX_HOME") or "~/.codex").expanduser()
    if (home / "auth.json").exists():
        return True
    settings = home / "config.toml"
    return settings.exists() and b"model_provider" in settings.read_bytes()


def _may_reach_original(config: Config, protocol: Protocol) -> bool:
    choices: list[Choice] = []
    for route in config.routes:
        if route.request_protocol in (None, protocol):
            choices += route.choices
    if protocol in config.defaults:
        choices.append(config.defaults[protocol])
    return any(choice.provider == "original" for choice in choices)


def _named_model(arguments: Sequence[str]) -> str:
    """The last model that the options name, or empty text."""
    model = ""
    previous = ""
    for argument in arguments:
        if argument == "--":
            break
        if argument.startswith("--model="):
            model = argument.removeprefix("--model=")
        elif previous in ("--model", "-m"):
            model = argument
        previous = argument
    return model


def _first_destination(config: Config, model: str, protocol: Protocol) -> Destination | None:
    try:
        return plan(config, model, protocol, ANY_VENDOR).destinations[0]
    except Failure:
        return None


def _context_window(config: Config, model: str, protocol: Protocol) -> int | None:
    destination = _first_destination(config, model, protocol)
    if destination and destination.kind == "configured":
        return catalogue.context_window(destination)
    return None


def _warn_if_unusable(config: Config, model: str, protocol: Protocol) -> None:
    """Claude Code would hide the message of a 404. This only warns, since the user may yet pick another model."""
    destination = _first_destination(config, model, protocol)
    if not destination:
        advice = "name another with --model, or add a route (`crosswire check` lists them)"
        click.echo(f"crosswire: No route takes the model `{model}`; {advice}.", err=True)
    elif destination.provider.missing_variable:
        click.echo(f"crosswire: {missing_key(destination)}", err=True)
