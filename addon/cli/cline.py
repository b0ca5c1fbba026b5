"""Starts Cline on the routes. Its sessions run in a hub, which keeps its first environment, so each run has its own."""

import http.client
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path

import click

from crosswire.addon.cli import base_urls
from crosswire.addon.cli.client_files import is_running, read_settings, section
from crosswire.addon.cli.start import Start

_HUB_FILE = "cline-hub.json"  # The hub writes its process id, port and token there.
_PATIENCE_SECONDS = 8


def prepare(start: Start) -> None:
    _check_base_url(start)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        start.added["CLINE_HUB_PORT"] = str(probe.getsockname()[1])
    start.added["CLINE_HUB_DISCOVERY_PATH"] = str(start.folder / _HUB_FILE)


def running(folder: Path, environ: Mapping[str, str]) -> list[str]:
    """The sessions that this run's hub is still working on, as after `cline --zen`."""
    hub = read_settings(folder / _HUB_FILE).get("pid")
    if not is_running(hub):
        return []
    sessions = []
    for path in _data_folder(environ).glob("sessions/*"):
        session = read_settings(path / f"{path.name}.json")
        if session.get("pid") == hub and session.get("status") == "running":
            sessions.append(f"Cline's session {path.name}")
    return sessions


def stop_hub(folder: Path) -> None:
    path = folder / _HUB_FILE
    # Cline holds this lock while its hub starts, and leaves it behind if it ends first.
    if path.with_name(f"{_HUB_FILE}.lock").exists():
        _wait_until(path.exists)
    hub = read_settings(path)
    if not is_running(hub.get("pid")):
        return
    connection = http.client.HTTPConnection("127.0.0.1", hub.get("port"), timeout=_PATIENCE_SECONDS)
    with suppress(OSError, http.client.HTTPException), closing(connection):  # It may have ended by now.
        connection.request("POST", "/shutdown", headers={"Authorization": f"Bearer {hub.get('authToken')}"})
        connection.getresponse()
        _wait_until(lambda: not is_running(hub["pid"]))  # It writes in the folder until then.


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def _data_folder(environ: Mapping[str, str]) -> Path:
    home = Path(environ.get("CLINE_DIR") or "~/.cline")
    return Path(environ.get("CLINE_DATA_DIR") or home / "data").expanduser()


def _check_base_url(start: Start) -> None:
    """Cline has no way to override a provider's address for one run."""
    if start.arguments[:1] == ["auth"]:
        return  # That is the command that changes it.
    path = _data_folder(start.inherited) / "settings" / "providers.json"
    saved = read_settings(path)
    provider = start.option("--provider", "-P") or str(saved.get("lastUsedProvider"))
    if base_urls.leads_past(start.config, section(saved, "providers", provider, "settings").get("baseUrl")):
        advice = "remove it, or choose another provider with -P"
        raise click.ClickException(f"The baseUrl of `{provider}` in {path} leads past Crosswire; {advice}.")
