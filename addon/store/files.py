"""The user's folders for Crosswire's files, and how a file is replaced."""

import os
import sys
import tempfile
from pathlib import Path


def data_folder() -> Path:
    return _folder("XDG_DATA_HOME", on_linux="~/.local/share", on_macos="~/Library/Application Support")


def cache_folder() -> Path:
    return _folder("XDG_CACHE_HOME", on_linux="~/.cache", on_macos="~/Library/Caches")


def replace_file(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Whoever reads the file meanwhile gets all of the old content or all of the new."""
    descriptor, temporary = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.chmod(temporary, mode)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _folder(variable: str, *, on_linux: str, on_macos: str) -> Path:
    base = os.environ.get(variable, "")
    if not os.path.isabs(base):  # The XDG specification says to ignore a relative path.
        by_platform = {"darwin": on_macos, "win32": os.environ.get("LOCALAPPDATA") or "~/AppData/Local"}
        base = by_platform.get(sys.platform, on_linux)
    return Path(os.path.expanduser(base), "crosswire")
