"""A named page or desktop app may use the proxy, and no other."""

import httpx2
import pytest

from tests.support.protocols import CHAT, PATHS, question
from tests.support.proxy import routes_to

APP = "app://obsidian.md"
ALLOW = "access-control-allow-origin"


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    return start_proxy(routes_to(provider) | {"allowed_origins": [APP, "HTTPS://Page.example:443/"]})


def preflight(proxy, origin, path=PATHS[CHAT]):
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "authorization, x-a"}
    return httpx2.options(proxy.url + path, headers={"origin": origin, **asked})


@pytest.mark.parametrize("origin", [APP, "https://page.example"])
@pytest.mark.parametrize("path", [PATHS[CHAT], "/v1/models", "/v1/embeddings"])
def test_a_named_origins_preflight_is_answered(proxy, origin, path):
    reply = preflight(proxy, origin, path)
    assert (reply.status_code, reply.headers[ALLOW]) == (200, origin)
    assert reply.headers["access-control-allow-headers"] == "authorization, x-a"


@pytest.mark.parametrize(
    ("model", "stream", "status"), [(f"{CHAT}/m", False, 200), (f"{CHAT}/m", True, 200), ("unrouted", False, 404)]
)
def test_it_may_read_replies_streams_and_errors(proxy, model, stream, status):
    reply = httpx2.post(proxy.url + PATHS[CHAT], json=question(CHAT, model, stream=stream), headers={"origin": APP})
    assert (reply.status_code, reply.headers[ALLOW]) == (status, APP)


def test_it_may_not_read_the_proxys_own_pages(proxy):
    assert ALLOW not in httpx2.get(f"{proxy.url}/metrics", headers={"origin": APP}).headers


@pytest.mark.parametrize("origin", ["null", "http://page.example", "https://page.example:8443", f"{APP}.example"])
def test_any_other_origin_is_refused(proxy, provider, origin):
    asked = httpx2.post(proxy.url + PATHS[CHAT], json=question(CHAT, f"{CHAT}/m"), headers={"origin": origin})
    for reply in preflight(proxy, origin), asked:
        assert reply.status_code == 403 and ALLOW not in reply.headers
    assert not provider.requests
