"""Token counts come from the provider's counter or an estimate, and never from a generation."""

from secrets import token_hex

import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.proxy import PROVIDER_KEY, routes_to
from tests.support.server import RESET, Raw
from tests.support.surroundings import direct, error_of

COUNTERS = {MESSAGES: "/v1/messages/count_tokens", RESPONSES: "/v1/responses/input_tokens"}
TEXT = "The quick brown fox jumps over the lazy dog. " * 100  # 1,000 tokens.

each_client = pytest.mark.parametrize("protocol", COUNTERS)


@pytest.fixture(scope="module")
def client(start_proxy, provider):
    routes = routes_to(provider)
    routes["routes"] += [
        {"model": "native", "provider": MESSAGES, "dialect": "full"},
        {"model": "uncounted", "provider": MESSAGES, "counts_tokens": False},
    ]
    with direct(start_proxy(routes)) as client:
        yield client


def count(client, protocol, model, **more):
    field = "input" if protocol == RESPONSES else "messages"
    body = {"model": model, field: [{"role": "user", "content": TEXT}], **more}
    return client.post(f"{COUNTERS[protocol]}?beta=true", json=body)


@each_client
@pytest.mark.parametrize("theirs", COUNTERS)
def test_the_providers_own_counter_is_used(client, provider, protocol, theirs):
    provider.script = lambda request: Raw.json({"input_tokens": 77})
    shape = {"object": "response.input_tokens"} if protocol == RESPONSES else {}
    assert count(client, protocol, f"{theirs}/m").json() == {"input_tokens": 77} | shape
    [sent] = provider.requests
    assert sent.path == COUNTERS[theirs] and PROVIDER_KEY in str(sent.headers)
    assert sent.body.keys() <= {"model", "messages", "input", "reasoning", "thinking"}
    assert sent.body["model"] == "m" and TEXT.encode() in sent.content


def test_a_vendors_counter_gets_fields_that_crosswire_does_not_know(client, provider):
    count(client, MESSAGES, "native", mcp_servers=[{"name": "docs"}])
    assert provider.requests[0].body["mcp_servers"] == [{"name": "docs"}]


@each_client
@pytest.mark.parametrize("model", [f"{CHAT}/m", "uncounted", "demo"])
def test_with_no_counter_the_estimate_errs_high_and_nothing_is_sent(client, provider, protocol, model):
    assert 1000 < count(client, protocol, model).json()["input_tokens"] < 2500
    assert not provider.requests


@pytest.mark.parametrize(
    ("reply", "times_asked"),
    [(Raw.json({}, 404), 1), (Raw([b"<html>"]), 1), (Raw.json({}, 429), 2), (Raw.json({}, 500), 2), (Raw([RESET]), 2)],
)
def test_a_failing_counter_gives_the_estimate_and_an_absent_one_is_asked_once(client, provider, reply, times_asked):
    provider.script, model = lambda request: reply, f"{MESSAGES}/{token_hex()}"
    for _ in range(2):
        assert count(client, MESSAGES, model).json()["input_tokens"] > 1000
    assert [request.path for request in provider.requests] == [COUNTERS[MESSAGES]] * times_asked


def test_a_mistyped_model_does_not_turn_the_counter_off_for_others(client, provider):
    count(client, MESSAGES, f"{MESSAGES}/mistyped")
    provider.script = lambda request: Raw.json({"input_tokens": 77})
    assert count(client, MESSAGES, f"{MESSAGES}/m").json() == {"input_tokens": 77}


def test_a_count_includes_the_previous_responses_history(client):
    first = client.post(PATHS[RESPONSES], json=question(RESPONSES, f"{CHAT}/m", TEXT)).json()
    alone = count(client, RESPONSES, f"{CHAT}/m").json()["input_tokens"]
    assert count(client, RESPONSES, f"{CHAT}/m", previous_response_id=first["id"]).json()["input_tokens"] > alone + 1000


@each_client
def test_a_bad_count_request_is_an_error_in_its_protocol(client, protocol):
    assert "no route" in error_of(count(client, protocol, "unknown"), protocol, 404)["message"]
    assert "tools" in error_of(count(client, protocol, f"{CHAT}/m", tools=5), protocol, 400)["message"]
