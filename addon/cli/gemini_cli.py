"""Starts Gemini CLI on the routes. It is told everything by variables, since it reads no settings file of ours."""

from pathlib import Path

import click

from crosswire.addon.cli import base_urls
from crosswire.addon.cli.client_files import read_settings, section
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.output import tell
from crosswire.addon.cli.start import Start
from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.addon.gateway.catalogue import USUAL_NAMES
from crosswire.protocol import Json
from crosswire.translation.editable import merged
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
    saved = merged(read_settings(home / _SETTINGS_FILE), read_settings(_SETTINGS_FILE))
    _check_login(home / _SETTINGS_FILE)
    _check_login(_SETTINGS_FILE.absolute())
    _set_key(start, offered)
    _set_address(start, offered)
    settings = section(saved, "model")
    model = _choose_model(start, offered, settings)
    _advise_on_window(offered, model, settings)
    # In VS Code's terminal its User-Agent would not name the model, by which side requests are routed.
    start.added["GEMINI_CLI_SURFACE"] = "terminal"


def _check_login(path: Path) -> None:
    """With any login but a key, prompts go to other hosts. An override would last only until Gemini CLI restarts."""
    login = section(read_settings(path), "security", "auth").get("selectedType")
    if login and login != _KEY_LOGIN:
        advice = f'set its `selectedType` to "{_KEY_LOGIN}", which needs no key of Google\'s here'
        raise click.ClickException(f"The login `{login}` in {path} leads past Crosswire; {advice}.")


def _set_key(start: Start, offered: Offered) -> None:
    start.added["GEMINI_CLI_AUTH_OVERRIDE"] = _KEY_LOGIN  # Otherwise a new user is asked to choose.
    if not start.inherited.get(_KEY, "").strip() and not offered.may_reach_original:
        start.added[_KEY] = PLACEHOLDER_KEY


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
