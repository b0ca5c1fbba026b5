"""Providers' lists of models on disk. A file holds no key or address, and a cache that is broken counts as empty."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from crosswire.addon.provider.destination import Provider
from crosswire.translation.model_list import ListedModel


@dataclass(frozen=True, slots=True)
class Saved:
    time: float  # When the provider was last asked.
    models: list[ListedModel]
    failed: bool  # If so, the models are from an earlier answer.


def read(provider: Provider) -> Saved | None:
    try:
        return TypeAdapter(Saved).validate_json(_path(provider).read_bytes())
    except (OSError, ValueError):
        return None


def write(provider: Provider, saved: Saved) -> None:
    path = _path(provider)
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(path, TypeAdapter(Saved).dump_json(saved))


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


def _path(provider: Provider) -> Path:
    """Another key or address may have other models, so each has a file of its own."""
    command = provider.token_source and provider.token_source.command
    asker = (provider.protocol, provider.base_url, provider.api_keys[:1], provider.settings.get("headers"), command)
    digest = hashlib.sha256(repr(asker).encode()).hexdigest()
    return _cache_folder() / "models" / f"{digest[:32]}.json"


def _cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):  # The XDG specification says to ignore a relative path.
        usual = {"darwin": "~/Library/Caches", "win32": os.environ.get("LOCALAPPDATA") or "~/AppData/Local"}
        base = usual.get(sys.platform, "~/.cache")
    return Path(os.path.expanduser(base), "crosswire")
