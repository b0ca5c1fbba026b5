# ruff: noqa: F401 (imported fixtures)
"""Daily budgets, through real proxies. Each of the provider's replies costs $1."""

import httpx2
import pytest

from tests.redis_server import redis_url
from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer
from tests.support.server import CUT, STALL, Raw

PRICE = {"price": {"input": 8000, "output": 10_000}}
KEYS = {name: f"access-key-of-{name}" for name in ("ann", "bob", "cut", "left")}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider, PRICE)
    routes["access_keys"] = [{"name": name, "key": key, "daily_budget": 1.5} for name, key in KEYS.items()]
    routes["providers"]["capped"] = routes["providers"][CHAT] | {"daily_budget": 0.5}
    routes["providers"]["unpriced"] = {"protocol": CHAT, "base_url": f"{provider.url}/v1"}
    fallback = {"provider": CHAT, "upstream_model": "second"}
    routes["routes"] += [
        {"model": "first", "provider": "capped", "fallback": [fallback]},
        {"model": "alone", "provider": "capped"},
        {"model": "mystery", "provider": "unpriced"},
        {"model": "dear", "provider": CHAT, "price": {"input": 0, "output": 1_000_000}},
    ]
    return start_proxy(routes)


def ask(proxy, model=f"{CHAT}/m", key="none", protocol=CHAT, **options):
    headers = {"authorization": f"Bearer {KEYS.get(key, key)}"}
    return httpx2.post(proxy.url + PATHS[protocol], json=question(protocol, model, **options), headers=headers)


def test_a_spent_key_gets_an_error_that_no_client_retries_and_others_go_on(proxy, provider):
    assert [ask(proxy, key="ann").status_code for _ in range(2)] == [200, 200]
    for protocol in (CHAT, MESSAGES, RESPONSES):
        reply = ask(proxy, key="ann", protocol=protocol, stream=True)
        assert reply.status_code == 400 and "retry-after" not in reply.headers
        assert "the access key `ann` is spent. It resets at midnight" in reply.json()["error"]["message"]
    assert len(provider.requests) == 2
    assert ask(proxy, key="bob").status_code == 200


def test_a_spent_provider_is_passed_over_for_its_fallback(proxy, provider):
    assert [ask(proxy, "first").status_code for _ in range(2)] == [200, 200]
    assert [request.body["model"] for request in provider.requests] == ["first", "second"]
    assert "the provider `capped` is spent" in ask(proxy, "alone").text
    provider.script = lambda request: Raw([b"{}"], status=503)
    reply = ask(proxy, "first")
    assert reply.status_code == 503 and "`capped` is spent" in reply.text


def test_a_stream_that_the_provider_cuts_counts(proxy, provider):
    provider.script = lambda request: Raw([*request.frames(Answer("One two three four five six"))[:5], CUT])
    assert '"error"' in ask(proxy, "dear", key="cut", stream=True).text
    assert "is spent" in ask(proxy, key="cut").text


def test_a_stream_that_the_client_leaves_counts(proxy, provider):
    provider.script = lambda request: Raw([*request.frames(Answer("One two three four five six"))[:5], STALL])
    headers = {"authorization": f"Bearer {KEYS['left']}"}
    body = question(CHAT, "dear", stream=True)
    with httpx2.stream("POST", proxy.url + PATHS[CHAT], json=body, headers=headers) as reply:
        next(line for line in reply.iter_lines() if "three" in line)
    proxy.wait_for_log("status=499")
    assert "is spent" in ask(proxy, key="left").text


def test_a_model_with_no_price_is_reported_at_the_start(proxy):
    proxy.wait_for_log("No price is known for `mystery` at `unpriced`")
    assert proxy.log.count("No price is known") == 1


@pytest.mark.parametrize("backend", ["sqlite", "redis"])
def test_two_proxies_keep_one_budget_and_a_restart_keeps_it_too(start_proxy, provider, backend, request, tmp_path):
    store = request.getfixturevalue("redis_url") if backend == "redis" else str(tmp_path / "store")
    routes = routes_to(provider, PRICE) | {"store": store, "daily_budget": 4.5}
    proxies = [start_proxy(routes), start_proxy(routes)]
    assert [ask(proxies[turn % 2]).status_code for turn in range(7)] == [200] * 5 + [400] * 2
    proxies[0].restart()
    assert "daily_budget for all requests is spent" in ask(proxies[0]).text
    proxies[0].write_routes(routes | {"daily_budget": 5.5})
    assert [ask(proxies[0]).status_code for _ in range(2)] == [200, 400]
    for proxy in proxies:
        proxy.stop()
