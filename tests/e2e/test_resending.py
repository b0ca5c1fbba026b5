"""A request that the provider never saw is sent again. One that it may have read is not."""

import json
import random
import select
import signal
import socket
import struct
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.nginx import Nginx, needs_nginx
from tests.e2e.scenes import HTTP_REPLY
from tests.support.protocols import CHAT, MESSAGES, question
from tests.support.provider import Provider
from tests.support.proxy import routes_to
from tests.support.sockets import Http1Client, read_request


@pytest.fixture(scope="module")
def proxy(start_proxy, bare):
    return start_proxy(routes_to(bare))


def ask_in_turn(proxy, models, pause):
    """The errors that the requests ended in."""
    errors = []
    with Http1Client(proxy) as client:
        for model in models:
            stream = client.post(MESSAGES, question(MESSAGES, f"{CHAT}/{model}"))
            errors.append(client.outcome(MESSAGES, stream).error)
            time.sleep(pause())
    return list(filter(None, errors))


def ask_side_by_side(proxy, clients, turns, pause):
    """The errors, and the models that were asked for: each request has one of its own."""
    models = [[f"m-{client}-{turn}" for turn in range(turns)] for client in range(clients)]
    with ThreadPoolExecutor(clients) as threads:
        errors = threads.map(lambda own: ask_in_turn(proxy, own, pause), models)
        return [error for own in errors for error in own], Counter(model for own in models for model in own)


def test_a_provider_that_closes_idle_connections_at_once_gets_each_request_once(proxy, bare):
    chance = random.Random(1)
    seen = []

    def serve(peer):
        while select.select([peer], [], [], chance.uniform(0.001, 0.01))[0]:
            seen.append(json.loads(read_request(peer)[1])["model"])
            peer.sendall(HTTP_REPLY)

    bare.script = serve
    errors, asked = ask_side_by_side(proxy, 2, 200, lambda: chance.uniform(0, 0.01))
    assert errors == []
    assert Counter(seen) == asked
    time.sleep(0.05)  # For the last connection to close.


@pytest.mark.parametrize(
    ("ending", "seconds"), [("close", 0), ("close", 0.3), ("reset", 0), ("reset", 0.3), ("both", 0.3)]
)
def test_a_request_that_was_read_and_dropped_is_not_sent_again(proxy, bare, ending, seconds):
    seen = []

    def serve(peer):
        while True:
            seen.append(json.loads(read_request(peer)[1])["model"])
            if seen[-1] == "dropped":
                break
            peer.sendall(HTTP_REPLY)
        time.sleep(seconds)
        if ending == "both":
            peer.shutdown(socket.SHUT_WR)
        if ending != "close":
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    bare.script = serve
    [error] = ask_in_turn(proxy, ["first", "dropped"], lambda: 0.05)
    assert "Connection lost" in error
    assert seen == ["first", "dropped"]


@needs_nginx
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_reloading_nginx_neither_loses_nor_repeats_a_request(start_proxy, authority, tmp_path, scheme):
    reloads = 0
    certificate = {"http": None, "https": authority.ca.with_name("server.pem")}[scheme]
    directives = "proxy_http_version 1.1; proxy_next_upstream off;"
    with Provider() as provider, Nginx(tmp_path, [provider.port], directives, certificate) as nginx:
        proxy = start_proxy(routes_to(nginx))
        with ThreadPoolExecutor(1) as thread:
            asking = thread.submit(ask_side_by_side, proxy, 8, 120, lambda: 0.01)
            while not asking.done():
                nginx.process.send_signal(signal.SIGHUP)
                reloads += 1
                time.sleep(0.15)
    errors, asked = asking.result()
    assert reloads > 3
    # Without TLS, nginx answers a request of the last microseconds with a bare reset, which proves nothing.
    assert len(errors) <= {"http": 4, "https": 0}[scheme]
    assert all("reset by peer" in error for error in errors)
    seen = Counter(request.body["model"] for request in provider.requests)
    assert seen <= asked
    assert seen.total() == asked.total() - len(errors)
