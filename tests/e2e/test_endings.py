"""Clients that leave or lag, a proxy that is stopped, and the life of connections on both sides."""

import threading
import time

import pytest

from tests.e2e.scenes import HTTP_REPLY
from tests.support.faults import FIRST_TOKEN, SENTENCE, Port, at_once, joined, split_stream, with_constants
from tests.support.outcomes import ask, plain_client
from tests.support.protocols import CHAT, MESSAGES, RESPONSES, question
from tests.support.provider import Provider
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer
from tests.support.server import STALL, Raw
from tests.support.sockets import Http1Client, Http2Client, SocketServer, read_request

each_client = pytest.mark.parametrize("connect", [Http1Client, Http2Client])
each_transport = pytest.mark.parametrize("name", ["", "tls-"], ids=["plain", "tls"])


@pytest.fixture(scope="module")
def providers(provider, authority):
    with Provider(tls=authority) as secure:
        yield {"": provider, "tls-": secure}


@pytest.fixture(scope="module")
def mute():
    with Port(listening=True, scheme="https") as port:
        yield port


@pytest.fixture(scope="module")
def bare():
    with SocketServer() as plain, SocketServer() as secure:
        secure.url = secure.url.replace("http", "https")
        yield {"bare-": plain, "bare-tls-": secure}


@pytest.fixture(scope="module")
def proxy(start_proxy, providers, mute, bare):
    routes = [routes_to(server, name=name) for name, server in (providers | bare).items()]
    routes.append(routes_to(mute, {"timeouts": {"connect": 60}}, name="mute-"))
    return start_proxy(joined(*routes))


class Flood:
    """A script whose reply is far more than the buffers on its way hold."""

    WORD, COUNT = "x" * 16_000 + " ", 1500

    def __init__(self):
        self.sent = 0

    def __call__(self, request):
        return Raw(self._steps(*split_stream(request)))

    def _steps(self, opening, token, rest):
        yield opening
        for _ in range(self.COUNT):
            self.sent += 1
            yield token.replace(FIRST_TOKEN.encode(), self.WORD.encode())
        yield from rest

    def wait_until_held_up(self):
        before = 0
        while not before or self.sent != before:
            before = wait_until(lambda: self.sent, "the flood to begin")
            time.sleep(0.3)
        assert self.sent < self.COUNT


@each_client
@each_transport
@pytest.mark.parametrize("moment", ["before any byte", "after a token", "in a whole reply"])
def test_a_client_that_leaves_cancels_the_request(proxy, providers, connect, name, moment):
    provider, has_token = providers[name], moment == "after a token"
    provider.reset(lambda request: Raw([*(split_stream(request)[:2] if has_token else ()), STALL]))
    with connect(proxy) as client:
        stream = client.post(MESSAGES, question(MESSAGES, f"{name}{CHAT}/m", stream=moment != "in a whole reply"))
        [request] = wait_until(lambda: provider.requests, "the request")
        client.read_until(lambda: not has_token or FIRST_TOKEN.encode() in client.content[stream])
        client.leave(stream)
        assert request.abandoned.wait(5)


@each_client
def test_a_client_that_leaves_cancels_a_connection_under_way(proxy, mute, connect):
    with connect(proxy) as client:
        stream = client.post(CHAT, question(CHAT, f"mute-{CHAT}/m", stream=True))
        with mute.socket.accept()[0] as peer, peer.makefile("rb") as received:
            peer.settimeout(5)
            assert received.read(1) == b"\x16"  # The start of a TLS handshake.
            client.leave(stream)
            received.read()  # Raises unless the proxy closes the connection.


def test_a_request_that_is_reset_in_the_same_packet_never_reaches_the_provider(proxy, provider):
    with Http2Client(proxy) as client:
        client.leave(client.post(CHAT, question(CHAT, f"{MESSAGES}/left", stream=True), flush=False))
        for _ in range(2):
            assert client.outcome(CHAT, client.post(CHAT, question(CHAT, f"{MESSAGES}/kept", stream=True))).text
    assert [request.body["model"] for request in provider.requests] == ["kept", "kept"]


def test_resetting_one_http2_stream_spares_the_others(proxy, provider):
    gate = threading.Event()
    provider.script = lambda request: Raw([gate, *request.frames(Answer(SENTENCE))])
    with Http2Client(proxy) as client:
        left, kept = (client.post(CHAT, question(CHAT, f"{MESSAGES}/{name}", stream=True)) for name in "ab")
        wait_until(lambda: len(provider.requests) == 2, "both requests")
        client.leave(left)
        assert next(each for each in provider.requests if each.body["model"] == "a").abandoned.wait(5)
        gate.set()
        assert client.outcome(CHAT, kept).text == SENTENCE


def test_fifty_requests_on_one_http2_connection_run_at_once(proxy, provider):
    gate = threading.Event()
    provider.script = lambda request: Raw([gate, *request.frames(Answer(f"For {request.body['model']}"))])
    with Http2Client(proxy) as client:
        streams = [client.post(RESPONSES, question(RESPONSES, f"{CHAT}/{n}", stream=True)) for n in range(50)]
        wait_until(lambda: len(provider.requests) == 50, "all fifty to be under way")
        gate.set()
        texts = [client.outcome(RESPONSES, stream).text for stream in streams]
    assert texts == [f"For {number}" for number in range(50)]


@pytest.mark.parametrize(("connect", "name"), [(Http1Client, ""), (Http2Client, ""), (Http1Client, "tls-")])
def test_a_slow_client_slows_the_provider_and_misses_nothing(proxy, providers, connect, name):
    providers[name].reset(flood := Flood())
    with connect(proxy) as client:
        stream = client.post(MESSAGES, question(MESSAGES, f"{name}{CHAT}/m", stream=True))
        flood.wait_until_held_up()
        outcome = client.outcome(MESSAGES, stream)
    assert (outcome.error, outcome.text.count(Flood.WORD)) == (None, Flood.COUNT)


@each_client
def test_a_slow_client_that_leaves_cancels_the_request(proxy, provider, connect):
    provider.script = flood = Flood()
    with connect(proxy) as client:
        stream = client.post(MESSAGES, question(MESSAGES, f"{CHAT}/m", stream=True))
        flood.wait_until_held_up()
        client.leave(stream)
        assert provider.requests[0].abandoned.wait(5)


def test_a_client_that_stops_for_good_is_given_up_and_the_provider_is_not_blamed(start_proxy, provider, tmp_path):
    routes = routes_to(provider, {"timeouts": {"idle": 0.5}})
    routes["routes"] = [{"model": "m", "provider": CHAT, "fallback": [{"provider": MESSAGES}]}]
    proxy = start_proxy(routes, args=with_constants(tmp_path, "gateway.clocks", {"STOPPED_CLIENT_SECONDS": 1}))
    provider.script = Flood()
    with Http1Client(proxy) as client:
        client.post(MESSAGES, question(MESSAGES, "m", stream=True))
        assert wait_until(lambda: provider.requests, "the request")[0].abandoned.wait(20)
        assert client.outcome(MESSAGES, 0).error == "The client stopped reading."
    provider.reset()
    ask(proxy, MESSAGES, "m")
    assert provider.requests[0].protocol == CHAT


def test_sigterm_with_a_stream_under_way_loses_nothing_that_was_stored(start_proxy, provider):
    proxy = start_proxy(routes_to(provider), args=["--set", "drain_seconds=1"])
    provider.script = lambda _: Raw([STALL])
    with Http1Client(proxy) as client:
        client.post(RESPONSES, question(RESPONSES, f"{CHAT}/m", stream=True))
        [unfinished] = wait_until(lambda: provider.requests, "the request")
        provider.script = lambda request: Answer(f"For {request.body['model']}")
        stored = at_once(lambda n: ask(proxy, RESPONSES, f"{CHAT}/{n}", stream=n % 2 == 0), [(n,) for n in range(20)])
        proxy.stop()
    assert proxy.process.returncode == 0
    assert unfinished.abandoned.wait(5)
    proxy.start()
    with plain_client() as http:
        for (number,), outcome in stored.items():
            kept = http.get(f"{proxy.url}/v1/responses/{outcome.id}").json()
            assert kept["output"][0]["content"][0]["text"] == f"For {number}"


@each_transport
def test_clients_share_a_connection_to_the_provider_even_after_an_error(proxy, providers, name):
    provider = providers[name]
    provider.reset(lambda request: request.error(500, "No.") if request.body["model"] == "bad" else Answer(SENTENCE))
    for model in ["good", "bad", "good"]:
        ask(proxy, MESSAGES, f"{name}{CHAT}/{model}", stream=False)
    assert len({request.connection for request in provider.requests}) == 1


def test_the_client_does_not_wait_for_a_body_to_end_after_its_last_event(proxy, provider):
    provider.script = lambda request: Raw([*request.frames(Answer(SENTENCE)), STALL])
    assert ask(proxy, CHAT, f"{MESSAGES}/m").error is None
    assert provider.requests[0].connection.closed.wait(10)


def test_a_connection_that_the_provider_closed_while_idle_is_not_used(proxy, bare):
    closed = threading.Semaphore(0)

    def answer_once(peer):
        read_request(peer)
        peer.sendall(HTTP_REPLY)
        peer.close()
        closed.release()

    bare["bare-"].script = answer_once
    for _ in range(3):
        assert ask(proxy, MESSAGES, f"bare-{CHAT}/m").text == SENTENCE
        assert closed.acquire(timeout=5)
