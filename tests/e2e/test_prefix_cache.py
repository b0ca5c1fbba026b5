"""Through a real mitmdump, the prefix cache serves each way in which a history comes, and changes no byte."""

import json

import httpx2
import pytest
from websockets.sync.client import connect

from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES
from tests.support.proxy import routes_to

TURNS = 7
KEYS = ["ann-access-key", "bob-access-key"]


@pytest.fixture(scope="module")
def cached(start_proxy, provider):
    return start_proxy(routes_to(provider) | {"access_keys": KEYS})


@pytest.fixture(scope="module")
def plain(start_proxy, provider):
    return start_proxy(routes_to(provider) | {"prefix_cache_megabytes": 0})


def reused_items(proxy):
    metrics = httpx2.get(f"http://127.0.0.1:{proxy.port}/metrics").text
    return float(metrics.partition("\ncrosswire_reused_items_total ")[2].split()[0])


def post(proxy, path, body, key=KEYS[0]):
    url = f"http://127.0.0.1:{proxy.port}{path}"
    return httpx2.post(url, json=body, headers={"x-api-key": key}).raise_for_status().json()


def asked(name, turn):
    return {"role": "user", "content": f"{name} {turn}: {'é' * 5000}"}


def requests_of(name):
    """As Claude Code's: the billing line changes, and the cache marker moves."""
    history = []
    for turn in range(TURNS):
        marked = {"type": "text", "text": asked(name, turn)["content"], "cache_control": {"type": "ephemeral"}}
        messages = [*history, {"role": "user", "content": [marked]}]
        system = f"x-anthropic-billing-header: cch={turn}\nBe brief."
        yield {"model": f"{CHAT}/m", "messages": messages, "system": system, "max_tokens": 100}
        history += [asked(name, turn), {"role": "assistant", "content": "Noted."}]


def by_resending(proxy):
    return [post(proxy, PATHS[MESSAGES], body)["content"] for body in requests_of("resent")]


def by_counting(proxy):
    return [post(proxy, f"{PATHS[MESSAGES]}/count_tokens", body) for body in requests_of("counted")]


def by_stored_chain(proxy):
    body = {"model": f"{MESSAGES}/m"}
    for turn in range(TURNS):
        body["input"] = [asked("chained", turn)]
        body["previous_response_id"] = post(proxy, PATHS[RESPONSES], body)["id"]


def by_websocket(proxy):
    body = {"type": "response.create", "model": f"{CHAT}/m", "store": False}
    with connect(f"ws://127.0.0.1:{proxy.port}{PATHS[RESPONSES]}", proxy=None) as socket:
        for turn in range(TURNS):
            socket.send(json.dumps(body | {"input": [asked("socket", turn)]}))
            event = json.loads(socket.recv(10))
            while event["type"] != "response.completed":
                event = json.loads(socket.recv(10))
            body["previous_response_id"] = event["response"]["id"]


@pytest.mark.parametrize("converse", [by_counting, by_resending, by_stored_chain, by_websocket])
def test_a_growing_history_is_reused_and_the_provider_gets_the_same_bytes(cached, plain, provider, converse):
    before = reused_items(cached)
    answers = converse(cached)
    sent = [request.content for request in provider.requests]
    provider.reset()
    assert converse(plain) == answers
    assert [request.content for request in provider.requests] == sent
    assert reused_items(cached) > before
    assert reused_items(plain) == 0


def test_a_history_is_not_reused_for_another_access_key(cached, provider):
    *earlier, last = requests_of("private")
    for body in earlier:
        post(cached, PATHS[MESSAGES], body)
    before = reused_items(cached)
    post(cached, PATHS[MESSAGES], last, key=KEYS[1])
    assert reused_items(cached) == before
    post(cached, PATHS[MESSAGES], last)
    assert reused_items(cached) > before
