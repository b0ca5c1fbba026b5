"""A login whose credentials have expired gets one chance to renew them, whatever the endpoint."""

import pytest

from tests.support.outcomes import plain_client
from tests.support.protocols import CHAT, MESSAGES, PATHS
from tests.support.proxy import routes_to
from tests.support.replies import Answer
from tests.support.server import Raw

# Makes `auth: bearer` a scheme whose token changes whenever it is refreshed.
SCHEME = """
from crosswire.addon.provider.auth import bearer

async def refresh(self):
    self.key += "+"
    return True

bearer.Scheme.refresh = refresh
"""
QUESTION = {"model": f"{MESSAGES}/m", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello"}]}

each_path = pytest.mark.parametrize("path", [PATHS[MESSAGES], "/v1/messages/count_tokens"])


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "refreshing_scheme.py"
    script.write_text(SCHEME)
    return start_proxy(routes_to(provider, {"auth": "bearer"}), args=["-s", str(script)])


@each_path
def test_a_401_is_retried_with_the_refreshed_credentials(proxy, provider, path):
    def script(request):
        if len(provider.requests) == 1:
            return request.error(401, "Expired.")
        if request.protocol:
            return Answer("It is 7707.")
        return Raw.json({"input_tokens": 7707})

    provider.script = script
    with plain_client() as client:
        assert "7707" in client.post(proxy.url + path, json=QUESTION).text
    first, second = (request.headers["authorization"] for request in provider.requests)
    assert second == f"{first}+"


@each_path
def test_a_second_401_is_not_retried(proxy, provider, path):
    provider.script = lambda request: request.error(401, "Expired.")
    with plain_client() as client:
        client.post(proxy.url + path, json=QUESTION)
    assert len(provider.requests) == 2


@pytest.mark.parametrize(("rejections", "status"), [(1, 200), (2, 401)])
def test_embeddings_are_retried_once_with_the_refreshed_credentials(proxy, provider, rejections, status):
    def script(request):
        if len(provider.requests) <= rejections:
            return request.error(401, "Expired.")
        return Raw.json({"object": "list", "data": []})

    provider.script = script
    with plain_client() as client:
        reply = client.post(f"{proxy.url}/v1/embeddings", json={"model": f"{CHAT}/e", "input": "Hello"})
    assert reply.status_code == status
    first, second = (request.headers["authorization"] for request in provider.requests)
    assert second == f"{first}+"
