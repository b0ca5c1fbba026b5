"""What is decrypted, where credentials go, and what is written down."""

import json
import re
import secrets
import socket
import ssl

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, VENDORS, question
from tests.support.provider import Provider
from tests.support.proxy import PROVIDER_KEY, routes_to, wait_until
from tests.support.replies import Answer, error, frame
from tests.support.server import Raw
from tests.support.surroundings import (
    connect,
    direct,
    error_of,
    exchange,
    said,
    surrounded,
    through,
)

PROMPT = "a private prompt"
CREDENTIALS = {
    "authorization": "Bearer client-secret-token",
    "x-api-key": "client-secret-key",
    "api-key": "client-secret-azure",
    "x-goog-api-key": "client-secret-google",
    "cookie": "session=client-secret-cookie",
}
ACCOUNT = dict.fromkeys(
    ("openai-organization", "openai-project", "chatgpt-account-id", "anthropic-organization-id", "x-unknown"), "account"
)

each_client = pytest.mark.parametrize("protocol", PROTOCOLS)
each_provider = pytest.mark.parametrize("theirs", PROTOCOLS)


@pytest.fixture(scope="module")
def routes(provider):
    routes = routes_to(provider) | {"offline": False, "intercept": ["llm.example"]}
    routes["routes"].append({"model": "own-*", "provider": "original"})
    return routes


@pytest.fixture(scope="module")
def running(start_proxy, routes, vendor_server):
    return start_proxy(routes, **surrounded(vendor_server, "-w", "flows", "--flow-detail", "2"))


def ask(proxy, protocol, model, headers=(), *, stream=False):
    with through(proxy, headers) as client:
        return client.post(VENDORS[protocol] + PATHS[protocol], json=question(protocol, model, PROMPT, stream=stream))


def saved_flows(proxy):
    """Once all that went before has been written."""
    mark = f"mark-{secrets.token_hex()}"
    with direct(proxy) as client:
        client.get(f"/healthz?{mark}")
    return wait_until(lambda: mark in (text := (proxy.home / "flows").read_text("latin-1")) and text, "the flows")


def is_decrypted(proxy, host):
    context = ssl.create_default_context(cafile=proxy.ca)
    with connect(proxy) as connection:
        assert exchange(connection, f"CONNECT {host}:443").status == 200
        try:
            context.wrap_socket(connection, server_hostname=host).close()
        except ssl.SSLCertVerificationError:
            return False
    return True


def test_only_vendors_providers_and_listed_hosts_are_decrypted(proxy, routes):
    mine = {"protocol": CHAT, "base_url": "https://mine.example/v1"}
    proxy.write_routes(routes | {"providers": routes["providers"] | {"mine": mine}})
    decrypted = ["api.openai.com", "API.Anthropic.com", "chatgpt.com", "mine.example", "llm.example"]
    tunnelled = ["github.com", "auth.openai.com", "platform.claude.com", "api.openai.com.example", "x.llm.example"]
    assert [host for host in decrypted + tunnelled if is_decrypted(proxy, host)] == decrypted


def test_a_tunnelled_client_sees_the_servers_own_certificate_even_on_a_model_path(proxy, vendor, authority):
    trust = ssl.create_default_context(cafile=authority.ca)
    with httpx2.Client(proxy=proxy.url, verify=trust, headers=CREDENTIALS) as client:
        assert said(client.post(vendor.url + PATHS[CHAT], json=question(CHAT, "unrouted")))
    assert vendor.requests[0].headers.items() >= CREDENTIALS.items()


def test_a_tunnel_carries_any_bytes_where_the_server_speaks_first(proxy):
    with socket.create_server(("127.0.0.1", 0)) as listener, connect(proxy) as client:
        listener.settimeout(30)
        assert exchange(client, f"CONNECT 127.0.0.1:{listener.getsockname()[1]}").status == 200
        with listener.accept()[0] as server:
            for sender, receiver, data in (server, client, b"SSH-2.0\r\n"), (client, server, bytes(range(256))):
                sender.sendall(data)
                assert receiver.makefile("rb").read(len(data)) == data


def test_plain_http_to_another_host_goes_on_untouched(proxy):
    with Provider() as other, through(proxy, CREDENTIALS) as client:
        assert said(client.post(f"{other.url}{PATHS[CHAT]}?key=mine", json=question(CHAT, "unrouted")))
    assert other.requests[0].path.endswith("?key=mine") and other.requests[0].headers.items() >= CREDENTIALS.items()


@each_client
@each_provider
def test_only_listed_headers_reach_a_provider(proxy, provider, vendor, protocol, theirs):
    betas = {"anthropic-beta": "oauth-2025-04-20,effort", "openai-beta": "new"}
    assert said(ask(proxy, protocol, f"{theirs}/m", CREDENTIALS | ACCOUNT | betas))
    sent = dict(provider.requests[0].headers)
    for name in ("host", "content-type", "content-length", "accept-encoding", "user-agent", "anthropic-version"):
        sent.pop(name, None)
    key = {"x-api-key": PROVIDER_KEY} if theirs == MESSAGES else {"authorization": f"Bearer {PROVIDER_KEY}"}
    if protocol == theirs:
        assert sent.pop("anthropic-beta").endswith("effort") and sent.pop("openai-beta") == "new"
    assert sent == key
    assert not vendor.requests


@pytest.mark.parametrize("theirs", [RESPONSES, MESSAGES])
@pytest.mark.parametrize("status", [200, 400])
def test_only_listed_headers_reach_a_client(proxy, provider, theirs, status):
    listed = {"retry-after": "7", "x-request-id": "r1", "request-id": "r2", "x-ratelimit-remaining-tokens": "9"}
    others = ACCOUNT | {"set-cookie": "a=b", "openai-model": "other", "access-control-allow-origin": "*"}
    provider.script = lambda request: Raw(request.frames(Answer("Hi")), status, listed | others)
    reply = ask(proxy, RESPONSES, f"{theirs}/m", stream=True)
    assert reply.status_code == status
    assert dict(reply.headers).items() >= listed.items() and not others.keys() & set(reply.headers)


def test_a_providers_redirect_is_not_followed_with_its_key(proxy, provider, vendor):
    provider.script = lambda request: Raw([b""], 307, {"location": vendor.url + PATHS[CHAT]})
    reply = ask(proxy, CHAT, f"{CHAT}/m")
    assert error_of(reply, CHAT, 502) and "location" not in reply.headers and not vendor.requests


@pytest.mark.parametrize("protocol", [CHAT, MESSAGES])
def test_a_conversation_translated_into_responses_is_not_stored_there(proxy, provider, protocol):
    assert said(ask(proxy, protocol, f"{RESPONSES}/m"))
    assert provider.requests[0].body["store"] is False


@each_client
def test_original_reaches_the_addressed_vendor_with_the_clients_own_credentials(proxy, provider, vendor, protocol):
    with through(proxy, CREDENTIALS | ACCOUNT) as client:
        url = f"{VENDORS[protocol]}/prefix{PATHS[protocol]}?beta=true"
        assert said(client.post(url, json=question(protocol, "own-m", stream=True))) == "Hello from the provider."
    [sent] = vendor.requests
    assert f"https://{sent.headers['host']}{sent.path}" == url
    assert sent.headers.items() >= (CREDENTIALS | ACCOUNT).items()
    assert sent.body == question(protocol, "own-m", stream=True) and not provider.requests


def test_original_at_the_proxys_own_address_is_an_error_that_says_why(proxy):
    with direct(proxy) as client:
        assert "own address" in error_of(client.post(PATHS[CHAT], json=question(CHAT, "own-m")), CHAT, 400)["message"]


@each_client
def test_an_unrouted_model_does_not_reach_the_vendor(proxy, vendor, protocol):
    assert "own-*" in error_of(ask(proxy, protocol, "unrouted", CREDENTIALS), protocol, 404)["message"]
    assert not vendor.requests


@each_client
@each_provider
@pytest.mark.parametrize("when", ["whole", "first", "late"])
def test_a_key_that_the_provider_echoes_is_shown_nowhere(proxy, provider, protocol, theirs, when):
    def script(request):
        body = error(theirs, f"Bad key {PROVIDER_KEY} (sk-pro****cret) for {PROMPT}", code=PROVIDER_KEY)
        if when == "whole":
            return Raw.json(body, 401)
        event = f"data: {json.dumps(body)}\n\n".encode() if theirs == CHAT else frame({"type": "error"} | body)
        return Raw([*request.frames(Answer("One two three four five"))[: 5 * (when == "late")], 0.02, event])

    provider.script = script
    reply = ask(proxy, protocol, f"{theirs}/m", stream=True)
    assert "Bad key [hidden] ([hidden])" in reply.text and "sk-pro" not in reply.text
    assert PROVIDER_KEY not in saved_flows(proxy) + proxy.log and PROMPT not in proxy.log


def test_no_credential_is_logged_or_saved_wherever_the_request_goes(proxy, vendor):
    for model in (f"{MESSAGES}/m", "own-m", "unrouted"):
        ask(proxy, CHAT, model, CREDENTIALS)
    with through(proxy, CREDENTIALS) as client:
        assert client.get("https://api.openai.com/v1/files?key=client-secret-query").json() == {"from": "vendor"}
    assert vendor.requests[-1].path.endswith("client-secret-query")
    flows = saved_flows(proxy)
    assert PROMPT in flows and "/v1/files" in flows
    assert not re.search(f"client-secret|{PROVIDER_KEY}", flows + proxy.log) and PROMPT not in proxy.log


def test_each_request_has_one_log_line(proxy):
    with direct(proxy) as client:
        client.post(PATHS[CHAT], json=question(CHAT, f"{MESSAGES}/logged") | {"seed": 1})
    proxy.wait_for_log("/logged")
    [line] = re.findall(r"model=.*/logged.*", proxy.log)
    assert re.sub(r"\d+\.\d+s", "T", line) == (
        f"model={MESSAGES}/logged route=^{MESSAGES}/(.+)$ to={MESSAGES}/logged pair={CHAT}->{MESSAGES} "
        "status=200 tokens=100in/0cached/20out time=T losses=1 (seed)"
    )


@pytest.mark.parametrize("model", ["x\nforged=1", f"{MESSAGES}/x\r\x1b[2J\u2028 forged=1"])
def test_a_clients_text_forges_no_line_or_field_in_the_log(proxy, model):
    before = len(proxy.log)
    with direct(proxy) as client:
        client.post(PATHS[CHAT], json=question(CHAT, model) | {"\n forged=2": 1})
    [line] = wait_until(lambda: [line for line in proxy.log[before:].split("\n") if "forged" in line], "the line")
    assert line.isprintable() and " forged=" not in line


def test_offline_contacts_nothing_but_the_providers(proxy, routes, vendor):
    proxy.write_routes(routes | {"offline": True})
    before = len(vendor.connections)
    assert said(ask(proxy, CHAT, f"{CHAT}/m"))
    assert "offline" in error_of(ask(proxy, CHAT, "own-m"), CHAT, 400)["message"]
    for line in ("CONNECT github.com:443", f"CONNECT 127.0.0.1:{vendor.port}", "GET http://github.com/"):
        with connect(proxy) as connection:
            assert exchange(connection, line).status == 403
    with connect(proxy) as connection:
        exchange(connection, "CONNECT api.openai.com:443")
        connection.sendall(b"\x00\x01 neither TLS nor HTTP\r\n\r\n")
        connection.makefile("rb").read()
    assert len(vendor.connections) == before
