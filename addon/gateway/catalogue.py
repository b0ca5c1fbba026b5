"""The routed models, as each kind of client lists them. Loading the limits is slow: call this off the event loop."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from crosswire.addon.config import Config
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.routing.routes import plan
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Json, Protocol
from crosswire.translation.failure import Failure

type Shape = Literal["openai", "anthropic", "codex"]

_PROTOCOLS: dict[Shape, tuple[Protocol, ...]] = {
    "openai": (RESPONSES, CHAT),
    "anthropic": (ANTHROPIC,),
    "codex": (RESPONSES,),
}
# Patterns cannot be listed, so they are tried on the names that clients ask for. Codex's default is the first.
_USUAL_NAMES = {
    "openai": ("gpt-6.3-astra", "gpt-6.2-sol", "gpt-6.1-terra", "gpt-6-luna", "gpt-5.5", "gpt-5.4", "gpt-5.4-mini"),
    "anthropic": ("claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5", "claude-sonnet-5", "claude-haiku-4-5"),
}
_CODEX_WINDOW = 272_000  # What Codex assumes of a model that has no entry.
# An entry's instructions replace Codex's own, and cannot be left out.
_CODEX_INSTRUCTIONS = """\
You are a coding agent in the Codex CLI, working in the user's workspace with the tools provided.

- Keep going until the task is done. Read the relevant code before you change it, and do not guess at facts that you \
can check.
- Follow the AGENTS.md files that cover the files you touch. The user's own instructions come first.
- Search with `rg`. Edit files with `apply_patch`. Make small, focused changes in the style of the code around them.
- Never undo changes that you did not make. Do not commit or run destructive commands unless asked to.
- Respect the sandbox and the approval policy. Where a command needs more access, ask for it.
- Run the relevant tests or build where you can.
- End with a short account of what changed, with file paths, and of anything that you could not verify."""


def list_models(config: Config, shape: Shape) -> Json:
    entries = [entry for name in dict.fromkeys(_names(config, shape)) if (entry := describe_model(config, name, shape))]
    if shape == "codex":
        return {"models": [entry | {"priority": rank} for rank, entry in enumerate(entries, 100)]}
    if shape == "openai":
        return {"object": "list", "data": entries}
    ids = [entry["id"] for entry in entries] or [None]
    return {"data": entries, "has_more": False, "first_id": ids[0], "last_id": ids[-1]}


def describe_model(config: Config, name: str, shape: Shape) -> Json | None:
    if not (destination := _destination(config, name, shape)):
        return None
    window, most = context_window(destination), destination.profile.max_output_tokens
    if shape == "codex":
        return _codex_entry(config, name, destination, window)
    if shape == "openai":
        entry = {"id": name, "object": "model", "created": 0, "owned_by": destination.provider.name}
        return entry | {"context_window": window, "max_output_tokens": most}
    entry = {"id": name, "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return entry | {"lifecycle": "active", "max_input_tokens": window, "max_tokens": most}


def context_window(destination: Destination) -> int | None:
    if destination.profile.context_window or destination.kind == "demo":
        return destination.profile.context_window
    from genai_prices.data_snapshot import get_snapshot

    # By address only: a local server or a gateway may give a well-known model a far smaller window.
    with suppress(LookupError):
        _, model = get_snapshot().find_provider_model(destination.model, None, None, destination.provider.base_url)
        if any(re.match(each.api_pattern, destination.provider.base_url) for each in get_snapshot().providers):
            return model.context_window
    return None


def _destination(config: Config, name: str, shape: Shape) -> Destination | None:
    vendor = "https://api.anthropic.com/v1" if shape == "anthropic" else "https://api.openai.com/v1"
    for protocol in _PROTOCOLS[shape]:
        with suppress(Failure):
            return plan(config, name, protocol, vendor).destinations[0]
    return None


def _names(config: Config, shape: Shape) -> Iterator[str]:
    for route in config.routes:
        choice = route.choices[0]
        if route.exact:
            yield route.label
        elif (
            prefix := re.fullmatch(r"\^?([\w/:-]+)(\*|\(\.[+*]\))\$?", route.label)
        ) and choice.upstream_model == r"\1":
            preset = choice.provider.preset if isinstance(choice.provider, Provider) else None
            yield from (prefix[1] + name for name in _USUAL_NAMES.get(preset.name if preset else "", ()))
    for vendor, names in _USUAL_NAMES.items():
        yield from (name for name in names if _is_served(config, name, vendor, shape))
    yield "demo"


def _is_served(config: Config, name: str, vendor: str, shape: Shape) -> bool:
    """A pattern or default may hand a usual name, unchanged, to a vendor that has no such model."""
    destination = _destination(config, name, shape)
    if shape != "codex" and destination and destination.model == name and destination.provider.preset:
        return destination.provider.preset.name == vendor
    return vendor == ("anthropic" if shape == "anthropic" else "openai")


def _codex_entry(config: Config, name: str, destination: Destination, window: int | None) -> Json | None:
    """An entry costs Codex its own prompt, so it is only for a name that Codex lacks or a window it would overrun."""
    is_named = any(route.exact and route.label == name for route in config.routes) and not name.startswith("gpt-")
    if destination.kind != "configured" or not (is_named or (window or _CODEX_WINDOW) < _CODEX_WINDOW):
        return None
    # One visible entry replaces Codex's own list and default. That helps only if its default has no route.
    is_visible = is_named and not _destination(config, _USUAL_NAMES["openai"][0], "codex")
    known = destination.profile.efforts
    efforts = [level for level in (("low", "medium", "high") if known is None else known) if level != "default"]
    return {
        "slug": name,
        "display_name": name,
        "description": f"{destination.model} at {destination.provider.name}",
        "visibility": "list" if is_visible else "hide",
        "priority": 100,
        "supported_in_api": True,
        "context_window": window or _CODEX_WINDOW,
        "max_context_window": window,
        "input_modalities": ["text", "image"] if destination.profile.target.images else ["text"],
        "default_reasoning_level": None,
        "supported_reasoning_levels": [{"effort": level, "description": f"Effort: {level}"} for level in efforts],
        "supports_reasoning_summaries": bool(efforts),
        "support_verbosity": False,
        "supports_parallel_tool_calls": True,
        "shell_type": "shell_command",
        "apply_patch_tool_type": "freeform",
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "experimental_supported_tools": [],
        "base_instructions": _CODEX_INSTRUCTIONS,
        "model_messages": {"instructions_template": _CODEX_INSTRUCTIONS},
    }
