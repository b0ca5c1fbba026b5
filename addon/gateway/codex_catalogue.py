"""The list of models in Codex's own format, from which it takes a model's window, efforts and instructions."""

from crosswire.addon.gateway.catalogue import USUAL_NAMES, Catalogue
from crosswire.addon.ingress.request import Incoming
from crosswire.addon.provider.destination import Destination
from crosswire.protocol import Json
from crosswire.translation.registry import CODEX

_FIRST_PRIORITY = 100  # After the models that Codex ships with.
_USUAL_EFFORTS = ("low", "medium", "high")
_ASSUMED_WINDOW = 272_000  # What Codex assumes of a model that has no entry.
# An entry's instructions replace Codex's own, and cannot be left out.
_INSTRUCTIONS = """\
You are a coding agent in the Codex CLI, working in the user's workspace with the tools provided.

- Keep going until the task is done. Read the relevant code before you change it, and do not guess at facts that you \
can check.
- Follow the AGENTS.md files that cover the files you touch. The user's own instructions come first.
- Search with `rg`. Edit files with `apply_patch`. Make small, focused changes in the style of the code around them.
- Never undo changes that you did not make. Do not commit or run destructive commands unless asked to.
- Respect the sandbox and the approval policy. Where a command needs more access, ask for it.
- Run the relevant tests or build where you can.
- End with a short account of what changed, with file paths, and of anything that you could not verify."""


def is_asked_for(request: Incoming) -> bool:
    return "client_version=" in request.query or request.path.endswith("/codex/models")


def list_models(catalogue: Catalogue) -> Json:
    entries: list[Json] = []
    for name in dict.fromkeys([*catalogue.routed_names(), *USUAL_NAMES[CODEX.vendor]]):
        entry = describe_model(catalogue, name)
        if entry:
            entries.append(entry | {"priority": _FIRST_PRIORITY + len(entries)})
    return {"models": entries}


def describe_model(catalogue: Catalogue, name: str) -> Json | None:
    """An entry replaces Codex's own prompt, so there is one only for a name it lacks or a window it would overrun."""
    destination = catalogue.destination(name, CODEX)
    if destination is None or destination.kind != "configured":
        return None
    window = catalogue.window(destination)
    has_own_route = any(route.exact and route.label == name for route in catalogue.config.routes)
    is_new_to_codex = has_own_route and not name.startswith("gpt-")
    would_overrun = window is not None and window < _ASSUMED_WINDOW
    if not (is_new_to_codex or would_overrun):
        return None
    # One visible entry replaces Codex's own list and default. That helps only if its default has no route.
    visibility = "hide"
    if is_new_to_codex and not catalogue.destination(USUAL_NAMES[CODEX.vendor][0], CODEX):
        visibility = "list"
    return new_entry(name, destination, window=window, visibility=visibility)


def adapted_entry(own_entry: Json, name: str, destination: Destination, *, window: int | None) -> Json:
    """One of Codex's own entries, with its prompt and tools, for the model that `name` leads to."""
    entry = dict(own_entry)
    if name != own_entry["slug"]:
        entry |= {"slug": name, "display_name": name, "visibility": "list"}
    if destination.kind == "configured":
        entry |= {"description": _description(destination), "upgrade": None, "availability_nux": None}
    if window and window < (own_entry.get("context_window") or _ASSUMED_WINDOW):
        entry |= {"context_window": window, "max_context_window": window}
    return entry


def _description(destination: Destination) -> str:
    return f"{destination.model} at {destination.provider.name}"


def new_entry(name: str, destination: Destination, *, window: int | None, visibility: str) -> Json:
    levels = destination.profile.efforts
    if levels is None:
        levels = _USUAL_EFFORTS
    efforts = [level for level in levels if level != "default"]
    modalities = ["text"]
    if destination.profile.target.images:
        modalities.append("image")
    return {
        "slug": name,
        "display_name": name,
        "description": _description(destination),
        "visibility": visibility,
        "priority": _FIRST_PRIORITY,
        "supported_in_api": True,
        "context_window": window or _ASSUMED_WINDOW,
        "max_context_window": window,
        "input_modalities": modalities,
        "default_reasoning_level": None,
        "supported_reasoning_levels": [{"effort": level, "description": f"Effort: {level}"} for level in efforts],
        "supports_reasoning_summaries": bool(efforts),
        "support_verbosity": False,
        "supports_parallel_tool_calls": True,
        "shell_type": "shell_command",
        "apply_patch_tool_type": "freeform",
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "experimental_supported_tools": [],
        "base_instructions": _INSTRUCTIONS,
        "model_messages": {"instructions_template": _INSTRUCTIONS},
    }
