"""Where a request goes, and which headers cross in each direction."""

import re
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import SplitResult, unquote, urlsplit

from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.provider.profile import Profile
from crosswire.addon.upstream.interface import USUAL_PORTS, Endpoint
from crosswire.protocol import Header, Protocol
from crosswire.translation.registry import WIRES
from crosswire.translation.wire import Action

_HOP = re.compile(
    rb"connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|proxy-.*|host|:.*"
    rb"|content-(length|encoding)|accept-encoding"
)
_ACCOUNT = re.compile(rb"organi[sz]ation|workspace|account|project|profile|user|auth|cookie|api-key|session")
_PROTOCOL_OWN = re.compile(rb"anthropic-.*|openai-beta")
_ANY_REPLY = re.compile(rb"retry-after(-ms)?|x-should-retry|(x-|apim-)?request-id|(x-|anthropic-)?ratelimit(-.*)?")
_ORIGINAL_REPLY = re.compile(rb"x-(codex|openai|claude|models|reasoning)-.*|openai-(processing-ms|version)")


@lru_cache(maxsize=1024)
def endpoint(provider: Provider, action: Action, *, model: str = "", stream: bool = False) -> Endpoint:
    """`model` and `stream` are for the protocols that have them in the URL."""
    wire = WIRES[provider.protocol]
    url = urlsplit(provider.base_url)
    path = wire.base_path(_base_path(provider, url)) + wire.provider_path(action, model=model, stream=stream)
    return endpoint_at(url, path)


def endpoint_at(base_url: SplitResult, path: str, method: str = "POST") -> Endpoint:
    """`path` takes the place of the base URL's own, whose query is kept."""
    port = base_url.port or USUAL_PORTS[base_url.scheme]
    return Endpoint(base_url.scheme == "https", base_url.hostname or "", port, with_query(path, base_url.query), method)


def with_query(path: str, query: str) -> str:
    """A parameter that the path already has is kept as it is."""
    if not query:
        return path
    _, _, own_query = path.partition("?")
    if not own_query:
        return f"{path}?{query}"
    taken = {_parameter_name(pair) for pair in own_query.split("&")}
    others = [pair for pair in query.split("&") if _parameter_name(pair) not in taken]
    return "&".join([path, *others])


def _parameter_name(pair: str) -> str:
    return unquote(pair.partition("=")[0]).lstrip("$")  # Google takes `$alt` for `alt`.


def _base_path(provider: Provider, url: SplitResult) -> str:
    """Users often give a host alone. A lone slash says that the endpoints really are at the root."""
    path = url.path.rstrip("/")
    if provider.name == "original" or url.path == "/":
        return path
    preset = provider.preset
    if preset and provider.protocol not in preset.urls:
        preset = None
    if preset and preset.name == "azure" and path in ("", "/openai") and "api-version" not in url.query:
        return "/openai/v1"
    if path:
        return path
    if preset and preset.serves(provider.base_url) and preset.urls[provider.protocol]:
        return urlsplit(preset.urls[provider.protocol]).path
    return urlsplit(WIRES[provider.protocol].vendor_url).path


def provider_headers(
    destination: Destination, client_protocol: Protocol, client_headers: Sequence[Header]
) -> list[Header]:
    """All but those that log in; see `auth/`."""
    configured = {name.encode(): value.encode() for name, value in destination.profile.headers.items()}
    if destination.kind == "original":
        return [*_end_to_end(client_headers, configured), *configured.items()]
    wire = WIRES[destination.provider.protocol]
    headers = {b"content-type": b"application/json", b"user-agent": b"crosswire"}
    if wire.name == client_protocol:
        for sent_name, value in client_headers:
            name = sent_name.lower()
            if not (_is_protocol_own(name) or wire.relays_header(name, destination.profile.target)):
                continue
            if name.endswith(b"-version") and not _knows_newest_version(destination.profile):
                continue  # The protocol then names the version that every server knows.
            if name in headers:
                value = headers[name] + b"," + value
            headers[name] = value
    if destination.profile.wants_user_agent:
        headers.update(_user_agent(client_headers))
    return list(wire.provider_headers(headers, configured).items())


def _user_agent(client_headers: Sequence[Header]) -> list[Header]:
    return [(name.lower(), value) for name, value in client_headers if name.lower() == b"user-agent"]


def _knows_newest_version(profile: Profile) -> bool:
    return profile.target.full_dialect and profile.newest_version


def _end_to_end(client_headers: Sequence[Header], replaced: dict[bytes, bytes]) -> list[Header]:
    """The client's headers, without those that are about its connection to Crosswire."""
    headers = [(name.lower(), value) for name, value in client_headers]
    left_out = set(replaced)
    for name, value in headers:
        if name == b"connection":
            left_out.update(word.strip().lower() for word in value.split(b","))
    return [(name, value) for name, value in headers if name not in left_out and not _HOP.fullmatch(name)]


def reply_headers(headers: Sequence[Header], same_protocol: bool, original: bool) -> list[Header]:
    allowed = []
    for sent_name, value in headers:
        name = sent_name.lower()
        is_protocol_header = same_protocol and _is_protocol_own(name)
        is_vendor_header = original and _ORIGINAL_REPLY.fullmatch(name)
        if is_protocol_header or is_vendor_header or _ANY_REPLY.fullmatch(name):
            allowed.append((name, value))
    return allowed


def _is_protocol_own(name: bytes) -> bool:
    return bool(_PROTOCOL_OWN.fullmatch(name) and not _ACCOUNT.search(name))
