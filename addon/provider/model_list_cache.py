"""Providers' lists of models on disk. A file holds no key or address, and a cache that is broken counts as empty."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from crosswire.addon.provider.destination import Provider
from crosswire.addon.store.files import cache_folder, replace_file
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


def _path(provider: Provider) -> Path:
    """Another key or address may have other models, so each has a file of its own."""
    command = provider.token_source and provider.token_source.command
    asker = (provider.protocol, provider.base_url, provider.api_keys[:1], provider.settings.get("headers"), command)
    digest = hashlib.sha256(repr(asker).encode()).hexdigest()
    return cache_folder() / "models" / f"{digest[:32]}.json"
