"""Where the key of a Gemini client goes, and what is written down of it."""

import pytest

from crosswire.addon.ingress import credentials
from crosswire.addon.ingress.request import Incoming
from tests.support.protocols import CHAT
from tests.support.proxy import routes_to, wait_until
from tests.support.server import Raw
from tests.support.surroundings import surrounded, through
from tests.translation.gemini import chunk, frames, user

MODELS = "https://generativelanguage.googleapis.com/v1beta/models"
BODY = {"contents": [user("Hi")]}
HEADERS = {"x-goog-api-key": "client-secret-header"}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, vendor_server):
    routes = routes_to(provider) | {"offline": False}
    routes["routes"].append({"model": "own-*", "provider": "original"})
    return start_proxy(routes, **surrounded(vendor_server, "-w", "flows", "--flow-detail", "2"))


def ask(proxy, model):
    with through(proxy, HEADERS) as client:
        return client.post(f"{MODELS}/{model}:streamGenerateContent?alt=sse&key=client-secret-query", json=BODY)


def test_an_unrouted_model_does_not_reach_google(proxy, vendor):
    assert ask(proxy, "gemini-3-flash").json()["error"]["status"] == "NOT_FOUND"
    assert not vendor.requests


def test_an_original_request_keeps_its_query_and_its_key(proxy, vendor):
    [frame] = frames(chunk("Hello", reason="STOP"))
    vendor.script = lambda request: Raw([frame])
    assert ask(proxy, "own-1").content == frame
    [sent] = vendor.requests
    assert sent.path == "/v1beta/models/own-1:streamGenerateContent?alt=sse&key=client-secret-query"
    assert sent.headers.items() >= HEADERS.items() and sent.body == BODY


def test_the_key_reaches_no_other_provider_log_or_saved_flow(proxy, provider):
    assert ask(proxy, f"{CHAT}/marked").status_code == 200
    flows = proxy.home / "flows"
    wait_until(lambda: b"/marked" in flows.read_bytes(), "the saved flow")
    [sent] = provider.requests
    assert "client-secret" not in f"{sent.path} {sent.headers} {proxy.log} {flows.read_bytes()}"


def test_a_key_in_the_query_counts_as_the_clients_key():
    def request(key):
        return Incoming("POST", "http", "localhost", 80, f"/?alt=sse&key={key}", [], True, False, "127.0.0.1")

    assert b"a+b" in credentials.api_keys(request("a%2Bb"))
    assert credentials.has_only_placeholder(request("crosswire-placeholder"))
    assert not credentials.has_only_placeholder(request("real"))
