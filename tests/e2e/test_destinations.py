"""An access key does not lead to the proxy's own loopback or store. Every address here is a server of the test's."""

import pytest

from tests.support.protocols import CHAT, PATHS, question
from tests.support.proxy import routes_to
from tests.support.sockets import SocketServer
from tests.support.surroundings import NEIGHBOUR, connect, exchange, surrounded

KEY = {"Proxy-Authorization": "Bearer access-key-one"}

# Two more names that lead to loopback. The second does so only once it has been judged.
NAMES = """
import socket

resolve = socket.getaddrinfo

def getaddrinfo(host, port, *options, **named):
    if host == "loopback.test" or (host == "rebinding.test" and port is not None):
        host = "127.0.0.1"
    return resolve(host, port, *options, **named)

socket.getaddrinfo = getaddrinfo
"""


@pytest.fixture(scope="module")
def routes(provider):
    return routes_to(provider) | {"offline": False, "access_keys": ["access-key-one"]}


@pytest.fixture(scope="module")
def running(start_proxy, routes, vendor_server, tmp_path_factory):
    names = tmp_path_factory.mktemp("names") / "names.py"
    names.write_text(NAMES)
    return start_proxy(routes, **surrounded(vendor_server, "-s", names))


@pytest.fixture
def service():
    """Stands for whatever listens on the proxy's loopback. It speaks first, and notes what it hears."""

    def talk(peer):
        server.heard.append(b"")
        peer.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\nprivate")
        server.heard[-1] += peer.recv(4096)

    with SocketServer(talk) as server:
        server.heard = []
        yield server


def ask(proxy, line, source=NEIGHBOUR, body=None):
    with connect(proxy, source) as connection:
        return exchange(connection, line, KEY, body)


each_form = pytest.mark.parametrize("form", ["CONNECT {}", "GET http://{}/"])


@each_form
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "loopback.test"])
def test_another_machine_does_not_reach_loopback(proxy, service, form, host):
    assert ask(proxy, form.format(f"{host}:{service.port}")).status == 403
    assert not service.heard


@each_form
def test_no_byte_crosses_when_a_name_leads_to_loopback_only_as_it_is_dialled(proxy, service, form):
    reply = ask(proxy, form.format(f"rebinding.test:{service.port}"))
    assert reply.status == 502 and "private" not in reply.text
    assert not any(service.heard)


def test_this_machine_still_reaches_its_loopback(proxy, service):
    assert ask(proxy, f"CONNECT localhost:{service.port}", source="127.0.0.1").status == 200


def test_another_machine_still_reaches_other_hosts(proxy):
    assert ask(proxy, "CONNECT git.example:443").status == 200


def test_a_local_provider_serves_another_machine_its_models_and_nothing_else(proxy, provider):
    assert ask(proxy, f"POST {provider.url}{PATHS[CHAT]}", body=question(CHAT, f"{CHAT}/m")).status == 200
    assert ask(proxy, f"DELETE {provider.url}/api/delete").status == 403
    assert len(provider.requests) == 1


def test_original_does_not_lead_another_machine_to_loopback(proxy, routes, service):
    proxy.write_routes(routes | {"default_provider": "original", "intercept": ["loopback.test"]})
    assert ask(proxy, f"POST http://loopback.test:{service.port}{PATHS[CHAT]}", body=question(CHAT, "m")).status == 403
    assert not service.heard


def test_another_machine_does_not_reach_the_store_by_another_name(proxy, routes):
    proxy.write_routes(routes | {"store": "redis://store.test"})
    assert ask(proxy, "CONNECT alias.test:6379").status == 403
    assert ask(proxy, "CONNECT alias.test:443").status == 200
