"""The error for a model that has no route, with the name that was probably meant."""

import re

from crosswire.addon.config import Config, Route
from crosswire.addon.config.names import nearest_name
from crosswire.translation.failure import Failure

_PREFIX_ROUTE = re.compile(r"\^?([\w.:/-]+)(\*|\(?\.[+*]\)?\$?)")  # As in `claude-*` or `^openai/(.+)$`.


def no_route(config: Config, model: str) -> Failure:
    sentences = [f"{config.path.name} has no route for the model `{model}`, and no default_provider."]
    unmet = [route for route in config.routes if route.when and route.pattern.fullmatch(model)]
    sentences += [f"The route `{route.label}` takes a request only when {route.when}." for route in unmet]
    meant = _nearest_routed_name(config, model)
    if meant and not unmet:
        sentences.append(f"Did you mean `{meant}`?")
    ready = [name for name, provider in config.presets.items() if provider.api_keys]
    if config.presets:
        sentences.append(f"PRESET/MODEL needs no route; the presets with a key are: {', '.join(ready) or 'none'}.")
    labels = [route.label for route in config.routes if not route.implied]
    sentences.append(f"Its routes: {', '.join(dict.fromkeys([*labels, 'demo']))}")
    return Failure(404, " ".join(sentences), "model_not_found", "model")


def _nearest_routed_name(config: Config, model: str) -> str | None:
    names = [route.label for route in config.routes if route.exact]
    near = nearest_name(model, [*names, "demo"])
    if near and near.lower() != model.lower():
        return near
    return _with_nearest_prefix(config.routes, model)


def _with_nearest_prefix(routes: tuple[Route, ...], model: str) -> str | None:
    """Only the prefix is compared: what follows it would make any two long names look alike."""
    parts = re.fullmatch(r"([^/:-]+)[/:-](.+)", model)
    if not parts:
        return None
    prefixes = {}
    for route in routes:
        found = _PREFIX_ROUTE.fullmatch(route.label)
        if found:
            prefixes[found[1].rstrip("/:-")] = found[1]
    near = nearest_name(parts[1], prefixes)
    if near is None:
        return None
    if prefixes[near].endswith("/") and "/" not in model and ":" not in model:
        return prefixes[near] + model  # As for `deepseek-chat`, whose first word is a part of the model's name.
    meant = prefixes[near] + parts[2]
    if meant.lower() == model.lower():
        return None
    return meant
