"""Other addons and mitmproxy's options act on Crosswire's flows, and on unrelated ones, as they do without it."""

import os
import shutil
import threading
import time
from pathlib import Path

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, question
from tests.support.provider import Provider
from tests.support.proxy import ADDON, routes_to, wait_until
from tests.support.replies import Answer
from tests.support.server import STALL, Raw, Server
from tests.support.surroundings import connect, direct, exchange, said, through

HELLO = "Hello from the provider."
MIB = 1 << 20

# Does what the request's `x-do` header says, and logs the hooks that it hears.
NEIGHBOUR = """
import logging

class Neighbour:
    def request(self, flow):
        if flow.request.headers.get("x-do") == "attach":
            self.response = self.hear_late

    def responseheaders(self, flow):
        match flow.request.headers.get("x-do"):
            case "kill":
                flow.kill()
            case "filter":
                flow.response.stream = lambda data: [data.replace(b"Hello", b"Howdy")]
            case "mark the end":
                flow.response.stream = lambda data: data or b": the end"
            case "hold":
                flow.response.stream = False

    def hear_late(self, flow):
        logging.warning("heard late")

    def error(self, flow):
        logging.warning("error for %s", flow.request.headers.get("x-name"))

class Editor:
    def response(self, flow):
        if flow.request.headers.get("x-do") in ("hold", "edit"):
            flow.response.content = flow.response.content.replace(b"Hello", b"Howdy")

addons = [Neighbour(), Editor()]
"""

each_mode = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, tmp_path_factory):
    script = tmp_path_factory.mktemp("neighbour") / "neighbour.py"
    script.write_text(NEIGHBOUR)
    return start_proxy(routes_to(provider) | {"offline": False}, args=["-s", script])


@pytest.fixture(scope="module")
def strict(start_proxy, provider):
    options = ["--set", "body_size_limit=20k", "--set", "stream_large_bodies=5k"]
    options += ["--modify-body", "/~s & !~hq x-spare/Hello/Howdy"]
    return start_proxy(routes_to(provider) | {"offline": False}, args=options)


@pytest.fixture(scope="module")
def site():
    """A plain HTTP server that is none of the providers."""
    with Provider(rules=None) as running:
        yield running


def ask(proxy, headers=(), *, stream):
    with direct(proxy, headers) as client:
        return client.post(PATHS[MESSAGES], json=question(MESSAGES, f"{CHAT}/m", stream=stream))


@each_mode
def test_a_flow_killed_at_its_response_headers_delivers_nothing(proxy, stream):
    with pytest.raises(httpx2.RemoteProtocolError, match="without sending a response"):
        ask(proxy, {"x-do": "kill", "x-name": f"killed-{stream}"}, stream=stream)
    proxy.wait_for_log(f"error for killed-{stream}")


def test_killing_a_stream_cancels_the_providers_request(proxy, provider):
    provider.script = lambda request: Raw([*request.frames(Answer("one two three"))[:3], STALL])
    with pytest.raises(httpx2.RemoteProtocolError):
        ask(proxy, {"x-do": "kill"}, stream=True)
    assert provider.requests[0].abandoned.wait(10)


@each_mode
@pytest.mark.parametrize("action", ["filter", "hold"])
def test_an_addon_changes_a_reply_as_it_streams_or_by_holding_it(proxy, action, stream):
    assert said(ask(proxy, {"x-do": action}, stream=stream)) == "Howdy from the provider."


def test_a_stream_callback_hears_of_the_end_once(proxy):
    text = ask(proxy, {"x-do": "mark the end"}, stream=True).text
    assert text.endswith(": the end") and text.count(": the end") == 1


def test_a_hook_that_is_attached_later_is_called(proxy):
    ask(proxy, stream=False)
    ask(proxy, {"x-do": "attach"}, stream=False)
    proxy.wait_for_log("heard late")


def test_an_addon_gets_the_body_of_unrelated_traffic(proxy, site):
    site.script = lambda request: Raw([b"Hello"], headers={"content-type": "text/plain"})
    with through(proxy, {"x-do": "edit"}) as client:
        assert client.get(site.url).text == "Howdy"


@pytest.mark.parametrize(("kind", "size"), [("text/event-stream", 1), ("application/zip", 9 * MIB)])
def test_an_unrelated_live_or_large_reply_is_not_held_to_its_end(proxy, site, kind, size):
    has_begun = threading.Event()
    site.script = lambda request: Raw([b"a" * size, has_begun, b"z"], headers={"content-type": kind})
    with through(proxy) as client, client.stream("GET", site.url) as reply:
        has_begun.set()
        assert reply.read() == b"a" * size + b"z"


def test_a_large_unrelated_upload_arrives_whole_with_its_credentials(proxy, site):
    site.reset(lambda request: Raw.json({}))
    content = b'"%b"' % (b"a" * (9 * MIB))
    with through(proxy, {"x-api-key": "the-sites-key"}) as client:
        assert client.post(site.url, content=content).status_code == 200
    assert site.requests[0].content == content and site.requests[0].headers["x-api-key"] == "the-sites-key"


@each_mode
def test_modify_body_changes_a_reply(strict, stream):
    assert said(ask(strict, stream=stream)) == "Howdy from the provider."


def test_modify_body_does_not_hold_a_stream_that_it_does_not_match(strict, provider):
    has_begun = threading.Event()

    def script(request):
        frames = request.frames(Answer(HELLO))
        return Raw([*frames[:3], has_begun, *frames[3:]])

    provider.script = script
    body = question(CHAT, f"{CHAT}/m", stream=True)
    with direct(strict, {"x-spare": "1"}) as client, client.stream("POST", PATHS[CHAT], json=body) as reply:
        has_begun.set()
        assert b"Hello" in reply.read()


def test_modify_body_changes_unrelated_traffic(strict, site):
    site.script = lambda request: Raw([b"Hello"])
    with through(strict) as client:
        assert client.get(site.url).text == "Howdy"


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("size", "status"), [(10_000, 200), (30_000, 413)])
def test_body_size_limit_applies_to_a_request(strict, provider, size, status, chunked):
    content = b'{"model": "%b/m", "messages": [{"role": "user", "content": "%b"}]}' % (CHAT.encode(), b"a" * size)
    with direct(strict) as client:
        reply = client.post(PATHS[CHAT], content=iter([content]) if chunked else content)
    assert (reply.status_code, len(provider.requests)) == (status, int(status == 200))


@each_mode
def test_body_size_limit_applies_to_a_reply_that_is_held(strict, provider, stream):
    provider.script = lambda request: Answer("a" * 30_000)
    reply = ask(strict, stream=stream)
    assert reply.status_code == 502 and "body_size_limit" in reply.text


def test_an_open_connection_follows_the_addon_through_a_reload(start_proxy, provider, tmp_path, monkeypatch):
    script = Path(shutil.copy(ADDON, tmp_path))
    monkeypatch.setattr("tests.support.proxy.ADDON", script)
    reloaded = start_proxy(routes_to(provider))
    with connect(reloaded) as connection:
        assert exchange(connection, f"POST {PATHS[CHAT]}", body=question(CHAT, f"{CHAT}/before")).status == 200
        os.utime(script, (time.time() + 5,) * 2)
        wait_until(lambda: reloaded.log.count("Crosswire routes by") == 2, "the script to be loaded again")
        assert exchange(connection, f"POST {PATHS[CHAT]}", body=question(CHAT, f"{CHAT}/after")).status == 200
    with direct(reloaded) as client:
        assert '"after"' in client.get("/metrics").text


def test_a_saved_flow_has_no_gateways_key_though_the_site_got_it(start_proxy, provider, site):
    recorder = start_proxy(routes_to(provider) | {"offline": False}, args=["-w", "flows"])
    site.reset(lambda request: Raw.json({}))
    keys = {name: f"private-{name}" for name in ("ocp-apim-subscription-key", "helicone-auth", "x-litellm-key")}
    with through(recorder, keys) as client:
        client.get(f"{site.url}/?subscription-key=private-query")
    recorder.stop()
    saved = (recorder.home / "flows").read_bytes()
    assert b"helicone-auth" in saved and b"private-" not in saved
    assert site.requests[0].headers.items() >= keys.items() and site.requests[0].path.endswith("=private-query")


@pytest.mark.parametrize("encoding", ["json", "data"])
def test_a_saved_flow_has_no_token_of_a_login_that_was_passed_on(encoding, start_proxy, provider):
    recorder = start_proxy(routes_to(provider) | {"offline": False}, args=["-w", "flows"])

    def refresh(request):
        return Raw.json({"access_token": "private-access", "was_valid": b"private-refresh" in request.content})

    login = {"grant_type": "refresh_token", "refresh_token": "private-refresh", "client_secret": "private-secret"}
    with Server(refresh) as site, through(recorder, {}) as client:
        answer = client.post(f"{site.url}/oauth/token", **{encoding: login})
    recorder.stop()
    saved = (recorder.home / "flows").read_bytes()
    assert b"grant_type" in saved and b"private-" not in saved
    assert answer.json() == {"access_token": "private-access", "was_valid": True}
