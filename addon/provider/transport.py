"""Where a request goes, and which headers cross in each direction."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit

from crosswire.addon.provider.destination import Destination, Provider
from crosswire.addon.upstream.interface import Endpoint
from crosswire.protocol import ANTHROPIC, CHAT, RESPONSES, Header, Protocol

type Action = Literal["generate", "count", "compact"]

_PATHS: dict[tuple[Protocol, Action], str] = {
    (CHAT, "generate"): "/chat/completions",
    (RESPONSES, "generate"): "/responses",
    (RESPONSES, "count"): "/responses/input_tokens",
    (RESPONSES, "compact"): "/responses/compact",
    (ANTHROPIC, "generate"): "/messages",
    (ANTHROPIC, "count"): "/messages/count_tokens",
}
_HOP = re.compile(
    rb"connection|keep-alive|te|trailer|transfer-encoding|upgrade|expect|proxy-.*|host|:.*"
    rb"|content-(length|encoding)|accept-encoding"
)
_ACCOUNT = re.compile(rb"organi[sz]ation|workspace|account|project|profile|user|auth|cookie|api-key|session")
_PROTOCOL_OWN = re.compile(rb"anthropic-.*|openai-beta")
_ANY_REPLY = re.compile(rb"retry-after(-ms)?|x-should-retry|(x-|apim-)?request-id|(x-|anthropic-)?ratelimit(-.*)?")
_ORIGINAL_REPLY = re.compile(rb"x-(codex|openai|claude|models|reasoning)-.*|openai-(processing-ms|version)")
# Codex's newest models put their tools in the input, and say so here.
_INPUT_TOOLS = b"x-openai-internal-codex-responses-lite"


@lru_cache(maxsize=256)
def endpoint(provider: Provider, action: Action) -> Endpoint:
    """Chat Completions has only `generate`, and Anthropic Messages has no `compact`."""
    url = urlsplit(provider.base_url)
    base = url.path.rstrip("/")
    if provider.protocol == ANTHROPIC:
        base = base.removesuffix("/v1") + "/v1"
    elif provider.name != "original" and url.path != "/":
        preset = provider.preset
        if preset and preset.name == "azure" and base in ("", "/openai") and "api-version" not in url.query:
            base = "/openai/v1"
        elif not base:
            usual = preset.urls.get(provider.protocol) if preset and preset.serves(provider.base_url) else None
            base = urlsplit(usual).path if usual else "/v1"
    tls = url.scheme == "https"
    path = base + _PATHS[provider.protocol, action] + (f"?{url.query}" if url.query else "")
    return Endpoint(tls, url.hostname or "", url.port or (443 if tls else 80), path)


def request_headers(
    destination: Destination, key: str | None, client_protocol: Protocol, client_headers: Sequence[Header]
) -> list[Header]:
    provider, profile = destination.provider, destination.profile
    own = {name.encode(): value.encode() for name, value in profile.headers.items()}
    if destination.kind == "original":
        sent = [(name.lower(), value) for name, value in client_headers]
        named = {word.strip().lower() for name, value in sent if name == b"connection" for word in value.split(b",")}
        return [
            *(each for each in sent if not (_HOP.fullmatch(each[0]) or each[0] in named or each[0] in own)),
            *own.items(),
        ]
    headers = {b"content-type": b"application/json", b"user-agent": b"crosswire"}
    if provider.protocol == client_protocol:
        takes_input_tools = profile.target.full_dialect and profile.target.tool_search
        for name, value in client_headers:
            name = name.lower()
            if _is_protocol_own(name) or (name == _INPUT_TOOLS and takes_input_tools):
                headers[name] = headers[name] + b"," + value if name in headers else value
    if provider.protocol == ANTHROPIC:
        headers.setdefault(b"anthropic-version", b"2023-06-01")
        # A client that logged in to a subscription says so here, but its token stays behind.
        betas = b",".join(filter(None, (headers.pop(b"anthropic-beta", b""), own.pop(b"anthropic-beta", b""))))
        if betas := b",".join(beta for beta in betas.split(b",") if not beta.strip().startswith(b"oauth-")):
            headers[b"anthropic-beta"] = betas
    if key and profile.auth == "bearer":
        headers[b"authorization"] = b"Bearer " + key.encode()
    elif key:
        headers[profile.auth.encode()] = key.encode()
    return list((headers | own).items())


def reply_headers(provider_headers: Sequence[Header], same_protocol: bool, original: bool) -> list[Header]:
    return [
        (name, value)
        for sent_name, value in provider_headers
        if _ANY_REPLY.fullmatch(name := sent_name.lower())
        or (same_protocol and _is_protocol_own(name))
        or (original and _ORIGINAL_REPLY.fullmatch(name))
    ]


def _is_protocol_own(name: bytes) -> bool:
    return bool(_PROTOCOL_OWN.fullmatch(name) and not _ACCOUNT.search(name))
