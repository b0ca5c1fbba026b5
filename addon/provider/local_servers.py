"""What is particular to each local server: where it tells its context window, and how a user raises that."""

from collections.abc import Callable
from typing import Any, NamedTuple


class LocalServer(NamedTuple):
    name: str
    window_path: str  # `{model}` stands for the model's name.
    read_window: Callable[[Any, str], object]  # From that path's reply and the model's name.
    advice: str
    cuts_prompts: bool  # Where others reject a prompt that is too long.
    dry_run_path: str | None = None


def _ollama_window(listing: Any, model: str) -> object:
    for loaded in listing["models"]:
        if _short_name(loaded["name"]) == _short_name(model):
            return loaded["context_length"]
    return None


def _short_name(model: str) -> str:
    """Ollama takes a name in any letter case, with or without its default parts."""
    return model.lower().removeprefix("registry.ollama.ai/").removeprefix("library/").removesuffix(":latest")


def _lm_studio_window(listing: Any, model: str) -> object:
    """A request names one loaded instance by its id, or any instance of a model by the model's key."""
    windows_of_model = []
    for entry in listing["models"]:
        for instance in entry["loaded_instances"]:
            if instance["id"] == model:
                return instance["config"]["context_length"]
            if entry["key"] == model:
                windows_of_model.append(instance["config"]["context_length"])
    return max(windows_of_model, default=None)


def _llama_cpp_window(properties: Any, model: str) -> object:
    return properties["default_generation_settings"]["n_ctx"]


BY_PRESET = {
    "ollama": LocalServer(
        name="Ollama",
        window_path="/api/ps",
        read_window=_ollama_window,
        advice="set OLLAMA_CONTEXT_LENGTH (such as 65536) where `ollama serve` runs, or Context length in the Ollama "
        "app's settings, or `num_ctx` in the model's Modelfile, which beats both",
        cuts_prompts=True,
        dry_run_path="/api/chat",
    ),
    "lmstudio": LocalServer(
        name="LM Studio",
        window_path="/api/v1/models",
        read_window=_lm_studio_window,
        advice="load the model with a larger Context Length, as with `lms load --context-length 65536`",
        cuts_prompts=True,
    ),
    "llamacpp": LocalServer(
        name="llama.cpp",
        window_path="/props?model={model}",
        read_window=_llama_cpp_window,
        advice="start llama-server with a larger --ctx-size",
        cuts_prompts=False,
    ),
}
