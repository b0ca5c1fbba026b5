"""`crosswire models`: the models that the providers have, with their windows and prices."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click

from crosswire.addon.cli import models_lookup
from crosswire.addon.cli.options import routes_option
from crosswire.addon.cli.output import print_table, tell
from crosswire.addon.config import Choice, Config, load_config
from crosswire.addon.config.names import find_name
from crosswire.addon.gateway.catalogue import Catalogue, providers_to_ask
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.model_lists import Listing, can_list
from crosswire.addon.routing.routes import destination_of
from crosswire.addon.telemetry.prices import Price, listed_price
from crosswire.protocol import jsonio
from crosswire.translation.registry import COMMONEST


@dataclass(frozen=True)
class _Row:
    name: str | None  # What a client asks for. None if no route leads to the model.
    provider: str
    upstream_model: str
    window: int | None
    input_price: float | None = None
    output_price: float | None = None


@click.command()
@routes_option
@click.argument("provider", required=False)
@click.option("--refresh", is_flag=True, help="Ask again, even if the last answer is recent.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")
def models(routes: Path, provider: str | None, refresh: bool, as_json: bool) -> int:
    """List the providers' models, with their windows and prices."""
    config = load_config(routes)
    providers = _providers(config, provider)
    lists = models_lookup.ask_and_wait([each for each in providers if can_list(each)], refresh=refresh)
    rows = _rows(Catalogue(config, COMMONEST, lists=lists), providers, lists)
    if provider:
        rows = [row for row in rows if row.provider == providers[0].name]
    if as_json:
        click.echo(jsonio.dumps([asdict(row) for row in rows]))
    elif rows:
        _show(rows)
    for each in providers:
        _report(each, lists.get(each.name))
    if not providers and not rows:
        tell(
            "No provider has a key. Set one, such as DEEPSEEK_API_KEY, or name a local one: `crosswire models ollama`."
        )
    if not rows:
        return 1
    return 0


def _providers(config: Config, typed: str | None) -> list[Provider]:
    if not typed:
        keyed = {provider.name: provider for provider in providers_to_ask(config)}
        return list({**keyed, **config.providers}.values())
    known = {provider.name: provider for provider in config.presets.values()} | dict(config.providers)
    try:
        return [known[find_name(typed, known, "provider")]]
    except ValueError as error:
        raise click.ClickException(str(error)) from None


def _rows(catalogue: Catalogue, providers: list[Provider], lists: dict[str, Listing]) -> list[_Row]:
    rows = []
    for name in catalogue.usable_names():
        destination = catalogue.destination(name, COMMONEST)
        assert destination
        rows.append(_row(catalogue, name, destination))
    routed = {(row.provider, row.upstream_model) for row in rows}
    for provider in providers:
        for model in lists.get(provider.name, Listing()).models.values():
            if model.is_chat and (provider.name, model.name) not in routed:
                rows.append(_row(catalogue, None, destination_of(Choice(provider), model.name, provider.protocol, "")))
    return rows


def _row(catalogue: Catalogue, name: str | None, destination: Destination) -> _Row:
    row = _Row(name, destination.provider.name, destination.model, catalogue.window(destination))
    price = _price(catalogue, destination)
    if price is None:
        return row
    return replace(row, input_price=price.input, output_price=price.output)


def _price(catalogue: Catalogue, destination: Destination) -> Price | None:
    if destination.profile.price:
        return destination.profile.price
    listed = catalogue.listed(destination)
    if listed and listed.input_price is not None and listed.output_price is not None:
        return Price(listed.input_price, listed.output_price)
    return listed_price(destination.model, destination.provider.base_url)


def _show(rows: list[_Row]) -> None:
    table = [("model", "provider", "window", "$/M in", "$/M out")]
    for row in rows:
        name = row.name or f"{row.upstream_model} (no route)"
        window = "-"
        if row.window:
            window = f"{row.window:,}"
        table.append((name, row.provider, window, _dollars(row.input_price), _dollars(row.output_price)))
    print_table(table, name_columns=2)


def _dollars(price: float | None) -> str:
    if price is None:
        return "-"
    return f"{price:.3f}".removesuffix("0")


def _report(provider: Provider, listing: Listing | None) -> None:
    if provider.missing_variable:
        tell(f"{provider.name} was not asked: set {provider.missing_variable}.")
    elif listing is None:
        tell(f"{provider.name} was not asked: a cloud's models are listed in its console.")
    elif listing.problem and listing.models:
        tell(f"{provider.name} is shown as it last answered, since now {listing.problem}.")
    elif listing.problem:
        tell(f"{provider.name} gave no list: {listing.problem}.")
    elif not listing.models:
        tell(f"{provider.name} lists no models.")
