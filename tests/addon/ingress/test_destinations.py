"""The rules alone: nothing here is dialled."""

import asyncio

import pytest

from crosswire.addon.ingress.destinations import Guard, is_reserved_for_this_machine, parse_address

OWN = "192.0.2.10"


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "127.9.9.9",
        "::1",
        "::ffff:127.0.0.1",
        "0.0.0.0",
        "::",
        "169.254.1.1",
        "::ffff:169.254.1.1",
        "fe80::1%lo",
    ],
)
def test_loopback_and_link_local_addresses_are_reserved(address):
    assert is_reserved_for_this_machine(parse_address(address))


@pytest.mark.parametrize("address", ["10.0.0.7", "192.0.2.1", "2001:db8::1", "::ffff:192.0.2.1"])
def test_other_addresses_are_not(address):
    assert not is_reserved_for_this_machine(parse_address(address))


@pytest.mark.parametrize(
    ("store", "address", "port", "allowed"),
    [
        (None, OWN, 8080, False),
        (None, OWN, 443, True),
        (None, "192.0.2.11", 8080, True),
        ("redis://127.0.0.1", OWN, 6379, False),
        ("redis://127.0.0.1", "192.0.2.11", 6379, True),
        (" REDISS://:password@192.0.2.11:7000/0 ", "192.0.2.11", 7000, False),
        ("redis://192.0.2.11:7000", "192.0.2.11", 6379, True),
        ("store.sqlite3", OWN, 6379, True),
    ],
)
def test_the_store_and_the_proxy_itself_are_off_limits(store, address, port, allowed):
    guard = Guard(store=store, proxy_ports=[8080])
    assert asyncio.run(guard.allows(parse_address(address), port, own_address=parse_address(OWN))) == allowed
