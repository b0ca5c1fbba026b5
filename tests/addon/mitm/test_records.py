"""The shortcuts around mitmproxy's TLS layer, held against Python's own TLS."""

import ssl
from contextlib import suppress

import pytest
from OpenSSL import SSL

from crosswire.addon.mitm import records


@pytest.fixture
def pair(authority):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    peer = authority.server_context("http/1.1").wrap_bio(incoming, outgoing, server_side=True)
    ours = SSL.Connection(SSL.Context(SSL.TLS_CLIENT_METHOD))
    ours.set_connect_state()
    for _ in range(2):
        with suppress(SSL.WantReadError):
            ours.do_handshake()
        incoming.write(ours.bio_read(1 << 16))
        with suppress(ssl.SSLWantReadError):
            peer.do_handshake()
        ours.bio_write(outgoing.read())
    return ours, peer, incoming, outgoing


@pytest.mark.parametrize("size", [1, 7, 27, 20_000, 100_000])
def test_all_that_has_arrived_is_decrypted_however_it_falls_into_reads(pair, size):
    ours, peer, _, outgoing = pair
    for message in (b"token", b"x" * 40_000, b"last"):
        peer.write(message)
        sent = outgoing.read()
        assert b"".join(records.decrypt(ours, sent[at : at + size])[0] for at in range(0, len(sent), size)) == message


def test_a_close_is_left_for_the_layer_to_see(pair):
    ours, peer, _, outgoing = pair
    with suppress(ssl.SSLWantReadError):
        peer.unwrap()
    assert records.decrypt(ours, outgoing.read()) == (b"", False)
    with pytest.raises(SSL.ZeroReturnError):
        ours.recv(1)


@pytest.mark.parametrize("size", [1, 16_384, 200_000])
def test_all_that_is_written_is_encrypted(pair, size):
    ours, peer, incoming, _ = pair
    incoming.write(records.encrypt(ours, b"x" * size))
    got = b""
    while len(got) < size:
        got += peer.read(1 << 16)
    assert got == b"x" * size
