"""The pool against loopback servers: what is kept open, and what the TLS settings do."""

import asyncio
import socket
import ssl
import time
from contextlib import asynccontextmanager

import pytest

from crosswire.addon.upstream import host, pool
from crosswire.addon.upstream.fetch import FetchError, fetch
from crosswire.addon.upstream.interface import Endpoint
from crosswire.addon.upstream.settings import Settings, TlsSettings
from tests.support.certificates import Authority
from tests.support.server import Raw, Server


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(pool, "TEND_EVERY_SECONDS", 0.01)


@asynccontextmanager
async def running(**settings):
    connections = pool.Pool(lambda: Settings(**settings))
    connections.start()
    try:
        yield connections
    finally:
        connections.close()


def endpoint(server, method="POST", name="127.0.0.1"):
    return Endpoint(server.url.startswith("https"), name, server.port, "/", method)


async def ask(connections, to, headers=()):
    return await fetch(connections.send, to, list(headers), b"", seconds=10, max_bytes=1000)


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.005)


def ask_once(to, headers=(), **settings):
    async def scenario():
        async with running(**settings) as connections:
            return await ask(connections, to, headers)

    return asyncio.run(scenario())


def hello(_):
    return Raw.json("Hello")


def goodbye(_):
    return Raw.json("Goodbye", headers={"connection": "close"})


def test_a_warmed_connection_is_silent_until_it_carries_the_first_request():
    async def scenario(listener):
        loop = asyncio.get_running_loop()
        to = Endpoint(False, *listener.getsockname(), "/")
        async with running() as connections, asyncio.timeout(10):
            connections.warm(to)
            peer, _ = await loop.sock_accept(listener)
            with peer:
                await asyncio.sleep(0.1)
                with pytest.raises(BlockingIOError):
                    peer.recv(1)
                asking = asyncio.create_task(ask(connections, to))
                assert (await loop.sock_recv(peer, 1000)).startswith(b"POST / HTTP/1.1\r\n")
                peer.send(b"HTTP/1.1 204 Done\r\n\r\n")
                assert (await asking).status == 204

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        asyncio.run(scenario(listener))


def test_a_connection_that_the_provider_closes_is_replaced_and_resumes_its_session(authority):
    async def scenario(server):
        async with running(tls=TlsSettings(ca_file=str(authority.ca))) as connections:
            await ask(connections, endpoint(server))
            await until(lambda: len(server.connections) == 2)
            await ask(connections, endpoint(server))

    carriers = []
    with Server(lambda request: carriers.append(request.connection) or goodbye(request), tls=authority) as server:
        asyncio.run(scenario(server))
    assert carriers == server.connections[:2]
    assert [each.is_resumed for each in carriers] == [False, True]


def test_a_ready_connection_is_renewed_until_the_provider_is_no_longer_in_use(monkeypatch):
    monkeypatch.setattr(host, "RENEW_AFTER_SECONDS", 0.05)
    monkeypatch.setattr(host, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(host, "FIRST_BACK_OFF_SECONDS", 0)
    monkeypatch.setattr(host, "IN_USE_SECONDS", 0.6)

    async def scenario(server):
        async with running() as connections:
            await ask(connections, endpoint(server))
            await asyncio.sleep(0.7)
            await until(lambda: all(each.closed.is_set() for each in server.connections))
            count = len(server.connections)
            await asyncio.sleep(0.2)
            assert len(server.connections) == count > 2

    with Server(hello) as server:
        asyncio.run(scenario(server))


def test_listing_a_providers_models_does_not_put_it_in_use():
    async def scenario(server):
        async with running() as connections:
            await ask(connections, endpoint(server, "GET"))
            await asyncio.sleep(0.1)

    with Server(goodbye) as server:
        asyncio.run(scenario(server))
    assert len(server.connections) == 1


def test_a_provider_that_turns_spare_connections_away_is_tried_ever_less_often(monkeypatch):
    monkeypatch.setattr(host, "FIRST_BACK_OFF_SECONDS", 0.05)
    times = []

    def turn_away(_, writer):
        times.append(time.monotonic())
        writer.close()

    async def scenario():
        async with await asyncio.start_server(turn_away, "127.0.0.1") as server, running() as connections:
            connections.warm(Endpoint(False, *server.sockets[0].getsockname(), "/"))
            await until(lambda: len(times) == 5)

    asyncio.run(scenario())
    assert times[4] - times[3] >= 0.39


def test_a_name_whose_addresses_all_refuse_gives_the_cause_once(monkeypatch):
    with socket.socket() as first, socket.socket() as second:
        addresses = []
        for closed in first, second:
            closed.bind(("127.0.0.1", 0))
            addresses.append((socket.AF_INET, socket.SOCK_STREAM, 0, "", closed.getsockname()))
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_: addresses)
        with pytest.raises(FetchError, match=r"^Connection refused \(localhost:11434\)$"):
            ask_once(Endpoint(False, "localhost", 11434, "/"))


def test_a_key_with_a_line_break_is_not_sent():
    with Server(hello) as server, pytest.raises(FetchError, match="line break"):
        ask_once(endpoint(server), [(b"authorization", b"key\r\nx-more: 1")])
    assert server.connections == []


@pytest.mark.parametrize("listening_on", ["127.0.0.1", "0.0.0.0"])
def test_nothing_is_sent_to_the_proxys_own_address(listening_on):
    requests = []
    with Server(requests.append) as server, pytest.raises(FetchError, match="Crosswire's own"):
        ask_once(endpoint(server, name="localhost"), listening=((listening_on, server.port),))
    assert requests == []


def test_a_strangers_certificate_passes_only_without_verification(tmp_path):
    with Server(hello, tls=Authority(tmp_path)) as server:
        with pytest.raises(FetchError, match="Certificate verify failed"):
            ask_once(endpoint(server))
        assert ask_once(endpoint(server), tls=TlsSettings(verify=False)).status == 200


class Demanding:
    """An authority whose servers speak only TLS 1.2, and want a certificate of the client."""

    def __init__(self, authority):
        self._authority = authority

    def server_context(self, alpn):
        context = self._authority.server_context(alpn)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self._authority.ca)
        return context


def test_client_certificates_versions_ciphers_and_the_key_log_are_honoured(authority, tmp_path):
    (tmp_path / "127.0.0.1.pem").write_bytes(authority.ca.with_name("server.pem").read_bytes())
    right = {"ca_file": str(authority.ca), "client_certificates": str(tmp_path), "curve": "secp256r1"}
    with Server(hello, tls=Demanding(authority)) as server:
        logging = TlsSettings(**right, key_log_file=str(tmp_path / "keys"))
        assert ask_once(endpoint(server), tls=logging).status == 200
        for wrong in {"client_certificates": None}, {"min_version": ssl.TLSVersion.TLSv1_3}, {"ciphers": "AES128-SHA"}:
            with pytest.raises(FetchError):
                ask_once(endpoint(server), tls=TlsSettings(**right | wrong))
    assert "CLIENT_RANDOM" in (tmp_path / "keys").read_text()
