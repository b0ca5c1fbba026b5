"""The files that one run writes for its client, and the background sessions that keep them in use."""

import os
import shutil
import tempfile
from pathlib import Path

from crosswire.addon.cli import claude_sessions, cline
from crosswire.addon.store import data_folder


def create() -> Path:
    parent = data_folder() / "runs"
    parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    parent.mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="run-", dir=parent))


def background_sessions(folder: Path) -> list[str]:
    """Those that still need this run's proxy, as a user would name them."""
    return claude_sessions.running(folder, os.environ) + cline.running(folder, os.environ)


def remove(folder: Path) -> None:
    """A session that is woken later then finds no settings and stops, rather than wait for a proxy that has ended."""
    cline.stop_hub(folder)
    for link in folder.parent.iterdir():
        if link.is_symlink() and link.resolve() == folder.resolve():
            link.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
