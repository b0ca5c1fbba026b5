"""From routes.yaml to a `Config`: the checks that need more than one value, or the environment."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from crosswire.addon.config.file import read_file
from crosswire.addon.config.models import ChoiceSection, FileSection, RouteSection
from crosswire.addon.config.providers import Providers, resolve_settings
from crosswire.addon.config.resolved import BuiltIn, Choice, Conditions, Config, Route
from crosswire.addon.config.section import Section
from crosswire.addon.config.variables import Variables
from crosswire.addon.provider.destination import Provider
from crosswire.addon.provider.presets import PRESETS
from crosswire.addon.telemetry.budgets import TOTAL, Account
from crosswire.addon.upstream.interface import USUAL_PORTS
from crosswire.protocol import Protocol
from crosswire.translation.registry import PROTOCOLS

_SWITCH_WORDS = ("true", "yes", "on", "false", "no", "off", "none", "null", "0", "disabled")
_ORIGIN = re.compile(r"(?P<scheme>[a-z][a-z\d+.-]*)://(?P<host>[\w.-]+|\[[\da-f:]+])(:(?P<port>\d{1,5}))?/?", re.ASCII)


def read_sections(path: Path) -> FileSection:
    """The file's checked values, with nothing resolved yet."""
    return FileSection.model_validate(read_file(path))


def load_config(path: Path, environ: Mapping[str, str] = os.environ) -> Config:
    file = read_sections(path)
    variables = Variables(environ)
    access_keys = _access_keys(file, variables)
    store = _store(file, path.parent, variables)
    providers = Providers(file.providers, variables)
    routes = [_route(section, providers, variables) for section in file.routes]
    if file.presets:
        routes = _with_preset_routes(routes, providers)
    defaults = _defaults(file, providers)
    return Config(
        path=path,
        providers=providers.named,
        routes=tuple(routes),
        defaults=defaults,
        intercept=_hosts_to_decrypt(file, providers),
        default_model=file.default_model,
        fast_model=file.fast_model,
        offline=file.offline,
        allowed_origins=_allowed_origins(file),
        access_keys=access_keys,
        budgets=_budgets(file),
        store=store,
        store_days=file.store_days,
        store_bytes=int(file.store_megabytes * 2**20),
        prefix_cache_bytes=file.prefix_cache_megabytes * 2**20,
        file_secrets=variables.secrets(),
    )


def _route(section: RouteSection, providers: Providers, variables: Variables) -> Route:
    label = section.model or section.model_regex
    if not label or (section.model and section.model_regex):
        raise section.error(None, "a route needs either `model` or `model_regex`")
    try:
        pattern = re.compile(section.model_regex or _glob_to_regex(label), re.IGNORECASE)
    except re.error as error:
        raise section.error("model_regex", f"`model_regex` is not a regular expression: {error}") from None
    return Route(
        label=label,
        pattern=pattern,
        exact=not section.model_regex and "*" not in label and "?" not in label,
        request_protocol=section.request_protocol,
        choices=tuple(_choice(each, pattern, providers, variables) for each in (section, *section.fallback)),
        when=_conditions(section),
    )


def _conditions(route: RouteSection) -> Conditions | None:
    when = route.when
    if when is None:
        return None
    if not (when.role or when.has or when.min_input_tokens):
        raise route.error("when", "`when` needs a condition: `min_input_tokens`, `has` or `role`")
    return Conditions(roles=tuple(when.role), has=tuple(when.has), min_input_tokens=when.min_input_tokens)


def _with_preset_routes(routes: list[Route], providers: Providers) -> list[Route]:
    """The file's own routes come first, but a catch-all is for the models that name no provider."""
    implied = []
    for name in PRESETS:
        provider = providers.of_preset(name)
        if provider is None:
            continue
        regex = f"{name}/(.+)"
        route = Route(
            label=regex,
            pattern=re.compile(regex, re.IGNORECASE),
            exact=False,
            request_protocol=None,
            choices=(Choice(provider, r"\1"),),
            implied=True,
        )
        implied.append(route)
    place = next((place for place, route in enumerate(routes) if route.is_catch_all), len(routes))
    return [*routes[:place], *implied, *routes[place:]]


def _glob_to_regex(glob: str) -> str:
    """Not fnmatch: brackets are part of names such as claude-sonnet-5[1m], and each * must be a group."""
    return re.escape(glob).replace(r"\*", "(.*)").replace(r"\?", ".")


def _choice(section: ChoiceSection, pattern: re.Pattern[str], providers: Providers, variables: Variables) -> Choice:
    provider = _find_provider(section, "provider", providers)
    if section.upstream_model:
        with section.blaming("upstream_model"):
            _check_upstream_model(section.upstream_model, pattern)
    headers = section.headers or {}
    unset = variables.first_unset(*headers.values())
    if unset:
        if not isinstance(provider, Provider):
            raise section.error("headers", f"`headers` needs the environment variable {unset}, which is not set")
        provider = replace(provider, missing_variable=unset)
    return Choice(provider, section.upstream_model, resolve_settings(section, variables))


def _check_upstream_model(template: str, pattern: re.Pattern[str]) -> None:
    if "$" in template:
        raise ValueError(r"`upstream_model` takes no variable; write a pattern's group as '\1'")
    try:
        pattern.sub(template, "")
    except (re.error, IndexError) as error:
        raise ValueError(f"`upstream_model` does not fit the route's pattern: {error}") from None


def _find_provider(section: Section, key: str, providers: Providers) -> Provider | BuiltIn:
    with section.blaming(key):
        return providers.find(getattr(section, key))


def _defaults(file: FileSection, providers: Providers) -> dict[Protocol, Choice]:
    section = file.default_provider
    if not section:
        return {}
    named = [protocol for protocol in PROTOCOLS if protocol in section.model_fields_set]
    return {protocol: Choice(_find_provider(section, protocol, providers)) for protocol in named}


def _hosts_to_decrypt(file: FileSection, providers: Providers) -> tuple[tuple[str, int | None], ...]:
    hosts: list[tuple[str, int | None]] = []
    for provider in providers.named.values():
        url = urlsplit(provider.base_url)
        if url.hostname:
            hosts.append((url.hostname, url.port or USUAL_PORTS[url.scheme]))
    with file.blaming("intercept"):
        hosts += [_parse_host(text) for text in file.intercept]
    return tuple(hosts)


def _parse_host(text: str) -> tuple[str, int | None]:
    if "://" not in text:
        text = f"//{text}"
    with suppress(ValueError):
        url = urlsplit(text)
        if url.hostname and re.fullmatch(r"[\w.*:-]+", url.hostname):
            return url.hostname.rstrip("."), url.port
    raise ValueError("`intercept` takes a list of hosts, such as [llm.example.com, 'other.example:8443']")


def _allowed_origins(file: FileSection) -> frozenset[str]:
    with file.blaming("allowed_origins"):
        return frozenset(_parse_origin(text) for text in file.allowed_origins)


def _parse_origin(text: str) -> str:
    """There is no wildcard, and no `null`: any page could use the providers' keys."""
    origin = _ORIGIN.fullmatch(text.lower())
    if not origin:
        raise ValueError(
            "`allowed_origins` takes whole origins with no path or wildcard, such as app://obsidian.md or "
            "http://localhost:3000"
        )
    if origin["port"] and int(origin["port"]) != USUAL_PORTS.get(origin["scheme"]):
        return f"{origin['scheme']}://{origin['host']}:{origin['port']}"
    return f"{origin['scheme']}://{origin['host']}"


def _access_keys(file: FileSection, variables: Variables) -> dict[str, str]:
    names: dict[str, str] = {}
    for place, section in enumerate(file.access_keys, 1):
        _require_real_value(section.key, file, "access_keys", variables)
        [key] = variables.expand_keys([section.key], file, "access_keys")
        if section.daily_budget is not None and not section.name:
            raise section.error("daily_budget", "an access key with a `daily_budget` needs a `name` to keep it under")
        if section.name and section.name in names.values():
            raise section.error("name", "another access key has this name")
        if section.name and key in names:
            raise section.error("key", "this key is already listed")
        names.setdefault(key, section.name or f"#{place}")
    return names


def _budgets(file: FileSection) -> dict[Account, float]:
    limits = {TOTAL: file.daily_budget}
    for name, provider in file.providers.items():
        limits[Account("provider", name)] = provider.daily_budget
    for key in file.access_keys:
        limits[Account("key", key.name or "")] = key.daily_budget
    return {account: limit for account, limit in limits.items() if limit is not None}


def _store(file: FileSection, folder: Path, variables: Variables) -> str | None:
    if not file.store:
        return None
    _require_real_value(file.store, file, "store", variables)
    with file.blaming("store"):
        location = variables.expand(file.store, "store")
    if "://" not in location:
        return str(folder.absolute() / os.path.expanduser(location))
    scheme, rest = location.split("://", 1)
    if scheme.lower() not in ("redis", "rediss"):
        raise file.error("store", "`store` is a file's path, or a URL that starts with redis:// or rediss://")
    login = rest.rpartition("@")[0]
    variables.add_secret(login.partition(":")[2])
    return f"{scheme.lower()}://{rest}"


def _require_real_value(text: str, file: FileSection, key: str, variables: Variables) -> None:
    """`access_keys: off` must not make "off" a key, nor an unset variable an empty one."""
    if text.lower() in _SWITCH_WORDS:
        raise file.error(key, f"`{key}` is not a switch; to have its default, remove the line")
    unset = variables.first_unset(text)
    if unset:
        raise file.error(key, f"`{key}` needs the environment variable {unset}, which is not set")
