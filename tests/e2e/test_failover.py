"""Fallbacks, cool-down, key lists, and mending a refused request. Each test has models of its own to cool down."""

import threading
import time
from itertools import count, product

import pytest

from tests.support import replies
from tests.support.faults import (
    COMPLAINT,
    FAULTS,
    FIRST_TOKEN,
    PAIRS,
    SENTENCE,
    Port,
    at_once,
    broken,
    error_event,
    joined,
    split_stream,
    with_constants,
)
from tests.support.outcomes import ask, outcome_of, plain_client
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.provider import Provider
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer
from tests.support.server import Raw

KEYS = ["sk-first-key", "sk-second-key", "sk-third-key"]
TRIPLES = list(product(PROTOCOLS, repeat=3))
_numbers = count()


def chain(*providers):
    """A model whose route tries these providers in order, as the models "0-N", "1-N" and so on."""
    return f"{'+'.join(providers)}/{next(_numbers)}"


def route(*providers):
    first, *rest = [{"provider": name, "upstream_model": rf"{place}-\1"} for place, name in enumerate(providers)]
    return {"model": f"{'+'.join(providers)}/*", **first} | ({"fallback": rest} if rest else {})


def in_turn(*scripts):
    """One script for each place in the chain. Later places answer well."""

    def script(request):
        place = int(request.body["model"].partition("-")[0])
        return scripts[place](request) if place < len(scripts) else Answer(SENTENCE)

    return script


def refuse(status, message=COMPLAINT, **details):
    return lambda request: request.error(status, message, **details)


def places(provider):
    return [int(request.body["model"][0]) for request in provider.requests]


def keys(provider):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in provider.requests]


def later_turn(opening):
    said = [("user", opening), ("assistant", SENTENCE), ("user", "And then?")]
    return {"messages": [{"role": role, "content": content} for role, content in said]}


@pytest.fixture(scope="module")
def closed():
    with Port() as port:
        yield port


@pytest.fixture(scope="module")
def routes(provider, closed):
    entries = joined(
        routes_to(provider),
        routes_to(closed, name="closed-"),
        routes_to(provider, {"timeouts": {"first_byte": 0.3}}, name="hasty-"),
        routes_to(provider, {"api_key": KEYS}, name="keys-"),
        routes_to(provider, {"dialect": "full"}, name="full-"),
        routes_to(provider, {"api_key": "${UNSET}"}, name="unset-"),
    )
    chains = [(prefix + first, second) for prefix in ("", "closed-", "hasty-") for first, second in PAIRS]
    chains += [(CHAT,), (CHAT, MESSAGES, RESPONSES), (CHAT, f"unset-{CHAT}", MESSAGES), (f"keys-{CHAT}", MESSAGES)]
    chains += [(f"keys-{RESPONSES}",), (f"full-{RESPONSES}",) * 2]
    return entries | {"routes": [route(*each) for each in chains]}


@pytest.fixture(scope="module")
def proxy(start_proxy, routes):
    return start_proxy(routes)


@pytest.fixture(scope="module")
def eager_proxy(start_proxy, routes, tmp_path_factory):
    """Its keep-alives begin at once."""
    waits = {"HEADERS_WAIT_SECONDS": 0.15, "HEADERS_WAIT_AFTER_EVENT_SECONDS": 0.01, "KEEP_ALIVE_SECONDS": 0.05}
    return start_proxy(routes, args=with_constants(tmp_path_factory.mktemp("script"), "gateway.downstream", waits))


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("fault", ["refused", *FAULTS])
def test_an_early_fault_moves_on_unseen_between_any_protocols(proxy, provider, fault, stream):
    provider.script = in_turn(lambda request: broken(request, fault))
    prefix = {"refused": "closed-", "stall": "hasty-"}.get(fault, "")
    # Every provider is tried after every other, and each client meets each provider in both places.
    cases = [(PROTOCOLS[sum(map(PROTOCOLS.index, pair)) % 3], *pair) for pair in PAIRS]
    outcomes = at_once(lambda client, one, two: ask(proxy, client, chain(prefix + one, two), stream=stream), cases)
    for case, outcome in outcomes.items():
        assert (outcome.text, outcome.error) == (SENTENCE, None), case
    assert places(provider).count(1) == len(cases)


@pytest.mark.parametrize("heard", ["nothing", "an opening", "an opening and a ping"])
def test_failover_after_keep_alives_carries_on_the_same_stream(eager_proxy, provider, heard):
    opened = {}

    def fail_once_opened(request):
        opening, gate = split_stream(request)[0], opened[request.body["model"].partition("-")[2]]
        ping = {
            MESSAGES: replies.frame({"type": "ping"}),
            RESPONSES: opening.replace(b"response.created", b"response.in_progress"),
            CHAT: b": ping\n\n",
        }[request.protocol]
        steps = {"nothing": [gate], "an opening": [opening, gate], "an opening and a ping": [opening, gate, ping, 0.02]}
        return Raw([*steps[heard], error_event(request.protocol)])

    def converse(client, first, second):
        model = chain(first, second)
        gate = opened[model.partition("/")[2]] = threading.Event()
        body = question(client, model, stream=True)
        with plain_client() as http, http.stream("POST", eager_proxy.url + PATHS[client], json=body) as response:
            gate.set()
            response.read()
        return outcome_of(client, response)

    provider.script = in_turn(fail_once_opened)
    outcomes = at_once(converse, TRIPLES)
    assert [case for case, outcome in outcomes.items() if (outcome.text, outcome.error) != (SENTENCE, None)] == []


def test_when_all_fail_after_keep_alives_the_error_is_an_event(eager_proxy, provider):
    provider.script = in_turn(lambda request: Raw([0.5, error_event(request.protocol)]), refuse(429, "Slow down."))
    for outcome in at_once(lambda client, *both: ask(eager_proxy, client, chain(*both)), TRIPLES).values():
        assert outcome.error.startswith("Slow down.")


def test_a_provider_is_never_asked_for_a_response_by_an_id_that_it_did_not_give(eager_proxy, provider):
    provider.script = in_turn(lambda request: Raw([split_stream(request)[0], 0.3, error_event(RESPONSES)]))
    model = chain(*[f"full-{RESPONSES}"] * 2)
    first = ask(eager_proxy, RESPONSES, model, "The opening")
    assert ask(eager_proxy, RESPONSES, model, fields={"previous_response_id": first.id}).text == SENTENCE
    assert "previous_response_id" not in provider.requests[-1].body
    assert "The opening" in str(provider.requests[-1].body["input"])


def test_nothing_moves_on_once_content_is_out(proxy, provider):
    provider.script = in_turn(lambda request: broken(request, "cut", late=True))
    for outcome in at_once(lambda client, first: ask(proxy, client, chain(first, CHAT)), PAIRS).values():
        assert outcome.text == FIRST_TOKEN
        assert outcome.error
    assert set(places(provider)) == {0}


def test_half_a_whole_reply_moves_on_since_the_client_has_none_of_it(proxy, provider):
    provider.script = in_turn(lambda request: broken(request, "cut", late=True))
    assert ask(proxy, RESPONSES, chain(CHAT, MESSAGES), stream=False).text == SENTENCE


@pytest.mark.parametrize("status", [400, 401, 404, 413, 422])
def test_a_mistake_in_the_request_or_the_first_choice_is_reported_every_time(proxy, provider, status):
    provider.script, model = in_turn(refuse(status)), chain(CHAT, MESSAGES)
    assert [ask(proxy, RESPONSES, model).status for _ in range(2)] == [status] * 2
    assert places(provider) == [0, 0]


def test_each_provider_gets_the_original_request_translated_afresh(proxy, provider):
    provider.script = in_turn(refuse(500))
    ask(proxy, MESSAGES, chain(CHAT, MESSAGES), fields={"top_k": 5})
    assert [request.body.get("top_k") for request in provider.requests] == [None, 5]


def test_a_fallback_with_a_bad_key_or_none_does_not_hide_the_next(proxy, provider):
    provider.script = in_turn(refuse(402), refuse(401))
    assert ask(proxy, CHAT, chain(CHAT, MESSAGES, RESPONSES)).text == SENTENCE
    assert ask(proxy, CHAT, chain(CHAT, f"unset-{CHAT}", MESSAGES)).text == SENTENCE


def test_a_failing_provider_is_left_alone_for_a_while(proxy, provider):
    provider.script, model = in_turn(refuse(500)), chain(CHAT, MESSAGES)
    assert [ask(proxy, CHAT, model, said).text for said in "abc"] == [SENTENCE] * 3
    assert places(provider) == [0, 1, 1, 1]


def test_after_retry_after_new_conversations_go_back_and_moved_ones_stay(proxy, provider):
    provider.script, model = in_turn(refuse(429, headers={"retry-after": "1"})), chain(CHAT, MESSAGES)
    with plain_client() as client:
        start = time.monotonic()
        ask(proxy, CHAT, model, "Moved", client=client)
        provider.reset(in_turn())
        wait_until(lambda: ask(proxy, CHAT, model, "New", client=client) and 0 in places(provider), "its return", 8)
        assert time.monotonic() - start >= 1
        provider.reset(in_turn())
        for opening in "Moved", "New":
            ask(proxy, CHAT, model, client=client, fields=later_turn(opening))
    assert places(provider) == [1, 0]


def test_a_provider_that_refused_connections_is_used_again_on_the_same_client_connection(start_proxy):
    with plain_client() as client:
        with Port() as down:
            proxy = start_proxy(routes_to(down))
            assert ask(proxy, MESSAGES, f"{CHAT}/m", client=client).status == 502
        with Provider(lambda _: Answer(SENTENCE), port=down.port):
            assert ask(proxy, MESSAGES, f"{CHAT}/m", client=client).text == SENTENCE


def test_conversations_spread_over_the_keys_and_each_keeps_its_own(proxy, provider):
    model, openings = chain(f"keys-{CHAT}", MESSAGES), [f"Topic {number}" for number in range(12)]
    for opening in openings:
        ask(proxy, CHAT, model, opening)
        ask(proxy, CHAT, model, fields=later_turn(opening))
    assert keys(provider)[::2] == keys(provider)[1::2]
    assert set(keys(provider)) == set(KEYS)


def test_a_chain_of_response_ids_keeps_its_key(proxy, provider):
    model, fields = chain(f"keys-{RESPONSES}"), {}
    for turn in range(8):
        fields = {"previous_response_id": ask(proxy, RESPONSES, model, f"Turn {turn}", fields=fields).id}
    assert len(set(keys(provider))) == 1


@pytest.mark.parametrize(("status", "tried"), [(429, 3), (401, 3), (500, 1)])
def test_other_keys_are_tried_before_the_fallback_unless_the_provider_is_down(proxy, provider, status, tried):
    provider.script = in_turn(refuse(status))
    assert ask(proxy, CHAT, chain(f"keys-{CHAT}", MESSAGES)).text == SENTENCE
    assert places(provider) == [0] * tried + [1]
    assert len({request.headers.get("authorization") for request in provider.requests[:tried]}) == tried


def test_when_all_fail_the_client_gets_the_shortest_wait_and_hears_of_the_rest(proxy, provider):
    long, short = (refuse(429, f"Wait {wait}.", headers={"retry-after": wait}) for wait in ("60", "3"))
    provider.script = in_turn(long, short, refuse(500, "Down."))
    outcome = ask(proxy, MESSAGES, chain(CHAT, MESSAGES, RESPONSES))
    assert (outcome.status, outcome.headers["retry-after"]) == (429, "3")
    assert outcome.error == f"Wait 3. (Also tried {CHAT}: Wait 60.; {RESPONSES}: Down.)"


def fussy(request):
    if request.body["max_tokens"] > 512:
        return request.error(400, "max_tokens must be less than or equal to 512")
    if "temperature" in request.body:
        return request.error(400, "Unsupported parameter: 'temperature' is not supported with this model.")
    return Answer(SENTENCE)


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_a_refusal_is_mended_once_for_each_cause_and_remembered(proxy, provider, stream):
    provider.script, model = fussy, chain(CHAT, MESSAGES)
    for _ in range(2):
        assert ask(proxy, MESSAGES, model, stream=stream, fields={"temperature": 0.5}).text == SENTENCE
    sent = [(request.body["max_tokens"], request.body.get("temperature")) for request in provider.requests]
    assert sent == [(1024, 0.5), (512, 0.5), (512, None), (512, None)]
    proxy.wait_for_log(f"after={CHAT}:400,{CHAT}:400")


def test_a_mend_that_does_not_help_is_not_repeated(proxy, provider):
    provider.script = refuse(400, "max_tokens must be less than or equal to 512")
    assert ask(proxy, MESSAGES, chain(CHAT, MESSAGES)).status == 400
    assert places(provider) == [0, 0]


def test_mending_ends_however_many_causes_a_provider_finds(proxy, provider):
    provider.script = lambda request: request.error(400, f"max_tokens must be <= {request.body['max_tokens'] - 1}")
    assert ask(proxy, MESSAGES, chain(CHAT)).status == 400
    assert len(provider.requests) == 5


def test_a_bad_tool_call_is_retried_once_before_the_fallback_and_cools_nothing_down(proxy, provider):
    provider.script = in_turn(refuse(400, "Failed to call a function.", code="tool_use_failed"))
    model = chain(CHAT, MESSAGES)
    for _ in range(2):
        assert ask(proxy, MESSAGES, model).text == SENTENCE
    assert places(provider) == [0, 0, 1] * 2
