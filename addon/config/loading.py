"""routes.yaml, checked and resolved: presets, variables and patterns."""

import copy
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from crosswire.addon.config.file import Section, find_name, read_file
from crosswire.addon.config.schema import SCHEMA, SETTINGS
from crosswire.addon.provider.destination import Provider, Timeouts
from crosswire.addon.provider.profile import PRESETS, Preset
from crosswire.protocol import ANTHROPIC, CHAT, PROTOCOLS, RESPONSES, Json, Protocol

type BuiltIn = Literal["original", "demo"]

PLACEHOLDER_KEY = "crosswire-placeholder"  # What `crosswire env` gives clients, so never a provider's key.
_VENDOR_HOSTS = frozenset(
    {"chatgpt.com", *(host for preset in PRESETS.values() for host in preset.hosts if not {"*", ":"} & set(host))}
)
_ENDPOINTS: dict[Protocol, str] = {CHAT: "/chat/completions", RESPONSES: "/responses", ANTHROPIC: "/messages"}
_FRAMING_HEADERS = {"host", "content-length", "content-encoding", "transfer-encoding", "connection", "accept-encoding"}
_VARIABLE = re.compile(r"\$\{\s*(\w+)\s*\}")
_SWITCH_WORDS = ("true", "yes", "on", "false", "no", "off", "none", "null", "0", "disabled")
_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f:.]*:[0-9a-f:.]*")
_SECRET_NAME = re.compile("auth|key|token|secret|password|^(sig|code)$", re.IGNORECASE)
_PRINTABLE = re.compile(r"[ -~]*")


@dataclass(frozen=True, slots=True)
class Choice:
    """A route's provider, or one of its fallbacks."""

    provider: Provider | BuiltIn
    upstream_model: str | None = None
    settings: Json = field(default_factory=dict, repr=False)


@dataclass(frozen=True, slots=True)
class Route:
    label: str
    pattern: re.Pattern[str]
    exact: bool
    request_protocol: Protocol | None
    choices: tuple[Choice, ...]


@dataclass(frozen=True, eq=False)
class Config:
    path: Path
    providers: Mapping[str, Provider]
    routes: tuple[Route, ...]
    defaults: Mapping[Protocol, Choice]
    intercept: tuple[tuple[str, int | None], ...]  # A host or glob, and a port or any.
    offline: bool
    access_keys: tuple[str, ...] = field(repr=False)
    store: str | None = field(repr=False)
    store_days: float
    store_bytes: int
    secrets: tuple[str, ...] = field(repr=False)  # The longest first, as one may hold another.

    def decrypts(self, host: str, port: int) -> bool:
        host = host.lower().rstrip(".")
        return host in _VENDOR_HOSTS or any(
            on in (port, None) and fnmatchcase(host, glob) for glob, on in self.intercept
        )

    def sends_to(self, host: str) -> bool:
        """`original` may lead to any host."""
        hosts = (urlsplit(each.base_url).hostname for each in self._chosen() if isinstance(each, Provider))
        return self.uses_original or host.lower().rstrip(".") in hosts

    @property
    def uses_original(self) -> bool:
        return "original" in self._chosen()

    def _chosen(self) -> list[Provider | BuiltIn]:
        routed = (choice for route in self.routes for choice in route.choices)
        return [choice.provider for choice in (*self.defaults.values(), *routed)]


class _Variables:
    """Expands ${NAME}, and notes what must never be shown."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.secrets: set[str] = set()

    def unset(self, *texts: str) -> str | None:
        return next((name for text in texts for name in _VARIABLE.findall(text) if not self._value(name)), None)

    def expand(self, text: str, section: Section, key: str) -> str:
        if re.search(r"\$\{|^\$[A-Z_][A-Z0-9_]*$|^%\w+%$", _VARIABLE.sub("", text)):
            raise section.error(key, f"in `{key}`, write a variable as ${{NAME}}")
        return _VARIABLE.sub(lambda match: self._value(match[1]), text)

    def header(self, text: str, section: Section, key: str, *, secret: bool = True) -> str:
        value = self.expand(text, section, key)
        if not _PRINTABLE.fullmatch(value):
            raise section.error(key, f"the value of `{key}` holds a line break, or a character that is not plain ASCII")
        self.secrets.update(map(self._value, _VARIABLE.findall(text)), [value] if secret else [])
        return value

    def _value(self, name: str) -> str:
        value = self.environ.get(name, "").strip()
        return "" if value == PLACEHOLDER_KEY else value


def json_schema() -> Json:
    return copy.deepcopy(SCHEMA)


def load_config(path: Path, environ: Mapping[str, str] = os.environ) -> Config:
    top, variables = read_file(path, SCHEMA), _Variables(environ)
    for key, texts in ("access_keys", top.get("access_keys", ())), ("store", [top.get("store", "")]):
        if any(text.lower() in _SWITCH_WORDS for text in texts):
            raise top.error(key, f"`{key}` is not a switch; to have its default, remove the line")
        if name := variables.unset(*texts):
            raise top.error(key, f"`{key}` needs the environment variable {name}, which is not set")
    providers = {name: _provider(name, section, variables) for name, section in top.get("providers", {}).items()}
    addresses = [urlsplit(provider.base_url) for provider in providers.values()]
    return Config(
        path=path,
        providers=providers,
        routes=tuple(_route(section, providers, variables) for section in top.get("routes", ())),
        defaults=_defaults(top, providers),
        intercept=(
            *((url.hostname, url.port or (443 if url.scheme == "https" else 80)) for url in addresses if url.hostname),
            *(_intercepted(text, top) for text in top.get("intercept", ())),
        ),
        offline=top.get("offline", False),
        access_keys=tuple(variables.header(text, top, "access_keys") for text in top.get("access_keys", ())),
        store=_store(top, path.parent, variables),
        store_days=top.get("store_days", 30),
        store_bytes=int(top.get("store_megabytes", 1024) * 2**20),
        secrets=tuple(sorted(variables.secrets - {""}, key=lambda secret: (-len(secret), secret))),
    )


def _provider(name: str, section: Section, variables: _Variables) -> Provider:
    if name.lower() in ("original", "demo"):
        raise section.error("", f"`{name}` is a built-in provider; give yours another name")
    preset, protocol, base_url = _address(name, section, variables)
    # A vendor's key goes unasked to that vendor alone, never to a gateway that borrows its preset.
    usual = [f"${{{preset.key_variable}}}"] if preset and preset.key_variable and preset.serves(base_url) else []
    keys = section.get("api_key", usual)
    return Provider(
        name,
        protocol,
        base_url,
        tuple(variables.header(key, section, "api_key") for key in keys if not variables.unset(key)),
        variables.unset(section.get("base_url", ""), *keys, *section.get("headers", {}).values()),
        Timeouts(**section.get("timeouts", {})),
        preset,
        _settings(section, variables),
    )


def _address(name: str, section: Section, variables: _Variables) -> tuple[Preset | None, Protocol, str]:
    """Each of the three may follow from the others. The URL is empty while a variable in it is unset."""
    preset, protocol = PRESETS.get(section.get("preset", "")), section.get("protocol")
    typed_url = section.get("base_url", "")
    base_url = ""
    if typed_url and not variables.unset(typed_url):
        base_url, implied = _base_url(variables.expand(typed_url, section, "base_url"), section)
        parameters = re.findall("([^=&]+)=([^&]*)", urlsplit(base_url).query)
        variables.secrets.update(value for parameter, value in parameters if _SECRET_NAME.search(parameter))
        if protocol and implied and protocol != implied:
            raise section.error(
                "base_url", f"`base_url` ends in an endpoint of {implied}, but `protocol` is {protocol}"
            )
        preset = preset or next((each for each in PRESETS.values() if each.serves(base_url)), None)
        protocol = protocol or implied
    if preset:
        protocol = protocol or (ANTHROPIC if re.search("/anthropic(/v1)?$", base_url) else next(iter(preset.urls)))
        if not typed_url and not (base_url := preset.urls.get(protocol, "")):
            raise section.error("preset", f"the preset `{preset.name}` has no address for {protocol}; add `base_url`")
    elif not typed_url or (base_url and not protocol):
        raise section.error("", f"the provider `{name}` needs a `preset`, or both `protocol` and `base_url`")
    return preset, protocol or CHAT, base_url


def _base_url(text: str, section: Section) -> tuple[str, Protocol | None]:
    """The address without a pasted endpoint path, and the protocol which that path belongs to."""
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and re.fullmatch("[!-~]+", text):
            if "@" in url.netloc:
                raise section.error("base_url", "`base_url` may hold no credentials; use `api_key` or `headers`")
            if not _HOST.fullmatch(url.hostname):
                raise section.error("base_url", "the host in `base_url` is not a valid name or address")
            path = url.path.rstrip("/")
            implied = next((protocol for protocol, ending in _ENDPOINTS.items() if path.endswith(ending)), None)
            # A lone slash says that the endpoints really are at the root.
            path = (path.removesuffix(_ENDPOINTS[implied]) or "/") if implied else path
            return url._replace(netloc=url.netloc.lower(), path=path, fragment="").geturl(), implied
    raise section.error(
        "base_url", "`base_url` must be an address that starts with https:// or http://, with no spaces"
    )


def _settings(section: Section, variables: _Variables) -> Json:
    settings = {name: value for name, value in section.items() if name in SETTINGS}
    if headers := settings.get("headers"):
        settings["headers"] = {}
        for name, text in headers.items():
            if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or name.lower() in _FRAMING_HEADERS:
                raise headers.error(name, "this is not the name of a header that can be set")
            secret = bool(_SECRET_NAME.search(name))
            settings["headers"][name.lower()] = variables.header(text, headers, name, secret=secret)
    return settings


def _find_provider(section: Section, key: str, providers: Mapping[str, Provider]) -> Provider | BuiltIn:
    name = find_name(section[key], [*providers, "original", "demo"], "provider", section.places[key])
    return providers.get(name) or ("demo" if name == "demo" else "original")


def _route(section: Section, providers: Mapping[str, Provider], variables: _Variables) -> Route:
    if ("model" in section) == ("model_regex" in section):
        raise section.error("", "a route needs either `model` or `model_regex`")
    label = section.get("model") or section["model_regex"]
    # Not fnmatch: brackets are part of names such as claude-sonnet-5[1m].
    glob = re.escape(label).replace(r"\*", "(.*)").replace(r"\?", ".")
    try:
        pattern = re.compile(section.get("model_regex", glob), re.IGNORECASE)
    except re.error as error:
        raise section.error("model_regex", f"`model_regex` is not a regular expression: {error}") from None
    choices = tuple(_choice(each, pattern, providers, variables) for each in (section, *section.get("fallback", ())))
    return Route(label, pattern, glob == re.escape(section.get("model", "")), section.get("request_protocol"), choices)


def _choice(
    section: Section, pattern: re.Pattern[str], providers: Mapping[str, Provider], variables: _Variables
) -> Choice:
    provider = _find_provider(section, "provider", providers)
    if "$" in section.get("upstream_model", ""):
        raise section.error("upstream_model", r"`upstream_model` takes no variable; write a pattern's group as '\1'")
    try:
        pattern.sub(section.get("upstream_model", ""), "")
    except (re.error, IndexError) as error:
        raise section.error("upstream_model", f"`upstream_model` does not fit the route's pattern: {error}") from None
    if unset := variables.unset(*section.get("headers", {}).values()):
        if not isinstance(provider, Provider):
            raise section.error("headers", f"`headers` needs the environment variable {unset}, which is not set")
        provider = replace(provider, missing_variable=unset)
    return Choice(provider, section.get("upstream_model"), _settings(section, variables))


def _defaults(top: Section, providers: Mapping[str, Provider]) -> dict[Protocol, Choice]:
    named = top.get("default_provider")
    if isinstance(named, Section):
        return {each: Choice(_find_provider(named, each, providers)) for each in PROTOCOLS if each in named}
    return dict.fromkeys(PROTOCOLS, Choice(_find_provider(top, "default_provider", providers))) if named else {}


def _intercepted(text: str, top: Section) -> tuple[str, int | None]:
    with suppress(ValueError):
        url = urlsplit(text if "://" in text else f"//{text}")
        if url.hostname and re.fullmatch(r"[\w.*:-]+", url.hostname):
            return url.hostname.rstrip("."), url.port
    raise top.error("intercept", "`intercept` takes a list of hosts, such as [llm.example.com, 'other.example:8443']")


def _store(top: Section, folder: Path, variables: _Variables) -> str | None:
    if "store" not in top:
        return None
    scheme, is_url, rest = (text := variables.expand(top["store"], top, "store")).partition("://")
    if not is_url:
        return str(folder.absolute() / os.path.expanduser(text))
    if scheme.lower() not in ("redis", "rediss"):
        raise top.error("store", "`store` is a file's path, or a URL that starts with redis:// or rediss://")
    variables.secrets.add(rest.rpartition("@")[0].partition(":")[2])
    return f"{scheme.lower()}://{rest}"
