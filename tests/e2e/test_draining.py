"""SIGTERM lets requests finish, so that replicas can be restarted in turn."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2

from tests.e2e.nginx import Nginx, needs_nginx
from tests.redis_server import running_redis
from tests.support.faults import with_constants
from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer
from tests.support.server import STALL, Raw
from tests.support.surroundings import events, said


def pausing(pause):
    def script(request):
        frames = request.frames(Answer("First and last."))
        return Raw([*frames[:2], pause, *frames[2:]])

    return script


def ask(url, protocol=MESSAGES):
    return httpx2.post(url + PATHS[protocol], json=question(protocol, f"{CHAT}/m", stream=True), timeout=30)


def test_a_stream_ends_whole_while_healthz_fails(start_proxy, provider):
    proxy = start_proxy(routes_to(provider))
    provider.script = pausing(1.5)
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(ask, proxy.url)
        wait_until(lambda: provider.requests, "the request")
        proxy.process.terminate()
        wait_until(lambda: httpx2.get(f"{proxy.url}/healthz").status_code == 503, "/healthz to fail")
        late = ask(proxy.url)
    assert (said(reply.result()), said(late), late.headers["connection"]) == ("First and last.",) * 2 + ("close",)
    assert proxy.process.wait(5) == 0


def test_streams_that_outlast_the_wait_get_their_protocols_error(start_proxy, provider):
    proxy = start_proxy(routes_to(provider), args=["--set", "drain_seconds=1"])
    provider.script = pausing(STALL)
    with ThreadPoolExecutor() as threads:
        replies = [threads.submit(ask, proxy.url, protocol) for protocol in (MESSAGES, CHAT, RESPONSES)]
        wait_until(lambda: len(provider.requests) == 3, "the requests")
        proxy.process.terminate()
    messages, chat, responses = (events(reply.result())[-1] for reply in replies)
    errors = messages["error"], chat["error"], responses["response"]["error"]
    assert all("restarting" in error["message"] for error in errors)
    assert proxy.process.wait(5) == 0
    assert proxy.log.count("failed=503") == 3


def test_a_second_signal_stops_at_once(start_proxy, provider):
    proxy = start_proxy(routes_to(provider))
    provider.script = pausing(STALL)
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(ask, proxy.url)
        wait_until(lambda: provider.requests, "the request")
        proxy.process.terminate()
        proxy.wait_for_log("Crosswire is stopping")
        proxy.process.terminate()
        assert proxy.process.wait(5) == 0
    assert isinstance(reply.exception(), httpx2.TransportError)


def is_busy(proxy):
    metrics = httpx2.get(f"{proxy.url}/metrics").text
    return float(metrics.partition("\ncrosswire_requests_in_flight ")[2].split()[0]) >= 2


@needs_nginx
def test_two_replicas_behind_nginx_restart_in_turn_losing_no_request_or_charge(start_proxy, provider, tmp_path):
    provider.script = pausing(0.5)
    is_over = threading.Event()

    def keep_asking(url):
        answers = []
        while not is_over.is_set() and len(answers) < 200:
            answers.append(said(ask(url)))
        return answers

    with running_redis(tmp_path) as redis_port:
        routes = routes_to(provider, {"price": {"input": 10_000, "output": 0}})  # $1 for each reply.
        routes |= {"store": f"redis://127.0.0.1:{redis_port}/0", "daily_budget": 10_000}
        short_notice = with_constants(tmp_path, "mitm.draining", {"NOTICE_SECONDS": 0.5})
        replicas = [start_proxy(routes, args=short_notice) for _ in range(2)]
        ports = [replica.port for replica in replicas]
        directives = "proxy_set_header Host $http_host; proxy_buffering off;"
        with Nginx(tmp_path, ports, directives) as nginx, ThreadPoolExecutor(8) as threads:
            clients = [threads.submit(keep_asking, nginx.url) for _ in range(8)]
            try:
                for replica in replicas:
                    wait_until(partial(is_busy, replica), "requests to reach the replica")
                    replica.restart()
                time.sleep(0.5)
            finally:
                is_over.set()
        answers = [answer for client in clients for answer in client.result()]
        # With $1.50 left, two more requests get through: no restart has lost a charge, or counted one twice.
        for replica in replicas:
            replica.write_routes(routes | {"daily_budget": len(answers) + 1.5})
        statuses = [ask(replica.url).status_code for replica in replicas * 2]
        for replica in replicas:
            replica.stop()
    assert statuses == [200, 200, 400, 400]
    assert answers == ["First and last."] * (len(provider.requests) - 2)
    assert all("Crosswire is stopping" in replica.log for replica in replicas)
