"""Starts OpenCode on the routes. It is told everything by a variable that outranks its files."""

from pathlib import Path

from crosswire.addon.cli import base_urls
from crosswire.addon.cli.client_files import listed, parse_settings, read_settings, section
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.output import tell
from crosswire.addon.cli.start import Start
from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.addon.gateway.catalogue import USUAL_NAMES
from crosswire.protocol import Json, jsonio
from crosswire.translation.editable import merged
from crosswire.translation.registry import CLAUDE_CODE, CODEX

_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_OWN_PROVIDER = "crosswire"
_VENDORS = {wire.vendor: wire for wire in (CLAUDE_CODE, CODEX)}  # OpenCode's providers have the same names.
_MODEL_OPTION = ("--model", "-m")
_USUAL_MODEL = f"{CLAUDE_CODE.vendor}/claude-sonnet-5"
_USUAL_OUTPUT_LIMIT = 32_000


def prepare(start: Start) -> None:
    given = parse_settings(start.inherited.get(_VARIABLE, "")) or {}
    user_settings = merged(_saved_settings(start), given)
    by_vendor = {vendor: Offered(start.config, wire) for vendor, wire in _VENDORS.items()}
    offered = by_vendor[CLAUDE_CODE.vendor]
    settings = _routing(start, offered, user_settings)
    names = list(offered.names)

    typed = start.option(*_MODEL_OPTION)
    chosen = typed or str(user_settings.get("model") or "") or _last_used(start) or _usual_model(offered)
    provider, _, model = chosen.partition("/")
    works_as_it_is = by_vendor.get(provider, offered).is_usable(model)
    if works_as_it_is and provider == _OWN_PROVIDER:
        names.append(model)
    elif model and works_as_it_is and provider not in settings.get("disabled_providers", ()):
        settings = merged(settings, _window_of(by_vendor.get(provider, offered), provider, model))
        if chosen == _USUAL_MODEL:
            settings["model"] = chosen
    elif typed:  # It is one of Crosswire's names, such as PRESET/MODEL.
        offered.warn_if_unusable(typed)
        names.append(typed)
        start.replace_option(*_MODEL_OPTION, value=f"{_OWN_PROVIDER}/{typed}")
    elif chosen and names:
        settings["model"] = f"{_OWN_PROVIDER}/{names[0]}"
        tell(f"OpenCode's model `{chosen}` has no route or key, so this run starts on {names[0]}.")

    for vendor in _VENDORS:
        for name in USUAL_NAMES[vendor]:
            settings = merged(settings, _window_of(by_vendor[vendor], vendor, name))
    if names:
        settings = merged(settings, {"provider": {_OWN_PROVIDER: _own_provider(offered, names)}})
    # What the user says of a model, such as its window, stays.
    for name in section(settings, "provider"):
        models = section(user_settings, "provider", name, "models")
        if models:
            settings = merged(settings, {"provider": {name: {"models": models}}})
    start.added[_VARIABLE] = jsonio.dumps_text(merged(given, settings))


def _last_used(start: Start) -> str:
    folder = Path(start.inherited.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    match read_settings(folder / "opencode" / "model.json"):
        case {"recent": [{"providerID": provider, "modelID": model}, *_]}:
            return f"{provider}/{model}"
    return ""


def _usual_model(offered: Offered) -> str:
    """Left to itself, OpenCode would start on a name that we cannot foresee, and so cannot give a window."""
    if offered.window(_USUAL_MODEL.partition("/")[2]):
        return _USUAL_MODEL
    return ""


def _own_provider(offered: Offered, names: list[str]) -> Json:
    return {
        "name": "Crosswire",
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": CLAUDE_CODE.vendor_url, "apiKey": PLACEHOLDER_KEY},
        "models": {name: _limit(offered, name) | {"modalities": _modalities(offered, name)} for name in names},
    }


def _modalities(offered: Offered, model: str) -> Json:
    destination = offered.destination(model)
    inputs = ["text"]
    if destination and destination.profile.target.images:
        inputs.append("image")
    return {"input": inputs, "output": ["text"]}


def _window_of(offered: Offered, provider: str, model: str) -> Json:
    limit = _limit(offered, model)
    if not limit:
        return {}
    return {"provider": {provider: {"models": {model: limit}}}}


def _limit(offered: Offered, model: str) -> Json:
    """OpenCode compacts when less than the output limit is left of the window."""
    window = offered.window(model)
    if not window:
        return {}
    return {"limit": {"context": window, "input": window, "output": min(_USUAL_OUTPUT_LIMIT, window // 4)}}


def _routing(start: Start, offered: Offered, user_settings: Json) -> Json:
    """The settings that undo whatever would lead past the proxy."""
    settings: Json = {"provider": {}}
    for name in section(user_settings, "provider"):
        if not base_urls.leads_past(start.config, section(user_settings, "provider", name, "options").get("baseURL")):
            continue
        base_urls.overrule(offered, f"The baseURL of OpenCode's provider `{name}`")
        if name in _VENDORS:
            settings["provider"][name] = {"options": {"baseURL": _VENDORS[name].vendor_url, "apiKey": PLACEHOLDER_KEY}}
        else:
            settings.setdefault("disabled_providers", listed(user_settings, "disabled_providers")).append(name)
    return settings


def _saved_settings(start: Start) -> Json:
    own_folder = Path(start.inherited.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "opencode"
    paths = [own_folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
    if start.inherited.get("OPENCODE_CONFIG"):
        paths.append(Path(start.inherited["OPENCODE_CONFIG"]))
    for folder in *reversed(Path.cwd().parents), Path.cwd():
        for name in "opencode.json", "opencode.jsonc":
            paths += [folder / name, folder / ".opencode" / name]
    settings: Json = {}
    for path in paths:
        settings = merged(settings, read_settings(path))
    return settings
