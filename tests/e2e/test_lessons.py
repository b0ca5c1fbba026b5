"""What one request's rejection does to the next request, through a real proxy."""

import pytest

from tests.e2e.scenes import rejecting
from tests.support.faults import joined
from tests.support.outcomes import ask
from tests.support.protocols import CHAT, RESPONSES
from tests.support.provider import Provider
from tests.support.proxy import routes_to, wait_until

PDF = "data:application/pdf;base64,JVBERi0xLjQK"
IMAGE = {"type": "image_url", "image_url": {"url": "https://a.example/a.png"}}


@pytest.fixture(scope="module")
def provider():
    with Provider(rules=None) as running:  # Its scripts do the rejecting.
        yield running


def all_routes(provider):
    return joined(routes_to(provider), routes_to(provider, {"images": True}, name="explicit-"))


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    return start_proxy(all_routes(provider))


def send_image(proxy, provider, model):
    """Gives the status, and for each request that reached the provider, whether it had the image."""
    provider.requests.clear()
    outcome = ask(proxy, CHAT, model, fields={"messages": [{"role": "user", "content": [IMAGE]}]})
    return outcome.status, [b"a.png" in request.content for request in provider.requests]


def test_a_file_in_the_wrong_shape_does_not_cost_other_clients_their_pdfs(proxy, provider):
    provider.script = rejecting('"type":"file"', "Invalid value: 'file'. Supported values are: 'input_file'.")
    wrong = {"type": "file", "file": {"file_data": PDF}}
    right = {"type": "input_file", "file_data": PDF, "filename": "a.pdf"}
    statuses = [
        ask(proxy, RESPONSES, f"{RESPONSES}/m", fields={"input": [{"role": "user", "content": [part]}]}).status
        for part in (wrong, right)
    ]
    assert PDF.encode() in provider.requests[-1].content
    assert statuses == [400, 200]


def test_a_retry_that_fails_teaches_nothing(proxy, provider):
    provider.script = rejecting("", "image input is not supported")
    for _ in range(2):
        assert send_image(proxy, provider, f"{CHAT}/failing") == (400, [True, False])


def test_an_explicit_setting_is_obeyed(proxy, provider):
    provider.script = rejecting("a.png", "image input is not supported")
    assert send_image(proxy, provider, f"explicit-{CHAT}/m") == (400, [True])


def test_a_lesson_lasts_until_a_reload(proxy, provider):
    provider.script = rejecting("a.png", "image input is not supported")
    assert send_image(proxy, provider, f"{CHAT}/blind") == (200, [True, False])
    assert send_image(proxy, provider, f"{CHAT}/blind") == (200, [False])
    proxy.write_routes(all_routes(provider) | {"intercept": ["llm.example"]})
    wait_until(lambda: send_image(proxy, provider, f"{CHAT}/blind") == (200, [True, False]), "the image to be sent")
