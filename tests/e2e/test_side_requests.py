"""What Claude Code and Codex need of the gateway besides translation."""

import json

import pytest
from mitmproxy.net.encoding import encode

from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, VENDORS, question
from tests.support.proxy import routes_to
from tests.support.replies import Answer, error, frame
from tests.support.server import CUT, Raw
from tests.support.surroundings import error_of, events, said, through

OPENAI, ANTHROPIC, CODEX = VENDORS[RESPONSES], VENDORS[MESSAGES], "https://chatgpt.com/backend-api/codex"
PLACEHOLDER = "crosswire-placeholder"

each_client = pytest.mark.parametrize("protocol", PROTOCOLS)
each_provider = pytest.mark.parametrize("theirs", PROTOCOLS)


@pytest.fixture(scope="module")
def routes(provider):
    return routes_to(provider) | {"offline": False}


@pytest.fixture
def client(proxy):
    with through(proxy) as client:
        yield client


def with_vendors(routes):
    added = [{"model": "openai/*", "provider": "openai"}, {"model": "own-*", "provider": "original"}]
    providers = routes["providers"] | {"openai": {"preset": "openai", "api_key": "sk-configured"}}
    return routes | {"providers": providers, "routes": routes["routes"] + added}


@pytest.mark.parametrize("base", [f"{OPENAI}/v1", CODEX, None])
def test_a_websocket_upgrade_is_never_passed_on(client, proxy, vendor, base):
    headers = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    assert error_of(client.get(f"{base or proxy.url}/responses", headers=headers), RESPONSES, 400)  # It has no key.
    assert error_of(client.get(f"{base or proxy.url}/chat/completions", headers=headers), RESPONSES, 426)
    assert not vendor.requests


@each_provider
def test_chatgpt_login_traffic_is_routed_without_its_login(client, provider, vendor, theirs):
    body = encode(json.dumps(question(RESPONSES, f"{theirs}/m", stream=True)).encode(), "zstd")
    headers = {"content-encoding": "zstd", "authorization": "Bearer login", "chatgpt-account-id": "login"}
    assert said(client.post(f"{CODEX}/responses", content=body, headers=headers)) == "Hello from the provider."
    assert "login" not in str(provider.requests[0].headers) and not vendor.requests


@each_provider
@pytest.mark.parametrize("way", ["trigger", "endpoint"])
def test_compaction_gives_one_item_that_is_expanded_on_replay(client, provider, theirs, way):
    provider.script = lambda request: Answer("The gist.", "Summing up.")
    asked = question(RESPONSES, f"{theirs}/m")
    if way == "trigger":
        body = asked | {"stream": True, "store": False, "input": [*asked["input"], {"type": "compaction_trigger"}]}
        streamed = events(client.post(f"{OPENAI}/v1/responses", json=body))
        [item] = [event["item"] for event in streamed if event["type"] == "response.output_item.done"]
        assert streamed[-1]["response"]["output"] == [item]
    else:
        reply = client.post(f"{OPENAI}/v1/responses/compact", json={"model": asked["model"], "input": asked["input"]})
        assert reply.json()["object"] == "response.compaction"
        [_, item] = reply.json()["output"]
    assert item["type"] == "compaction"
    assert said(client.post(f"{OPENAI}/v1/responses", json=asked | {"input": [item, *asked["input"]]}))
    assert "The gist." in json.dumps(provider.requests[1].body)


@pytest.mark.parametrize("model", ["own-m", "openai/m"])
def test_a_vendor_that_compacts_is_asked_to(client, proxy, routes, vendor, model):
    proxy.write_routes(with_vendors(routes))
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
    resource = {"id": "resp_1", "object": "response.compaction", "created_at": 1, "output": [item]}
    vendor.script = lambda request: Raw.json(resource)
    body = {"model": model, "input": [{"role": "user", "content": "Hello"}]}
    assert client.post(f"{OPENAI}/v1/responses/compact", json=body).json() == resource
    assert (vendor.requests[0].path, vendor.requests[0].body) == ("/v1/responses/compact", body)


@each_client
@each_provider
@pytest.mark.parametrize("in_stream", [False, True])
def test_context_overflow_is_the_400_that_makes_the_client_compact(client, provider, protocol, theirs, in_stream):
    body = error(theirs, "the request exceeds the available context size")
    event = f"data: {json.dumps(body)}\n\n".encode() if theirs == CHAT else frame({"type": "error"} | body)
    provider.script = lambda request: Raw([event]) if in_stream else Raw.json(body, 500)
    reply = client.post(VENDORS[protocol] + PATHS[protocol], json=question(protocol, f"{theirs}/m", stream=True))
    found = error_of(reply, protocol, 400)
    assert "available context size" in found["message"]
    if protocol == MESSAGES:
        assert found["message"].startswith("prompt is too long")
    else:
        assert found["code"] == "context_length_exceeded"


@pytest.mark.parametrize(
    ("headers", "code", "wait"),
    [
        ({}, None, "5"),
        ({"retry-after": "0.2"}, None, "1"),
        ({"retry-after-ms": "1500"}, None, "2"),
        ({}, "insufficient_quota", None),
    ],
)
def test_codex_is_told_when_to_retry_a_429_unless_the_money_is_gone(client, provider, headers, code, wait):
    provider.script = lambda request: request.error(429, "Slow down.", code=code, headers=headers)
    reply = client.post(f"{OPENAI}/v1/responses", json=question(RESPONSES, f"{CHAT}/m", stream=True))
    assert error_of(reply, RESPONSES, 429)["code"] == (code or "rate_limit_exceeded")
    assert reply.headers.get("retry-after") == wait


@each_provider
@pytest.mark.parametrize("fault", ["cut", "overloaded"])
def test_a_stream_that_breaks_ends_with_a_code_that_codex_retries(client, provider, theirs, fault):
    body = error(theirs, "Overloaded", "overloaded_error", "server_is_overloaded")
    event = f"data: {json.dumps(body)}\n\n".encode() if theirs == CHAT else frame({"type": "error"} | body)
    last = CUT if fault == "cut" else event
    provider.script = lambda request: Raw([*request.frames(Answer("One two three four five"))[:5], 0.02, last])
    ending = events(client.post(f"{OPENAI}/v1/responses", json=question(RESPONSES, f"{theirs}/m", stream=True)))[-1]
    assert (ending["type"], ending["response"]["error"]["code"]) == ("response.failed", "server_error")


@each_provider
@pytest.mark.parametrize("path", [PATHS[MESSAGES], "/v1/messages/count_tokens"])
def test_the_billing_line_reaches_no_other_vendor(client, provider, theirs, path):
    system = [{"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=1a2b3;", "Be brief.")]
    assert client.post(ANTHROPIC + path, json=question(MESSAGES, f"{theirs}/billed") | {"system": system}).is_success
    assert provider.requests or (theirs == CHAT and "count" in path)
    for request in provider.requests:
        assert b"Be brief." in request.content and b"cch=" not in request.content


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        (f"{ANTHROPIC}/api/web/domain_info?domain=example.com", {}),
        (f"{ANTHROPIC}/api/hello", {}),
        (f"{ANTHROPIC}/api/claude_code/settings", {"x-api-key": "real"}),
        (f"{ANTHROPIC}/api/oauth/profile", {"x-api-key": PLACEHOLDER, "authorization": "Bearer real"}),
        (f"{OPENAI}/v1/threads/thread_1/messages", {"authorization": "Bearer real"}),
        ("https://generativelanguage.googleapis.com/v1beta/files", {"x-goog-api-key": "real"}),
    ],
)
def test_a_side_request_passes_through_as_it_is(client, vendor, url, headers):
    vendor.script = lambda request: Raw.json({"from": "vendor"})
    assert client.request("POST" if "threads" in url else "GET", url, headers=headers).json() == {"from": "vendor"}
    [sent] = vendor.requests
    assert f"https://{sent.headers['host']}{sent.path}" == url and sent.headers.items() >= headers.items()


@pytest.mark.parametrize("headers", [{"x-api-key": PLACEHOLDER}, {"authorization": f"Bearer {PLACEHOLDER}"}])
def test_a_side_request_with_only_the_placeholder_is_a_404(client, vendor, headers):
    assert client.post(f"{ANTHROPIC}/api/event_logging/v2/batch", headers=headers, json={}).status_code == 404
    assert not vendor.requests


def test_codexs_search_is_a_404_when_no_route_leads_to_its_vendor(client, vendor):
    for body in {"input": "private"}, {"model": f"{CHAT}/m"}, {"model": "unrouted"}:
        assert client.post(f"{OPENAI}/v1/alpha/search", json=body).status_code == 404
    assert not vendor.requests


@pytest.mark.parametrize(
    ("base", "model", "passes"),
    [
        (f"{OPENAI}/v1", "openai/m", True),
        (f"{OPENAI}/v1", None, True),
        (CODEX, "own-m", True),
        (CODEX, "openai/m", False),
        (f"{OPENAI}/v1", f"{CHAT}/m", False),
    ],
)
def test_codexs_search_goes_only_where_its_model_goes(client, proxy, routes, vendor, base, model, passes):
    proxy.write_routes(with_vendors(routes))
    body = {"model": model, "input": "private"}
    reply = client.post(f"{base}/alpha/search", json=body, headers={"authorization": "Bearer mine"})
    assert reply.status_code == (200 if passes else 404)
    assert [(sent.body, sent.headers["authorization"]) for sent in vendor.requests] == [(body, "Bearer mine")] * passes


def test_offline_answers_the_probes_and_no_other_side_request(client, proxy, routes, vendor):
    proxy.write_routes(with_vendors(routes) | {"offline": True})
    for url in f"{ANTHROPIC}/api/hello", "https://platform.claude.com/v1/oauth/hello", f"{proxy.url}/api/hello":
        assert client.get(url).json() == {} and client.head(url).status_code == 200
    for url in f"{ANTHROPIC}/api/web/domain_info", f"{OPENAI}/v1/alpha/search", "https://platform.claude.com/v1/token":
        assert "offline" in client.post(url, json={"model": "openai/m"}).json()["error"]["message"]
    assert not vendor.requests


def test_offline_lets_codexs_chatgpt_login_find_its_own_account(client, proxy, routes, vendor):
    url, headers = "https://chatgpt.com/backend-api/wham/accounts/check", {"chatgpt-account-id": "mine"}
    assert client.get(url, headers=headers).json() == {"from": "vendor"}
    proxy.write_routes(routes | {"offline": True})
    assert [account["id"] for account in client.get(url, headers=headers).json()["accounts"]] == ["mine"]
    assert len(vendor.requests) == 1
