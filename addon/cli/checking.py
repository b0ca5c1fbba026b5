"""`crosswire check`: what the routes say, and where they send a model."""

from collections import defaultdict
from urllib.parse import urlsplit

import click

from crosswire.addon.cli.offered import ANY_VENDOR
from crosswire.addon.config import Choice, Config
from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.routing.routes import Plan, conditional_plans, missing_key, plan
from crosswire.protocol import Protocol
from crosswire.translation import Failure
from crosswire.translation.registry import PROTOCOLS


def outline(config: Config) -> None:
    if config.providers:
        click.echo("Providers:")
    for name, provider in config.providers.items():
        line = f"  {name}: {provider.protocol} at {_address(provider)}"
        if len(provider.apis) > 1:
            line = f"  {name}: at {urlsplit(provider.base_url).netloc}, in the protocol that each model needs"
        if provider.missing_variable:
            line += f" (set {provider.missing_variable} to use it)"
        click.echo(line)
    click.echo("Routes:")
    for route in config.routes:
        if route.implied:
            continue
        condition = route.label
        if route.when:
            condition += f" when {route.when}"
        if route.request_protocol:
            condition += f" (from {route.request_protocol} only)"
        choices = ", then ".join(map(_describe_choice, route.choices))
        click.echo(f"  {condition} -> {choices}")
    if config.presets:
        ready = [name for name, provider in config.presets.items() if not provider.missing_variable]
        click.echo(f"  PRESET/MODEL -> any of {len(config.presets)} presets; ready to use: {', '.join(ready)}")
    for protocol, choice in config.defaults.items():
        click.echo(f"  any other, from {protocol} -> {_describe_choice(choice)}")


def explain(config: Config, model: str) -> bool:
    """Print where the model goes, and return whether some client could use it."""
    protocols_by_text: defaultdict[str, list[str]] = defaultdict(list)
    is_usable = False
    for protocol in PROTOCOLS:
        lines, has_key = _explain_for(config, model, protocol)
        protocols_by_text["\n".join(_indented(lines))].append(protocol)
        is_usable |= has_key
    for text, protocols in protocols_by_text.items():
        clients = " or ".join(protocols)
        if len(protocols_by_text) == 1:
            clients = "any client"
        click.echo(f"{model}, from {clients}:\n{text}")
    return is_usable


def _explain_for(config: Config, model: str, protocol: Protocol) -> tuple[list[str], bool]:
    """Also return whether some request could be answered."""
    lines: list[str] = []
    plans: list[Plan] = []
    try:
        for conditions, found in conditional_plans(config, model, protocol, ANY_VENDOR):
            opening = "When"
            if plans:
                opening = "Else, when"
            lines += [f"{opening} {conditions}:", *_indented(_describe_plan(found))]
            plans.append(found)
        found = plan(config, model, protocol, ANY_VENDOR)
        usual = [_reason(config, found), *_describe_plan(found)]
        plans.append(found)
    except Failure as failure:
        usual = [str(failure)]
    if lines:
        usual = ["Otherwise:", *_indented(usual)]
    return lines + usual, any(not found.destinations[0].provider.missing_variable for found in plans)


def _indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _reason(config: Config, found: Plan) -> str:
    if any(route.label == found.route for route in config.routes):
        return f"The first route to match is `{found.route}`."
    if found.route == "demo":
        return "It is built in."
    return "No route matches, so default_provider takes it."


def _describe_plan(found: Plan) -> list[str]:
    lines = _describe_destination("It goes to", found.destinations[0])
    for fallback in found.destinations[1:]:
        lines += _describe_destination("It falls back to", fallback)
    return lines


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
