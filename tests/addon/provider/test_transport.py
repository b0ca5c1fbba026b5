from dataclasses import replace

import pytest

from crosswire.addon.provider.transport import endpoint, provider_headers, reply_headers, with_query
from tests.support.protocols import CHAT, MESSAGES

CLIENT = [
    (b"Authorization", b"Bearer mine"),
    (b"Cookie", b"a=b"),
    (b"Proxy-Authorization", b"Basic x"),
    (b"anthropic-workspace-id", b"w"),
    (b"Anthropic-Beta", b"oauth-2025-04-20,effort"),
]


@pytest.mark.parametrize(
    ("protocol", "url", "path"),
    [
        (MESSAGES, "https://a.example/v1/", "/v1/messages"),
        (CHAT, "http://localhost:11434", "/v1/chat/completions"),
        (CHAT, "https://api.groq.com", "/openai/v1/chat/completions"),
        (CHAT, "https://a.example/chat/completions", "/chat/completions"),
        (
            CHAT,
            "https://r.openai.azure.com/openai/deployments/d?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_the_path_follows_from_the_base_url(route, protocol, url, path):
    assert endpoint(route(f"protocol: {protocol}, base_url: '{url}'").provider, "generate").path == path


def test_the_clients_credentials_and_account_stay_behind(route):
    destination = route("preset: anthropic, headers: {X-Team: a}")
    assert dict(provider_headers(destination, MESSAGES, CLIENT)) == {
        b"content-type": b"application/json",
        b"user-agent": b"crosswire",
        b"anthropic-version": b"2023-06-01",
        b"anthropic-beta": b"effort",
        b"x-team": b"a",
    }
    assert b"anthropic-beta" not in dict(provider_headers(destination, CHAT, CLIENT))


def test_original_gets_everything_but_the_proxys_own_headers(route):
    headers = provider_headers(replace(route("preset: anthropic"), kind="original"), MESSAGES, CLIENT)
    assert headers == [(name.lower(), value) for name, value in CLIENT if not name.startswith(b"Proxy")]


def test_replies_keep_limits_and_request_ids_but_no_account():
    kept = [(b"retry-after", b"3"), (b"x-request-id", b"r"), (b"anthropic-ratelimit-tokens-limit", b"9")]
    hidden = [
        (name, b"x") for name in (b"set-cookie", b"openai-model", b"anthropic-organization-id", b"content-length")
    ]
    assert reply_headers(kept + hidden, same_protocol=True, original=True) == kept


@pytest.mark.parametrize("query", ["alt=sse&key=k", "key=k&alt=json", "%24alt=json&key=k"])
def test_a_parameter_of_the_path_is_not_repeated(query):
    assert with_query("/m?alt=sse", query) == "/m?alt=sse&key=k"
