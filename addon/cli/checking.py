"""`crosswire check`: what the routes say, and where they send a model."""

from collections import defaultdict

import click

from crosswire.addon.cli.clients import ANY_VENDOR
from crosswire.addon.config import Choice, Config
from crosswire.addon.provider.destination import Provider
from crosswire.addon.routing.routes import Plan, missing_key, plan
from crosswire.protocol import PROTOCOLS
from crosswire.translation import Failure


def outline(config: Config) -> None:
    click.echo("Providers:")
    for name, provider in config.providers.items():
        unset = f" (set {provider.missing_variable} to use it)" if provider.missing_variable else ""
        click.echo(f"  {name}: {provider.protocol} at {_address(provider)}{unset}")
    click.echo("Routes:")
    for route in config.routes:
        only = f" (from {route.request_protocol} only)" if route.request_protocol else ""
        click.echo(f"  {route.label}{only} -> {', then '.join(map(_describe, route.choices))}")
    for protocol, choice in config.defaults.items():
        click.echo(f"  any other, from {protocol} -> {_describe(choice)}")


def explain(config: Config, model: str) -> bool:
    """True if some client could use the model."""
    stories: defaultdict[str, list[str]] = defaultdict(list)
    works = False
    for protocol in PROTOCOLS:
        try:
            found = plan(config, model, protocol, ANY_VENDOR)
        except Failure as failure:
            stories[f"  {failure}"].append(protocol)
        else:
            stories[_story(config, found)].append(protocol)
            works |= not found.destinations[0].provider.missing_variable
    for story, protocols in stories.items():
        click.echo(f"{model}, from {'any client' if len(stories) == 1 else ' or '.join(protocols)}:\n{story}")
    return works


def _story(config: Config, found: Plan) -> str:
    lines = [f"The first route to match is `{found.route}`."]
    if all(route.label != found.route for route in config.routes):
        lines = ["It is built in." if found.route == "demo" else "No route matches, so default_provider takes it."]
    for each in found.destinations:
        provider = each.provider
        where = f", in {provider.protocol} at {_address(provider)}" if each.kind == "configured" else ""
        verb = "It goes to" if each is found.destinations[0] else "It falls back to"
        lines.append(f"{verb} {provider.name} as {each.model}{where}.")
        lines += [str(missing_key(each))] if provider.missing_variable else []
    return "\n".join(f"  {line}" for line in lines)


def _address(provider: Provider) -> str:
    return provider.base_url.partition("?")[0] or "an unset address"  # A query may hold a key.


def _describe(choice: Choice) -> str:
    name = choice.provider.name if isinstance(choice.provider, Provider) else choice.provider
    return f"{name} as {choice.upstream_model}" if choice.upstream_model else name
