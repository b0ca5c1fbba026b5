"""Starts Claude Code on the routes.

All that it is told goes into a file for `--settings`, and nothing into its environment. That file outranks the user's
and the project's settings, as the environment does not. It also follows a session into the background, while the
daemon there, which all sessions share, would keep the environment of whichever started it.
"""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import click

from crosswire.addon.cli import base_urls, claude_sessions
from crosswire.addon.cli.client_files import parse_settings, read_settings, section
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.start import Start
from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.protocol import Json
from crosswire.translation.editable import merged
from crosswire.translation.registry import CLAUDE_CODE

_FAMILIES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}
_OTHER_ALIASES = {"": "opus", "default": "opus", "opusplan": "sonnet", "best": "fable"}
_SIDE_MODELS = ("ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL")
_BASE_URL = "ANTHROPIC_BASE_URL"
_SWITCHES = tuple(
    f"CLAUDE_CODE_USE_{cloud}"
    for cloud in ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
)
_PROXY_VARIABLES = ("HTTPS_PROXY", "https_proxy")
_MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}
MANAGED_FOLDER = Path(_MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"))

# These only talk to the daemon. After an option, Claude Code would take their names for a prompt.
_SESSION_COMMANDS = ("attach", "respawn", "logs", "stop", "kill", "rm", "daemon")
_WAKING_COMMANDS = ("attach", "respawn", "agents")

# Claude Code compacts when what is left of the window is less than its output limit (20,000 at most) plus this.
_COMPACTION_MARGIN = 13_000
_SMALL_WINDOW = 100_000  # Below it, that reserve is over a third. AUTO_COMPACT_WINDOW can be no lower.
_LARGEST_WINDOW = 1_000_000


def prepare(start: Start) -> None:
    offered = Offered(start.config, CLAUDE_CODE)
    _check_managed_settings(start)
    given = _take_given_settings(start)
    # By the name that a message gives each, the weakest first.
    sources = {"the environment": {"env": start.inherited}} | _settings_files(start) | {"--settings": given}
    user_settings: Json = {}
    for each in sources.values():
        user_settings = merged(user_settings, each)

    settings = merged({"env": start.added}, _routing(start, offered, sources))
    settings = merged(settings, _models(start, offered, user_settings))
    _use_placeholder_as_token(settings["env"])
    path = start.write(claude_sessions.SETTINGS_FILE, merged(given, settings))
    if given:
        _check_that_it_loads(start, path)
    start.added.clear()

    command = next(iter(start.arguments), "")
    if command in _WAKING_COMMANDS:
        claude_sessions.adopt_stopped(start.folder, start.inherited)
    if command == "agents":
        start.arguments[1:1] = ["--settings", str(path)]
    elif command not in _SESSION_COMMANDS:
        start.arguments[:0] = ["--settings", str(path)]


def model_variables(offered: Offered, model: str, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables for a session on `model`. The user's own stay, unless they name a model that cannot work."""
    model = _full_name(model, environ)
    variables = {name: value for name, value in _window_variables(offered, model).items() if not environ.get(name)}
    if not offered.is_usable(model):
        return variables
    # Claude Code also calls its other models, for subagents and for checks of its own.
    for family in _FAMILIES:
        if not offered.is_usable(_full_name(family, environ)):
            variables[_family_variable(family)] = model
    for name in _SIDE_MODELS:
        if _names_unusable_model(offered, {**environ, **variables}, name):
            variables[name] = model
    return variables


def _names_unusable_model(offered: Offered, environ: Mapping[str, str], variable: str) -> bool:
    named = environ.get(variable, "")
    return named not in ("", "inherit") and not offered.is_usable(_full_name(named, environ))


def _window_variables(offered: Offered, model: str) -> dict[str, str]:
    window = offered.window(model)
    if not window:
        return {}
    if window >= _SMALL_WINDOW:
        return {
            "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(window),  # For names that Claude Code does not know.
            "CLAUDE_CODE_AUTO_COMPACT_WINDOW": str(min(window, _LARGEST_WINDOW)),  # For its own models' names.
        }
    output_limit = window // 8
    compact_at = window - output_limit - window // 16
    variables = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(output_limit), "CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}
    if model.lower().startswith("claude-"):
        variables["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(_SMALL_WINDOW)
        variables["CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"] = str(100 * compact_at // (_SMALL_WINDOW - output_limit))
    else:
        variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(compact_at + output_limit + _COMPACTION_MARGIN)
    return variables


def _family_variable(family: str) -> str:
    return f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL"


def _full_name(model: str, environ: Mapping[str, str]) -> str:
    """The name that Claude Code sends for `model`, which may be an alias."""
    model = model.removesuffix("[1m]")
    family = _OTHER_ALIASES.get(model.lower(), model.lower())
    if family not in _FAMILIES:
        return model
    return (environ.get(_family_variable(family)) or _FAMILIES[family]).removesuffix("[1m]")


def _models(start: Start, offered: Offered, user_settings: Json) -> Json:
    environ = {name: str(value) for name, value in section(user_settings, "env").items()}
    # Another router's names for the families are dropped.
    stale = [name for name in map(_family_variable, _FAMILIES) if _names_unusable_model(offered, environ, name)]
    settings: Json = {"env": dict.fromkeys(stale, "")}
    environ |= settings["env"]
    named = start.option("--model")
    if named:
        model = _full_name(named, environ)
        offered.warn_if_unusable(model)
    else:
        saved = _full_name(environ.get("ANTHROPIC_MODEL") or str(user_settings.get("model") or ""), environ)
        model = offered.usable_default(saved)
        if model != saved:
            settings["model"] = model
            settings["env"]["ANTHROPIC_MODEL"] = ""
    start.expect(f"{CLAUDE_CODE.name}:{model}")
    settings["env"] |= model_variables(offered, model, environ)
    if offered.names and "modelPicker" not in user_settings:
        settings["modelPicker"] = _picker(offered)
    return settings


def _picker(offered: Offered) -> Json:
    """Claude Code's own entries stay only if the routes take its main models."""
    rows = [{"model": name, "description": offered.describe(name)} for name in offered.names]
    keeps_own_rows = offered.is_usable(_FAMILIES["opus"]) and offered.is_usable(_FAMILIES["sonnet"])
    return {"options": rows, "replaceBuiltInOptions": not keeps_own_rows}


def _routing(start: Start, offered: Offered, sources: Mapping[str, Json]) -> Json:
    """The settings that undo whatever would lead past the proxy."""
    leftovers = {}
    for source, settings in sources.items():
        for name in _leading_past(start, settings):
            leftovers[name] = source
    if not leftovers:
        return {}
    for name, source in leftovers.items():
        base_urls.overrule(offered, f"{name} in {source}")
    # The credentials beside such a setting are another service's, and must not reach Anthropic.
    variables = dict.fromkeys([*leftovers, "ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"], "")
    return {"env": variables | {"ANTHROPIC_AUTH_TOKEN": PLACEHOLDER_KEY}, "apiKeyHelper": ""}


def _leading_past(start: Start, settings: Json) -> list[str]:
    variables = section(settings, "env")
    names = [name for name in _SWITCHES if str(variables.get(name, "")).strip().lower() in ("1", "true", "yes", "on")]
    if base_urls.leads_past(start.config, variables.get(_BASE_URL)):
        names.append(_BASE_URL)
    return names


def _use_placeholder_as_token(variables: Json) -> None:
    if variables.get("ANTHROPIC_API_KEY") == PLACEHOLDER_KEY:  # It would ask whether to use a key, and suggest No.
        variables["ANTHROPIC_API_KEY"] = ""
        variables["ANTHROPIC_AUTH_TOKEN"] = PLACEHOLDER_KEY
    if variables.get("ANTHROPIC_AUTH_TOKEN") == PLACEHOLDER_KEY:
        # The tool needs a login to claude.ai, and its description is half of the prompt: 14,000 tokens.
        variables["CLAUDE_CODE_DISABLE_ARTIFACT"] = "1"


def _settings_files(start: Start) -> dict[str, Json]:
    """By name, the weakest first."""
    project = Path.cwd() / ".claude"
    paths = [claude_sessions.home(start.inherited) / "settings.json", project / "settings.json"]
    paths.append(project / "settings.local.json")
    return {str(path): read_settings(path) for path in paths}


def _take_given_settings(start: Start) -> Json:
    """Claude Code reads only one `--settings`, so the user's must be merged with ours."""
    given = start.option("--settings").strip()
    if not given:
        return {}
    text = given
    if not given.startswith("{"):
        text = Path(given).read_text("utf-8-sig", errors="replace")
    settings = parse_settings(text)
    if settings is None:
        raise click.ClickException("What --settings gives to Claude Code is not a JSON object.")
    start.remove_option("--settings")
    return settings


def _check_that_it_loads(start: Start, path: Path) -> None:
    """One wrong value makes Claude Code ignore the whole file, and so go around the proxy.

    Started with no prompt, it reports what is wrong with its settings and exits.
    """
    done = subprocess.run(
        [start.program, "--settings", path, "--bare", "--setting-sources=", "--print"],
        cwd=start.folder,
        env=start.inherited | start.added,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    lines = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    problems = [line.partition(str(path))[2].strip() for line in lines if str(path) in line]
    if problems:
        raise click.ClickException(f"Claude Code does not accept what --settings gives it: {'; '.join(problems)}")


def _check_managed_settings(start: Start) -> None:
    for path in MANAGED_FOLDER / "managed-settings.json", *MANAGED_FOLDER.glob("managed-settings.d/*.json"):
        settings = read_settings(path)
        names = _leading_past(start, settings) + [name for name in _PROXY_VARIABLES if name in section(settings, "env")]
        if names:
            raise click.ClickException(f"{names[0]} in {path} leads past Crosswire, and only its owner can change it.")
