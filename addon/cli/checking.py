"""`crosswire check`: what the routes say, and where they send a model."""

from collections import defaultdict

import click

from crosswire.addon.cli.offered import ANY_VENDOR
from crosswire.addon.config import Choice, Config
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.routing.routes import Plan, missing_key, plan
from crosswire.translation import Failure
from crosswire.translation.registry import PROTOCOLS


def outline(config: Config) -> None:
    click.echo("Providers:")
    for name, provider in config.providers.items():
        line = f"  {name}: {provider.protocol} at {_address(provider)}"
        if provider.missing_variable:
            line += f" (set {provider.missing_variable} to use it)"
        click.echo(line)
    click.echo("Routes:")
    for route in config.routes:
        condition = route.label
        if route.request_protocol:
            condition += f" (from {route.request_protocol} only)"
        choices = ", then ".join(map(_describe_choice, route.choices))
        click.echo(f"  {condition} -> {choices}")
    for protocol, choice in config.defaults.items():
        click.echo(f"  any other, from {protocol} -> {_describe_choice(choice)}")


def explain(config: Config, model: str) -> bool:
    """Print where the model goes, and return whether some client could use it."""
    protocols_by_text: defaultdict[str, list[str]] = defaultdict(list)
    is_usable = False
    for protocol in PROTOCOLS:
        try:
            found = plan(config, model, protocol, ANY_VENDOR)
        except Failure as failure:
            protocols_by_text[f"  {failure}"].append(protocol)
            continue
        protocols_by_text[_describe_plan(config, found)].append(protocol)
        if not found.destinations[0].provider.missing_variable:
            is_usable = True
    for text, protocols in protocols_by_text.items():
        clients = " or ".join(protocols)
        if len(protocols_by_text) == 1:
            clients = "any client"
        click.echo(f"{model}, from {clients}:\n{text}")
    return is_usable


def _describe_plan(config: Config, found: Plan) -> str:
    if any(route.label == found.route for route in config.routes):
        lines = [f"The first route to match is `{found.route}`."]
    elif found.route == "demo":
        lines = ["It is built in."]
    else:
        lines = ["No route matches, so default_provider takes it."]
    lines += _describe_destination("It goes to", found.destinations[0])
    for fallback in found.destinations[1:]:
        lines += _describe_destination("It falls back to", fallback)
    return "\n".join(f"  {line}" for line in lines)


def _describe_destination(opening: str, destination: Destination) -> list[str]:
    provider = destination.provider
    sentence = f"{opening} {provider.name} as {destination.model}"
    if destination.kind == "configured":
        sentence += f", in {provider.protocol} at {_address(provider)}"
    lines = [f"{sentence}."]
    if provider.missing_variable:
        lines.append(str(missing_key(destination)))
    return lines


def _describe_choice(choice: Choice) -> str:
    if choice.upstream_model:
        return f"{choice.provider_name} as {choice.upstream_model}"
    return choice.provider_name


def _address(provider: Provider) -> str:
    without_query = provider.base_url.partition("?")[0]  # A query may hold a key.
    return without_query or "an unset address"
