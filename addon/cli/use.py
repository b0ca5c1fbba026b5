"""`crosswire use`: makes a model the default, in the user's routes file."""

import os
import stat
from dataclasses import replace
from pathlib import Path

import click

from crosswire.addon.cli import models_lookup, use_editing
from crosswire.addon.cli.offered import ANY_VENDOR
from crosswire.addon.cli.options import FILE, choose_routes, users_routes
from crosswire.addon.cli.output import tell
from crosswire.addon.config import Config, load_config
from crosswire.addon.config.names import nearest_name
from crosswire.addon.config.routes_file import SHIPPED
from crosswire.addon.gateway.catalogue import USUAL_NAMES, Catalogue, providers_to_ask
from crosswire.addon.provider.destination import Destination
from crosswire.addon.provider.model_lists import can_list
from crosswire.addon.routing.routes import missing_key, plan
from crosswire.addon.store.files import replace_file
from crosswire.translation import Failure
from crosswire.translation.registry import COMMONEST


@click.command()
@click.option("--routes", type=FILE, help="The routes file to change. The default is yours, which is made if need be.")
@click.argument("model")
@click.option("--fast", metavar="MODEL", help="For what clients ask of their small models. The default is MODEL.")
@click.option("--force", is_flag=True, help="Take a model that its provider does not list.")
def use(routes: Path | None, model: str, fast: str | None, force: bool) -> None:
    """Make MODEL the default, also for sessions that are running."""
    source = choose_routes(routes)
    config = load_config(source)
    values = {"default_model": model.strip()}
    if fast or config.fast_model:  # An old fast_model would go on getting the small requests.
        values["fast_model"] = (fast or model).strip()
    without_defaults = replace(config, default_model=None, fast_model=None)
    destinations = {name: _destination(without_defaults, name) for name in values.values()}
    if not force:
        for name, destination in destinations.items():
            _check_with_provider(destination, name)

    target = source
    if source == SHIPPED and not routes:
        target = users_routes()
    _write(target, use_editing.with_values(source, values))
    click.echo(f"Wrote {target}.")
    for key, name in values.items():
        destination = destinations[name]
        click.echo(f"The {key.replace('_', ' ')} is now {name}: {destination.model} at {destination.provider.name}.")
    _mention_exact_routes(config)


def _destination(config: Config, name: str) -> Destination:
    try:
        destination = plan(config, name, COMMONEST.name, ANY_VENDOR).destinations[0]
    except Failure as failure:
        raise click.ClickException(_advice(config, name) or str(failure)) from None
    if destination.kind == "original":
        problem = f"`{name}` goes on to each client's own vendor, so it cannot be the default for all of them."
        raise click.ClickException(_advice(config, name) or problem)
    return destination


def _advice(config: Config, name: str) -> str | None:
    lists = models_lookup.ask_and_wait(providers_to_ask(config))
    names = Catalogue(config, COMMONEST, lists=lists).usable_names()
    by_last_part = {each.rpartition("/")[2]: each for each in reversed(names)}
    spellings = by_last_part | {each: each for each in names}
    near = nearest_name(name, spellings)
    if near is None or spellings[near] == name:
        return None
    return f"No route leads `{name}` to a provider; did you mean `{spellings[near]}`?"


def _check_with_provider(destination: Destination, name: str) -> None:
    """Only a list that lacks the model stops the change. The key may be set where the proxy runs, and not here."""
    provider = destination.provider
    if provider.missing_variable:
        tell(str(missing_key(destination)))
    if destination.kind != "configured" or not can_list(provider) or not name.endswith(destination.model):
        return
    listing = models_lookup.ask_and_wait([provider], refresh=True)[provider.name]
    if listing.problem:
        tell(f"`{name}` was not checked, as {provider.name} gave no list: {listing.problem}.")
        return
    # Ollama lists `qwen3` as `qwen3:latest`, and OpenRouter takes unlisted endings such as `:nitro`.
    spellings = (destination.model, f"{destination.model}:latest", destination.model.partition(":")[0])
    if any(spelling in listing.models for spelling in spellings):
        return
    advice = f"see `crosswire models {provider.name}`."
    near = nearest_name(destination.model, [model.name for model in listing.models.values() if model.is_chat])
    if near:
        advice = f"did you mean `{name.removesuffix(destination.model)}{near}`?"
    raise click.ClickException(
        f"{provider.name} does not list `{destination.model}`; {advice} --force takes it anyway."
    )


def _write(path: Path, content: bytes) -> None:
    path = path.resolve()  # A link into a folder of dotfiles stays a link.
    mode = 0o600  # Keys may be pasted into it.
    if path.exists():
        if not os.access(path, os.W_OK):
            raise click.ClickException(f"{path} is read-only.")
        mode = stat.S_IMODE(path.stat().st_mode)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, content, mode)


def _mention_exact_routes(config: Config) -> None:
    clients_own = {name for names in USUAL_NAMES.values() for name in names}
    for route in config.routes:
        if route.exact and not route.when and route.label in clients_own:
            click.echo(f"`{route.label}` keeps its own route.")
