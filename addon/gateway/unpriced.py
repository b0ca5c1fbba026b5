"""Warns of the models in the routes file that have no known price, so that a budget cannot count their cost."""

from crosswire.addon.config import Choice, Config
from crosswire.addon.provider.destination import Provider
from crosswire.addon.telemetry import prices
from crosswire.addon.telemetry.budgets import Account, uncounted
from crosswire.addon.telemetry.usage import without_secrets


def budget_gaps(config: Config) -> list[str]:
    """A warning for each. If there are budgets, this loads the price list."""
    choices = [(choice, "") for choice in config.defaults.values()]
    for route in config.routes:
        if route.implied:
            continue  # Most presets are never used. One that is gets its warning at the first request.
        model = ""
        if route.exact:
            model = route.label
        choices += [(choice, model) for choice in route.choices]
    gaps = (_gap(config, choice, choice.upstream_model or model) for choice, model in choices)
    return list(dict.fromkeys(gap for gap in gaps if gap))


def _gap(config: Config, choice: Choice, model: str) -> str | None:
    """`model` is empty, or holds a pattern's group, where the client chooses it."""
    provider = choice.provider
    if not isinstance(provider, Provider) or not provider.base_url or not _has_budget(config, provider):
        return None
    if "price" in provider.settings or "price" in choice.settings:
        return None
    base_url = without_secrets(provider.base_url)
    if not prices.lists_provider(base_url) and (not model or "\\" in model):
        return uncounted("any model", provider.name)
    if model and "\\" not in model and not prices.is_listed(model, base_url):
        return uncounted(f"`{model}`", provider.name)
    return None


def _has_budget(config: Config, provider: Provider) -> bool:
    own = Account("provider", provider.name)
    return any(account == own or account.kind != "provider" for account in config.budgets)
