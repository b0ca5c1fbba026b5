import asyncio
from dataclasses import replace

import pytest

from crosswire.addon.provider.auth import NAMES, Logins
from crosswire.addon.upstream.interface import Endpoint

ENDPOINT = Endpoint(True, "a.example", 443, "/v1/messages")
HEADERS = {"bearer": (b"authorization", b"Bearer k"), "x-api-key": (b"x-api-key", b"k"), "api-key": (b"api-key", b"k")}


def authenticate(destination, key, headers=()):
    return asyncio.run(Logins().get(destination, key).authenticate(ENDPOINT, list(headers), b"{}"))


@pytest.mark.parametrize("scheme", HEADERS)
def test_each_scheme_puts_the_key_in_its_header(route, scheme):
    destination = route(f"preset: anthropic, auth: {scheme}")
    assert scheme in NAMES
    assert authenticate(destination, "k", [(b"x-team", b"a")]) == [(b"x-team", b"a"), HEADERS[scheme]]
    assert authenticate(destination, None) == []


def test_a_header_from_the_routes_file_is_not_replaced(route):
    own = [(b"x-api-key", b"mine")]
    assert authenticate(route("preset: anthropic"), "k", own) == own


def test_original_gets_no_key_of_ours(route):
    assert authenticate(replace(route("preset: anthropic"), kind="original"), "k") == []


def test_a_fixed_key_is_not_worth_a_retry(route):
    assert asyncio.run(Logins().get(route("preset: anthropic"), "a").refresh()) is False
