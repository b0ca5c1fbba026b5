"""Resolves one entry of `providers`: its preset, protocol, address, keys and settings."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from crosswire.addon.config import clouds
from crosswire.addon.config.file import ConfigError
from crosswire.addon.config.models import ProviderSection, Settings
from crosswire.addon.config.names import find_name, same_name
from crosswire.addon.config.resolved import BuiltIn
from crosswire.addon.config.variables import SECRET_NAME, Variables
from crosswire.addon.provider.destination import Provider, Timeouts
from crosswire.addon.provider.presets import PRESETS, Preset
from crosswire.addon.telemetry.prices import Price
from crosswire.protocol import Json, Protocol
from crosswire.translation.registry import COMMONEST, WIRES, find_endpoints

_FRAMING_HEADERS = {"host", "content-length", "content-encoding", "transfer-encoding", "connection", "accept-encoding"}
_HEADER_NAME = re.compile(r"[\w.-]+", re.ASCII)
_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f:.]*:[0-9a-f:.]*")
_NOT_AN_ADDRESS = "`base_url` must be an address that starts with https:// or http://, with no spaces"


class _Address(NamedTuple):
    preset: Preset | None
    protocol: Protocol
    base_url: str  # Empty while a variable in it is unset.


def resolve_provider(name: str, section: ProviderSection, variables: Variables) -> Provider:
    if name.lower() in ("original", "demo"):
        raise section.error(None, f"`{name}` is a built-in provider; give yours another name")
    section = clouds.with_address(section, variables)
    address = _resolve_address(name, section, variables)
    keys = section.api_key
    if keys is None:
        keys = _presets_key(address)
    usable_keys = [key for key in keys if not variables.first_unset(key)]
    headers = section.headers or {}
    timeouts = Timeouts()
    if section.timeouts:
        timeouts = Timeouts(**section.timeouts.model_dump(exclude_unset=True))
    provider = Provider(
        name=name,
        protocol=address.protocol,
        base_url=address.base_url,
        api_keys=variables.expand_keys(usable_keys, section, "api_key"),
        missing_variable=variables.first_unset(section.base_url or "", *keys, *headers.values()),
        timeouts=timeouts,
        preset=address.preset,
        settings=resolve_settings(section, variables),
    )
    return clouds.complete(provider, section, variables)


class Providers:
    """What a `provider` may name: an entry of `providers`, else a preset or a built-in one."""

    def __init__(self, sections: Mapping[str, ProviderSection], variables: Variables) -> None:
        self._variables = variables
        self.named = {name: resolve_provider(name, section, variables) for name, section in sections.items()}

    def find(self, typed: str) -> Provider | BuiltIn:
        """Raises ValueError. A preset that is found joins `named`."""
        name = find_name(typed, self._names(), "provider")
        if name == "original":
            return "original"
        if name == "demo":
            return "demo"
        if name not in self.named:
            provider = self.of_preset(name)
            if provider is None:
                raise ValueError(f"the preset `{name}` has no address of its own; give it a `base_url` in `providers`")
            self.named[name] = provider
        return self.named[name]

    def of_preset(self, name: str) -> Provider | None:
        """The user's provider of this name, else the preset as it comes. None if that has no address."""
        own = same_name(name, self.named)
        if own:
            return self.named[own]
        preset = PRESETS[name]
        protocol = _presets_protocol(preset, "")
        try:
            return resolve_provider(name, ProviderSection.model_validate({"preset": name}), self._variables)
        except ConfigError:
            if not preset.urls[protocol]:
                return None
            # The variable holds no usable key. It may be meant for another program, so it must not stop the start.
            return Provider(name, protocol, preset.urls[protocol], missing_variable=preset.key_variable, preset=preset)

    def _names(self) -> list[str]:
        presets = [name for name in PRESETS if not same_name(name, self.named)]
        return [*self.named, "original", "demo", *presets]


def resolve_settings(section: Settings, variables: Variables) -> Json:
    settings = section.given_settings()
    if section.price:
        settings["price"] = Price(**section.price.model_dump())
    if section.headers:
        settings["headers"] = {}
        for name, text in section.headers.items():
            try:
                settings["headers"][name.lower()] = _resolve_header(name, text, variables)
            except ValueError as error:
                raise section.entry_error("headers", name, str(error)) from None
    return settings


def _resolve_header(name: str, text: str, variables: Variables) -> str:
    if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
        raise ValueError("this is not the name of a header that can be set")
    value = variables.expand_header(text, name)
    if SECRET_NAME.search(name):
        variables.add_secret(value)
    return value


def _presets_key(address: _Address) -> list[str]:
    """A vendor's key variable is used for that vendor's hosts alone, never for a gateway that borrows its preset."""
    preset = address.preset
    if preset and preset.key_variable and preset.serves(address.base_url):
        return ["${" + preset.key_variable + "}"]
    return []


def _resolve_address(name: str, section: ProviderSection, variables: Variables) -> _Address:
    """The preset, the protocol and the URL may each follow from the others."""
    preset = PRESETS.get(section.preset or "")
    protocol = section.protocol
    incomplete = f"the provider `{name}` needs a `preset`, or both `protocol` and `base_url`"

    if not section.base_url:
        if not preset:
            raise section.error(None, incomplete)
        protocol = protocol or _presets_protocol(preset, "")
        if not preset.urls.get(protocol):
            raise section.error("preset", f"the preset `{preset.name}` has no address for {protocol}; add `base_url`")
        return _Address(preset, protocol, preset.urls[protocol])

    base_url = ""
    if not variables.first_unset(section.base_url):
        with section.blaming("base_url"):
            url = _parse_url(variables.expand(section.base_url, "base_url"))
            url, protocol = _remove_endpoint(url, protocol)
        _note_secrets_in_query(url, variables)
        base_url = url.geturl()
        preset = preset or _preset_that_serves(base_url)
    if preset and not protocol:
        protocol = _presets_protocol(preset, base_url)
    if base_url and not protocol:
        raise section.error(None, incomplete)
    # With an unset variable the provider takes no request, so any protocol will do.
    return _Address(preset, protocol or COMMONEST.name, base_url)


def _preset_that_serves(base_url: str) -> Preset | None:
    for preset in PRESETS.values():
        if preset.serves(base_url):
            return preset
    return None


def _presets_protocol(preset: Preset, base_url: str) -> Protocol:
    for wire in WIRES.values():
        if base_url.endswith(wire.base_path_endings):
            return wire.name
    return next(iter(preset.urls))


def _parse_url(text: str) -> SplitResult:
    try:
        url = urlsplit(text)
        port = url.port
    except ValueError:  # Its message would quote the address.
        raise ValueError(_NOT_AN_ADDRESS) from None
    if url.scheme not in ("http", "https") or not url.hostname or port == 0 or not re.fullmatch("[!-~]+", text):
        raise ValueError(_NOT_AN_ADDRESS)
    if "@" in url.netloc:
        raise ValueError("`base_url` may hold no credentials; use `api_key` or `headers`")
    if not _HOST.fullmatch(url.hostname):
        raise ValueError("the host in `base_url` is not a valid name or address")
    return url._replace(netloc=url.netloc.lower(), path=url.path.rstrip("/"), fragment="")


def _remove_endpoint(url: SplitResult, stated: Protocol | None) -> tuple[SplitResult, Protocol | None]:
    """People paste a whole endpoint's URL. Its ending tells the protocol, and is no part of the base."""
    for found in find_endpoints("POST", url.path):
        if found.endpoint.action != "generate":
            continue
        protocol = found.wire.name
        if stated and stated != protocol:
            raise ValueError(f"`base_url` ends in an endpoint of {protocol}, but `protocol` is {stated}")
        # A lone slash says that the endpoints really are at the root, so that no /v1 is added.
        return url._replace(path=found.prefix or "/"), protocol
    return url, stated


def _note_secrets_in_query(url: SplitResult, variables: Variables) -> None:
    for parameter, value in re.findall("([^=&]+)=([^&]*)", url.query):
        if SECRET_NAME.search(parameter):
            variables.add_secret(value)
