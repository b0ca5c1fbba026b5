"""Claude Code's background sessions. Each names the settings file, and so the proxy, of the run that began it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from crosswire.addon.cli.client_files import is_running, listed, read_settings, section
from crosswire.protocol import Json

SETTINGS_FILE = "claude-settings.json"


def home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def running(folder: Path, environ: Mapping[str, str]) -> list[str]:
    """The sessions that still use the run whose folder this is."""
    workers = section(read_settings(home(environ) / "daemon" / "roster.json"), "workers")
    sessions = []
    for name in workers:
        worker = section(workers, name)
        used = _run_folder(section(worker, "dispatch"))
        if used and used.resolve() == folder.resolve() and is_running(worker.get("pid")):
            sessions.append(f"Claude Code's session {name}")
    return sessions


def adopt_stopped(folder: Path, environ: Mapping[str, str]) -> None:
    """Let this run wake the sessions of runs that have ended, by putting links where their folders were."""
    for state in home(environ).glob("jobs/*/state.json"):
        used = _run_folder(read_settings(state))
        if used and used.parent == folder.parent and not os.path.exists(used):
            with suppress(OSError):  # Another run may be doing the same.
                used.unlink(missing_ok=True)
                used.symlink_to(folder, target_is_directory=True)


def _run_folder(job: Json) -> Path | None:
    for flag in listed(job, "respawnFlags"):
        path = Path(str(flag))
        if path.name == SETTINGS_FILE:
            return path.parent
    return None
