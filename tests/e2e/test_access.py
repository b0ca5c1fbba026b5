"""Who may use the proxy: this machine, other machines with a key, and no web page."""

import json
from base64 import b64encode

import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.proxy import routes_to
from tests.support.surroundings import (
    NEIGHBOUR,
    STRANGER,
    connect,
    direct,
    error_of,
    exchange,
    through,
)

KEY, OTHER_KEY = "access-key-one", "access-key-two"
ASK, QUESTION = f"POST {PATHS[CHAT]}", question(CHAT, f"{CHAT}/m")


def basic(login):
    return {"Proxy-Authorization": f"Basic {b64encode(login.encode()).decode()}"}


@pytest.fixture(scope="module")
def routes(provider):
    return routes_to(provider) | {"offline": False, "access_keys": [KEY, OTHER_KEY]}


def ask_from(proxy, source, line, headers=(), body=None):
    with connect(proxy, source) as connection:
        return exchange(connection, line, headers, body)


def open_tunnel(proxy, headers):
    connection = connect(proxy, NEIGHBOUR)
    assert exchange(connection, "CONNECT api.openai.com:443", headers).status == 200
    return proxy.ssl_context().wrap_socket(connection, server_hostname="api.openai.com")


def test_without_access_keys_another_machine_cannot_connect(proxy, provider):
    proxy.write_routes(routes_to(provider))
    with pytest.raises(ConnectionError):
        ask_from(proxy, NEIGHBOUR, ASK, {"Authorization": f"Bearer {KEY}"}, QUESTION)
    proxy.wait_for_log("Refused 10.0.0.2: other machines need `access_keys`")
    assert not provider.requests


def test_this_machine_needs_no_key(proxy):
    assert ask_from(proxy, "127.0.0.1", ASK, body=QUESTION).status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Authorization": f"Bearer {KEY}"},
        {"authorization": f"bearer {OTHER_KEY}"},
        {"x-api-key": KEY},
        {"api-key": KEY},
        {"x-api-key": "dummy", "Authorization": f"Bearer {KEY}"},
        {"Proxy-Authorization": f"Bearer {KEY}"},
    ],
)
def test_another_machine_shows_its_key_as_the_api_key_and_no_provider_sees_it(proxy, provider, headers):
    assert ask_from(proxy, NEIGHBOUR, ASK, headers | {"Host": "gateway.example"}, QUESTION).status == 200
    assert "access-key" not in str(provider.requests[0].headers) + proxy.log


@pytest.mark.parametrize("shown", ["", "wrong", KEY[:-1], KEY + "x", KEY.upper()])
@pytest.mark.parametrize("line", [ASK, "GET /v1/models", "GET /v1/responses/resp_1", "GET /healthz", "GET /metrics"])
def test_another_machine_with_no_right_key_gets_401(proxy, provider, line, shown):
    reply = ask_from(proxy, NEIGHBOUR, line, {"x-api-key": shown}, QUESTION)
    assert reply.status == 401 and "access_keys" in reply.text
    assert not provider.requests


@pytest.mark.parametrize(
    "headers", [{}, basic("me:wrong"), basic(":"), {"Proxy-Authorization": "Basic x"}, {"x-api-key": KEY}]
)
@pytest.mark.parametrize("line", ["CONNECT api.openai.com:443", "CONNECT git.example:443", "GET http://git.example/"])
def test_another_machine_with_no_right_key_gets_no_tunnel(proxy, vendor, line, headers):
    before = len(vendor.connections)
    reply = ask_from(proxy, NEIGHBOUR, line, headers)
    assert reply.status == 407 and reply.headers["proxy-authenticate"].startswith("Basic")
    assert len(vendor.connections) == before


@pytest.mark.parametrize("headers", [basic(f"me:{KEY}"), basic(f"{KEY}:"), {"Proxy-Authorization": f"Bearer {KEY}"}])
def test_a_tunnel_opened_with_a_key_carries_requests_without_that_key(proxy, vendor, headers):
    with open_tunnel(proxy, headers) as tunnel:
        assert exchange(tunnel, ASK, {"Host": "api.openai.com"}, QUESTION).status == 200
        assert exchange(tunnel, "GET /v1/files", {"Host": "api.openai.com"} | headers).status == 200
    assert "proxy-authorization" not in vendor.requests[0].headers


def test_a_key_that_is_taken_out_stops_working_in_an_open_tunnel(proxy, routes):
    with open_tunnel(proxy, basic(f"me:{KEY}")) as tunnel:
        proxy.write_routes(routes | {"access_keys": [OTHER_KEY]})
        assert exchange(tunnel, ASK, {"Host": "api.openai.com"}, QUESTION).status == 407


def test_machines_with_different_access_keys_share_no_state_though_their_api_key_is_the_same(proxy):
    dummy = {"Host": "api.openai.com", "Authorization": "Bearer dummy"}
    with open_tunnel(proxy, basic(f"me:{KEY}")) as mine, open_tunnel(proxy, basic(f"me:{OTHER_KEY}")) as theirs:
        made = exchange(mine, f"POST {PATHS[RESPONSES]}", dummy, question(RESPONSES, f"{CHAT}/m"))
        look_up = f"GET /v1/responses/{json.loads(made.text)['id']}"
        assert [exchange(tunnel, look_up, dummy).status for tunnel in (mine, theirs)] == [200, 404]


def test_mitmproxy_still_blocks_public_addresses_that_have_a_key(proxy):
    with pytest.raises(ConnectionError):
        ask_from(proxy, STRANGER, "GET /healthz", {"x-api-key": KEY})
    proxy.wait_for_log("block_global")


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "https://page.example", "x-api-key": KEY},
        {"Host": "page.example"},
        {"Host": "127.0.0.1.page.example"},
        {"Host": "page.example:80", "Origin": "http://page.example:80"},
    ],
)
@pytest.mark.parametrize("line", [ASK, f"OPTIONS {PATHS[CHAT]}", "GET /v1/models", "GET /healthz", "GET /metrics"])
def test_a_web_page_is_refused(proxy, provider, line, headers):
    reply = ask_from(proxy, "127.0.0.1", line, headers, QUESTION)
    assert reply.status == 403 and "access-control-allow-origin" not in reply.headers
    assert not provider.requests


def test_a_web_page_in_a_browser_that_uses_the_proxy_is_refused(proxy, provider, vendor):
    with through(proxy, {"origin": "https://page.example"}) as client:
        reply = client.post("https://api.anthropic.com/v1/messages", json=question(MESSAGES, f"{CHAT}/m"))
    assert "web pages" in error_of(reply, MESSAGES, 403)["message"]
    assert not provider.requests and not vendor.requests


@pytest.mark.parametrize("host", ["localhost", "LocalHost", "127.0.0.1", "[::1]", "0.0.0.0"])
def test_each_name_of_this_machine_is_a_good_host(proxy, host):
    assert ask_from(proxy, "127.0.0.1", "GET /healthz", {"Host": f"{host}:{proxy.port}"}).text == '{"status":"ok"}'


def test_metrics_count_requests_and_are_open_to_a_machine_with_a_key(proxy):
    with direct(proxy) as client:
        client.post(PATHS[MESSAGES], json=question(MESSAGES, f"{CHAT}/counted", stream=True))
    reply = ask_from(proxy, NEIGHBOUR, "GET /metrics", {"Authorization": f"Bearer {KEY}"})
    assert reply.headers["content-type"].startswith("text/plain")
    counted = {line.partition("{")[0]: line.split()[-1] for line in reply.text.split("\n") if '"counted"' in line}
    assert (counted["crosswire_requests_total"], counted["crosswire_output_tokens_total"]) == ("1.0", "20.0")
    assert "crosswire_requests_in_flight 0.0\n" in reply.text
