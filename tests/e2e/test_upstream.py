"""mitmproxy's upstream mode, behind a loopback stand-in for a company's proxy."""

import base64
import select
import socket
import ssl
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.faults import SENTENCE, Port, joined
from tests.support.outcomes import ask, outcome_of
from tests.support.protocols import CHAT, MESSAGES, PATHS, VENDORS, question
from tests.support.provider import Provider
from tests.support.proxy import PROVIDER_KEY, routes_to
from tests.support.replies import Answer
from tests.support.server import Raw, Server
from tests.support.sockets import SocketServer, read_request

LOGIN = "employee:pass-phrase"
CREDENTIALS = b"Basic " + base64.b64encode(LOGIN.encode())


class CompanyProxy(SocketServer):
    """Wants `LOGIN`, and reaches only the loopback servers in `allowed`. `heads` are the requests that it saw."""

    def __init__(self, allowed, tls=None):
        super().__init__(self._serve)
        self.heads, self.is_locked = [], False
        self._allowed, self._context = {server.port for server in allowed}, tls and tls.server_context("http/1.1")

    def _serve(self, peer):
        with self._context.wrap_socket(peer, server_side=True) if self._context else peer as client:
            head, body = read_request(client)
            self.heads.append(head)
            method, target, _ = head.decode().split(" ", 2)
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            if CREDENTIALS not in head or self.is_locked:
                return client.sendall(b"HTTP/1.1 407 Log in\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            if url.hostname != "127.0.0.1" or url.port not in self._allowed:
                return client.sendall(b"HTTP/1.1 403 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
            with socket.create_connection(("127.0.0.1", url.port)) as server:
                if method == "CONNECT":
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    fields = [line for line in head.split(b"\r\n")[1:] if not line.lower().startswith(b"proxy-")]
                    line = f"{method} {url.path} HTTP/1.1".encode()
                    server.sendall(b"\r\n".join([line, b"connection: close", *fields]) + body)
                return _pipe({client: server, server: client})


def _pipe(others):
    while ready := select.select(others, [], [], 20)[0]:
        for source in ready:
            if not (data := source.recv(1 << 16)):
                return
            others[source].sendall(data)


@pytest.fixture(scope="module")
def servers(provider, authority):
    with (
        Provider(tls=authority) as secure,
        Server(lambda _: Raw.json("A web page"), tls=authority) as secure_site,
        Server(lambda _: Raw.json("A web page")) as site,
    ):
        yield {"": provider, "tls-": secure}, {"https": secure_site, "http": site}


@pytest.fixture(scope="module", params=["http", "https"])
def company(request, servers, authority):
    allowed = [server for group in servers for server in group.values()]
    with CompanyProxy(allowed, authority if request.param == "https" else None) as running:
        running.url = running.url.replace("http", request.param)
        yield running


@pytest.fixture(scope="module")
def proxy(start_proxy, servers, company):
    with Port(scheme="https") as secure, Port() as plain:
        providers = servers[0] | {"barred-tls-": secure, "barred-": plain}
        routes = joined(*(routes_to(server, name=name) for name, server in providers.items()))
        local = routes_to(servers[0][""], {"base_url": f"http://localhost:{servers[0][''].port}/v1"}, name="local-")
        # Not offline, so that tunnels open. The company's proxy lets nothing past loopback.
        yield start_proxy(joined(routes, local) | {"offline": False}, **behind(company, NO_PROXY="localhost"))


def behind(company, **env):
    return {"args": ["--mode", f"upstream:{company.url}", "--upstream-auth", LOGIN], "env": env}


@pytest.mark.parametrize("name", ["", "tls-"], ids=["plain", "tls"])
def test_providers_are_reached_through_the_proxy_and_never_see_its_login(proxy, company, servers, name):
    provider = servers[0][name]
    provider.reset(lambda _: Answer(SENTENCE))
    company.heads.clear()
    assert [ask(proxy, MESSAGES, f"{name}{CHAT}/m", stream=stream).text for stream in (False, True)] == [SENTENCE] * 2
    if name:
        [head] = company.heads
        assert head.startswith(f"CONNECT 127.0.0.1:{provider.port} ".encode())
        assert PROVIDER_KEY.encode() not in head
    else:
        assert company.heads[0].startswith(f"POST {provider.url}{PATHS[CHAT]} ".encode())
    assert not any("proxy-authorization" in request.headers for request in provider.requests)


def test_an_intercepted_vendor_is_never_dialled(proxy, company, provider):
    provider.script = lambda _: Answer(SENTENCE)
    with httpx2.Client(proxy=proxy.url, verify=proxy.ssl_context()) as client:
        reply = client.post(VENDORS[MESSAGES] + PATHS[MESSAGES], json=question(MESSAGES, f"{CHAT}/m", stream=True))
    assert outcome_of(MESSAGES, reply).text == SENTENCE
    assert not any(b"anthropic.com" in head for head in company.heads)


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_other_hosts_go_through_the_proxy_untouched(proxy, company, servers, authority, scheme):
    site = servers[1][scheme]
    with httpx2.Client(proxy=proxy.url, verify=ssl.create_default_context(cafile=authority.ca)) as client:
        assert client.get(site.url).json() == "A web page"  # Under the site's own certificate.
    assert f"127.0.0.1:{site.port}".encode() in company.heads[-1]


def test_no_proxy_names_the_providers_that_are_reached_directly(proxy, company, provider):
    company.heads.clear()
    assert ask(proxy, MESSAGES, f"local-{CHAT}/m").error is None
    assert company.heads == []


@pytest.mark.parametrize("name", ["barred-", "barred-tls-"])
def test_a_refused_login_is_a_502_that_says_so(proxy, company, monkeypatch, name):
    monkeypatch.setattr(company, "is_locked", True)
    outcome = ask(proxy, MESSAGES, f"{name}{CHAT}/m")
    assert outcome.status == 502
    assert "407" in outcome.error
    assert "pass-phrase" not in outcome.error + proxy.log
