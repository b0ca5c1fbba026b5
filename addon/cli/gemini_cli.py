"""Starts Gemini CLI on the routes. It is told everything by variables, since it reads no settings file of ours."""

from pathlib import Path

import click

from crosswire.addon.cli import base_urls
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.start import Start, merged, read_settings, section, tell
from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.addon.gateway.catalogue import USUAL_NAMES
from crosswire.protocol import Json
from crosswire.translation.registry import GEMINI_CLI

_KEY = "GEMINI_API_KEY"
_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_KEY_LOGIN = "gemini-api-key"
_SETTINGS_FILE = Path(".gemini", "settings.json")
_ALIASES = ("", "auto", "pro", "flash", "flash-lite")  # Gemini CLI turns each into one of Google's models.
_ASSUMED_WINDOW = 1_048_576
_USUAL_THRESHOLD = 0.5


def prepare(start: Start) -> None:
    offered = Offered(start.config, GEMINI_CLI)
    home = Path(start.inherited.get("GEMINI_CLI_HOME") or "~").expanduser()
    users = read_settings(home / _SETTINGS_FILE)
    projects: Json = {}
    if Path.cwd() != home:
        projects = read_settings(_SETTINGS_FILE)
    _set_login(start, offered, users, projects)
    _set_address(start, offered)
    settings = section(merged(users, projects), "model")
    model = _choose_model(start, offered, settings)
    _advise_on_window(offered, model, settings)
    # In VS Code's terminal its User-Agent would not name the model, by which side requests are routed.
    start.added["GEMINI_CLI_SURFACE"] = "terminal"


def _set_login(start: Start, offered: Offered, users: Json, projects: Json) -> None:
    """With any login but a key, requests go to other hosts."""
    if _login(projects) not in ("", _KEY_LOGIN):  # No variable outranks this file.
        raise click.ClickException(f"The login in {_SETTINGS_FILE} leads past Crosswire; remove its `selectedType`.")
    if _login(users) not in ("", _KEY_LOGIN):
        base_urls.overrule(offered, f"Gemini CLI's login `{_login(users)}`")
    if _login(users) != _KEY_LOGIN:
        start.added["GEMINI_CLI_AUTH_OVERRIDE"] = _KEY_LOGIN
    if not start.inherited.get(_KEY, "").strip() and not offered.may_reach_original:
        start.added[_KEY] = PLACEHOLDER_KEY


def _login(settings: Json) -> str:
    return str(section(settings, "security", "auth").get("selectedType") or "")


def _set_address(start: Start, offered: Offered) -> None:
    if base_urls.leads_past(start.config, start.inherited.get(_BASE_URL)):
        base_urls.overrule(offered, _BASE_URL)
        start.added[_KEY] = PLACEHOLDER_KEY  # The one that goes with that address is another router's.
        start.added[_BASE_URL] = ""
    elif _BASE_URL not in start.inherited:
        start.added[_BASE_URL] = ""  # Gemini CLI takes from a .env file only the variables that are not set.


def _choose_model(start: Start, offered: Offered, settings: Json) -> str:
    typed = start.option("--model", "-m")
    if typed not in _ALIASES:
        offered.warn_if_unusable(typed)
        return typed
    saved = typed or start.inherited.get("GEMINI_MODEL") or str(settings.get("name") or "")
    if saved in _ALIASES or saved.startswith("auto-"):
        saved = USUAL_NAMES[GEMINI_CLI.vendor][0]
    model = offered.usable_default(saved)
    if model != saved:
        start.remove_option("--model", "-m")
        start.added["GEMINI_MODEL"] = model
    return model


def _advise_on_window(offered: Offered, model: str, settings: Json) -> None:
    """Gemini CLI compresses at a share of the window that it assumes, and only its settings can change that share."""
    window = offered.window(model)
    threshold = settings.get("compressionThreshold")
    if not isinstance(threshold, int | float):
        threshold = _USUAL_THRESHOLD
    if window and window <= threshold * _ASSUMED_WINDOW:
        fitting = _USUAL_THRESHOLD * window / _ASSUMED_WINDOW
        tell(
            f"Gemini CLI assumes a larger window than the {window:,} tokens of {model}. So that it compresses in time, "
            f"set `model.compressionThreshold` to {fitting:.2g} in ~/{_SETTINGS_FILE}."
        )
