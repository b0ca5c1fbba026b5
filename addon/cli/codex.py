"""Starts Codex on the routes. It is told everything by `-c`, which outranks its files."""

import subprocess
import tomllib
from contextlib import suppress
from pathlib import Path

import click

from crosswire.addon.cli import base_urls
from crosswire.addon.cli.client_files import section
from crosswire.addon.cli.offered import Offered
from crosswire.addon.cli.start import Start
from crosswire.addon.config import PLACEHOLDER_KEY
from crosswire.addon.gateway import codex_catalogue
from crosswire.addon.gateway.catalogue import USUAL_NAMES
from crosswire.protocol import Json, WireError, jsonio
from crosswire.translation.editable import merged
from crosswire.translation.registry import CODEX

# Only `codex exec` reads CODEX_API_KEY. Its interactive screen demands a login, unless the provider is a custom one.
_OWN_PROVIDER = {
    "model_provider": "crosswire",
    "model_providers.crosswire.name": "Crosswire",
    "model_providers.crosswire.base_url": CODEX.vendor_url,
    "model_providers.crosswire.env_key": "CODEX_API_KEY",
}
_BUILT_IN_PROVIDER = "openai"
_NO_DAEMON = "--no-daemon"


def prepare(start: Start) -> None:
    offered = Offered(start.config, CODEX)
    home = Path(start.inherited.get("CODEX_HOME") or "~/.codex").expanduser()
    typed = _typed_settings(start)
    user_settings = merged(_saved_settings(start, home), typed)
    if "--oss" in start.arguments or _leading_past(start, typed, user_settings):
        raise click.ClickException("The provider in Codex's options leads past Crosswire; give it a route instead.")
    settings = _provider(start, offered, user_settings, home)
    settings |= _models(
        start, offered, user_settings, named=start.option("--model", "-m") or str(typed.get("model", ""))
    )
    options = []
    # Its shared daemon would keep the environment of the first run. Older versions have no daemon, and no such option.
    if _NO_DAEMON.encode() in _printed_by(start, "--help"):
        options.append(_NO_DAEMON)
    for key, value in settings.items():
        options += ["-c", f"{key}={jsonio.dumps_text(value)}"]
    start.arguments[:0] = options


def _provider(start: Start, offered: Offered, user_settings: Json, home: Path) -> Json:
    leftover = _leading_past(start, user_settings, user_settings)
    if leftover:
        base_urls.overrule(offered, f"`{leftover}` in Codex's config.toml")
        start.added["CODEX_API_KEY"] = PLACEHOLDER_KEY
        return _OWN_PROVIDER
    has_own_provider = user_settings.get("model_provider", _BUILT_IN_PROVIDER) != _BUILT_IN_PROVIDER
    if has_own_provider or (home / "auth.json").exists() or offered.may_reach_original:
        return {}
    return _OWN_PROVIDER


def _leading_past(start: Start, settings: Json, user_settings: Json) -> str | None:
    """The key in `settings` that leads past the proxy. They are a part of `user_settings`, or all of them."""
    provider = str(user_settings.get("model_provider", _BUILT_IN_PROVIDER))
    if provider == _BUILT_IN_PROVIDER:
        keys = ("openai_base_url", "chatgpt_base_url")
        return next((key for key in keys if base_urls.leads_past(start.config, settings.get(key))), None)
    if "model_provider" not in settings and not section(settings, "model_providers", provider):
        return None
    definition = section(user_settings, "model_providers", provider)
    # With no definition it is another built-in one, such as Ollama or Bedrock.
    if not definition or base_urls.leads_past(start.config, definition.get("base_url")):
        return "model_provider"
    return None


def _models(start: Start, offered: Offered, user_settings: Json, *, named: str) -> Json:
    settings: Json = {}
    if named:
        model = named
        offered.warn_if_unusable(model)
    else:
        saved = str(user_settings.get("model") or USUAL_NAMES[CODEX.vendor][0])
        model = offered.usable_default(saved)
        if model != saved and user_settings.get("model"):
            settings["model"] = model
    start.expect(f"{CODEX.name}:{model}")
    destination = offered.destination(model)
    if destination and destination.kind == "original" and not offered.names:
        return settings  # The vendor's own list is the true one.
    entries = _catalogue(offered, model, _bundled_models(start))
    if entries:
        settings["model_catalog_json"] = str(start.write("codex-models.json", {"models": entries}))
    return settings


def _catalogue(offered: Offered, model: str, bundled: dict[str, Json]) -> list[Json]:
    """The whole of Codex's picker. Its first entry is the default."""
    entries: list[Json] = []
    for name in dict.fromkeys([model, *offered.names, *bundled]):
        destination = offered.destination(name)
        if not destination or not offered.is_usable(name):
            continue
        window = offered.window(name)
        own_entry = bundled.get(name) or bundled.get(destination.model)
        if own_entry:
            entry = codex_catalogue.adapted_entry(own_entry, name, destination, window=window)
        else:
            entry = codex_catalogue.new_entry(name, destination, window=window, visibility="list")
        entries.append(entry | {"priority": len(entries)})
    return entries


def _bundled_models(start: Start) -> dict[str, Json]:
    """Codex's own entries hold its prompts for them. A version that cannot print them gets ours."""
    with suppress(WireError, LookupError, TypeError):
        listing = jsonio.loads(_printed_by(start, "debug", "models", "--bundled"))
        return {entry["slug"]: entry for entry in listing["models"]}
    return {}


def _printed_by(start: Start, *arguments: str) -> bytes:
    command = [start.program, *arguments]
    return subprocess.run(command, env=start.inherited, stdin=subprocess.DEVNULL, capture_output=True).stdout


def _saved_settings(start: Start, home: Path) -> Json:
    paths = [Path("/etc/codex/config.toml"), home / "config.toml"]
    profile = start.option("--profile", "-p")
    if profile:
        paths.append(home / f"{profile}.config.toml")
    settings: Json = {}
    for path in paths:
        with suppress(OSError, ValueError):  # Codex reports a broken file itself.
            settings = merged(settings, tomllib.loads(path.read_text("utf-8-sig")))
    return settings


def _typed_settings(start: Start) -> Json:
    settings: Json = {}
    for option in start.option_values("--config", "-c"):
        key, _, value = option.partition("=")
        for text in option, f"{key}={jsonio.dumps_text(value.strip())}":  # What is not TOML is a string to Codex.
            with suppress(ValueError):
                settings = merged(settings, tomllib.loads(text))
                break
    return settings
