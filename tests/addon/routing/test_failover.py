import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from crosswire.addon.config import load_config
from crosswire.addon.routing import failover, routes
from crosswire.addon.routing.causes import Cause, cause_of
from crosswire.addon.routing.failover import COOL_DOWN_SECONDS, LONGEST_COOL_DOWN_SECONDS, Balancer
from crosswire.translation import Failure
from crosswire.translation.registry import WIRES
from tests.support.protocols import RESPONSES

ROUTES = """
providers:
  main: {protocol: openai_chat_completions, base_url: "http://main.invalid", api_key: main-key}
  spare: {protocol: anthropic_messages, base_url: "http://spare.invalid", api_key: spare-key}
routes:
  - {model: m, provider: main, fallback: [{provider: spare}]}
"""
FIRST_TURN = {"input": [{"role": "user", "content": "Hello"}]}
LATER_TURN = {"input": [*FIRST_TURN["input"], {"role": "assistant", "content": "Hi"}]}


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000.0)


@pytest.fixture
def candidates(tmp_path, clock):
    (tmp_path / "routes.yaml").write_text(ROUTES)
    plan = routes.plan(load_config(tmp_path / "routes.yaml", {}), "m", RESPONSES, None)
    balancer = Balancer(lambda: clock.now)
    return lambda payload=FIRST_TURN: balancer.candidates(plan, WIRES[RESPONSES], payload)


def order(queue):
    return [candidate.destination.provider.name for candidate in queue]


def fail_next(queue, status, retry_after=None):
    queue.failed(next(iter(queue)), Failure(status, "No.", retry_after=retry_after))
    return queue


def succeed_next(queue, response_id=None):
    queue.succeeded(next(iter(queue)), response_id)


@pytest.mark.parametrize("status", [402, 408, 429, 500, 529])
@pytest.mark.parametrize(("asked", "wait"), [(None, COOL_DOWN_SECONDS), (90, 90), (1e6, LONGEST_COOL_DOWN_SECONDS)])
def test_a_provider_comes_last_for_as_long_as_it_asks_within_reason(candidates, clock, status, asked, wait):
    assert order(fail_next(candidates(), status, asked)) == ["spare"]
    clock.now += wait - 0.5
    assert order(candidates()) == ["spare", "main"]
    clock.now += 1
    assert order(candidates()) == ["main", "spare"]


def test_a_reply_that_began_earlier_does_not_cut_a_cool_down_short(candidates):
    under_way = candidates()
    fail_next(candidates(), 503, 60)
    succeed_next(under_way)
    assert order(candidates()) == ["spare", "main"]


def test_when_all_are_cooling_the_nearest_to_its_return_goes_first(candidates):
    fail_next(fail_next(candidates(), 429, 60), 429, 30)
    assert order(candidates()) == ["spare", "main"]


def test_a_broken_fallback_does_not_hide_a_first_choice_that_is_cooling(candidates):
    fail_next(candidates(), 500)
    assert order(fail_next(candidates(), 401)) == ["main"]


def test_a_request_that_a_fallback_refuses_still_reaches_a_first_choice_that_is_cooling(candidates):
    fail_next(candidates(), 500)
    assert order(fail_next(candidates(), 400)) == ["main"]


def test_only_later_turns_follow_a_conversation_to_its_fallback(candidates, clock):
    succeed_next(fail_next(candidates(), 500), "resp_1")
    clock.now += 60
    payloads = FIRST_TURN, LATER_TURN, {"previous_response_id": "resp_1"}, {"previous_response_id": ["odd"]}
    assert [order(candidates(payload))[0] for payload in payloads] == ["main", "spare", "spare", "main"]


def test_the_oldest_conversations_are_forgotten(candidates, clock, monkeypatch):
    monkeypatch.setattr(failover, "_MAX_REMEMBERED", 2)
    succeed_next(fail_next(candidates(), 500))
    clock.now += 60
    for text in "ab":
        succeed_next(candidates({"input": text}))
    assert order(candidates(LATER_TURN))[0] == "main"


def test_errors_rank_by_what_the_client_can_do_about_them():
    ranked = [
        Failure(400, "overflow", "context_length_exceeded"),
        Failure(429, "short wait", retry_after=1),
        Failure(429, "long wait", retry_after=100),
        Failure(400, "bad request"),
        Failure(429, "no credit", "insufficient_quota"),
        Failure(502, "unreachable"),
    ]
    for place, best in enumerate(ranked):
        chosen = failover.most_useful([("name", failure) for failure in reversed(ranked[place:])])
        assert chosen.message.startswith(best.message)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({b"retry-after": b" 3 "}, 3),
        ({b"retry-after": b"0.5"}, 0.5),
        ({b"retry-after": b"3", b"retry-after-ms": b"250"}, 0.25),
        ({b"retry-after": b"3", b"retry-after-ms": b"soon"}, 3),
        ({b"retry-after": b"Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ({b"retry-after": b"9" * 400}, 7 * 86_400),
        ({b"retry-after": b"Sun, 06 Nov 99999999999999999999 08:49:37 GMT"}, None),
        *(({b"retry-after": value}, None) for value in (b"", b"-1", b"nan", b"\xb2")),
    ],
)
def test_retry_after_is_read_in_all_its_forms(headers, seconds):
    assert failover.retry_after(headers) == seconds


def test_retry_after_may_be_a_date():
    assert 60 < failover.retry_after({b"retry-after": formatdate(time.time() + 120, usegmt=True).encode()}) <= 120


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="The time zone cannot be set here.")
@pytest.mark.parametrize("write", [formatdate, lambda moment: time.asctime(time.gmtime(moment))])
def test_a_retry_after_date_with_no_zone_is_in_utc(monkeypatch, write):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        seconds = failover.retry_after({b"retry-after": write(time.time() + 120).encode()})
    time.tzset()
    assert 60 < seconds <= 120


def test_a_candidate_that_loses_its_place_says_why(candidates, clock):
    def reasons(queue):
        return [each.reason for candidate in queue for each in queue.overtaken_by(candidate)]

    succeed_next(fail_next(candidates(), 429, 30))
    assert reasons(candidates()) == ["it is cooling down for 30 s more, after a rate limit"]
    clock.now += 60
    assert reasons(candidates()) == []
    assert reasons(candidates(LATER_TURN)) == ["the conversation stays with spare, which gave its last reply"]


def test_a_fallbacks_empty_balance_does_not_stop_the_client_from_retrying_an_outage():
    failures = [("main", Failure(503, "Down.")), ("spare", Failure(400, "Your credit balance is too low."))]
    assert cause_of(failover.most_useful(failures)) is Cause.PROVIDER_DOWN
