"""Routes files that each put one feature on the path of every request, or take one off it."""

from tests.support.protocols import ALL_PROTOCOLS
from tests.support.proxy import routes_to

ACCESS_KEY = "benchmark-access-key"
_PLENTY = 1_000_000  # US dollars.


def plain(mock):
    return routes_to(mock, protocols=ALL_PROTOCOLS)


def with_conditions(mock):
    """None is met, so all are checked. An agent's request is long enough for its tokens to need an estimate."""
    routes = plain(mock)
    conditions = [{"role": "background"}, {"has": "images"}, {"has": "web_search"}, {"min_input_tokens": "250k"}]
    conditional = [route | {"when": when} for route in routes["routes"] for when in conditions]
    return routes | {"routes": conditional + routes["routes"]}


def with_budgets(mock):
    """Each request is priced, and charged to its access key, its provider and the whole."""
    settings = {"price": {"input": 1, "output": 5}, "daily_budget": _PLENTY}
    routes = routes_to(mock, settings, protocols=ALL_PROTOCOLS)
    access_key = {"name": "benchmark", "key": ACCESS_KEY, "daily_budget": _PLENTY}
    return routes | {"access_keys": [access_key], "daily_budget": _PLENTY}


def with_fallbacks(mock):
    routes = plain(mock)
    for route in routes["routes"]:
        route["fallback"] = [{"provider": route["provider"], "upstream_model": "fallback"}]
    return routes


def without_prefix_cache(mock):
    return plain(mock) | {"prefix_cache_megabytes": 0}


FEATURES = {
    "no-prefix-cache": without_prefix_cache,
    "conditions": with_conditions,
    "budgets": with_budgets,
    "failover": with_fallbacks,
}
