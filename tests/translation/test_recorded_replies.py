"""Every reply in the corpus of real providers' traffic, for every kind of client."""

import gzip
import json
from functools import cache
from pathlib import Path

import pytest

from crosswire.translation import Target, error_body
from tests.support import sdk_views
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.translation.replying import PAIRS, ROUTES, exchange, run

CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")


@cache
def recordings(protocol):
    with gzip.open(CORPUS / f"{protocol}.jsonl.gz") as lines:
        return [json.loads(line) for line in lines]


def is_stream(recording):
    return not recording["body"].lstrip().startswith("{")


def payloads(recording):
    body = recording["body"].encode()
    return sdk_views.events(body) if is_stream(recording) else [json.loads(body)]


def error_under_200(recording):
    holders = (payload.get("response", payload) for payload in payloads(recording))
    return next((holder["error"] for holder in holders if holder.get("error")), None)


def is_pending(recording):
    """A background response, which a client of another protocol cannot have asked for."""
    last = payloads(recording)[-1]
    return last.get("response", last).get("status") in ("queued", "in_progress")


def is_from_a_model(recording):
    """A few were recorded against an address that only echoes the request."""
    return any(payload.keys() & {"choices", "output", "type"} for payload in payloads(recording))


@cache
def successes(protocol):
    answered = [each for each in recordings(protocol) if each["status"] == 200]
    return [each for each in answered if is_from_a_model(each) and not error_under_200(each)]


@pytest.mark.parametrize(("client", "upstream"), PAIRS)
def test_every_recorded_reply_becomes_one_that_the_sdk_types_accept(client, upstream):
    for recording in successes(upstream):
        for stream in (True, False):
            reply = exchange(client, upstream).reply(stream=stream)
            output = run(reply, recording["body"].encode(), stream=stream)
            assert bool(reply.failure) == is_pending(recording), (recording["id"], reply.failure)
            if stream and not reply.failure:
                sdk_views.check_events(client, output)
            elif not reply.failure:
                sdk_views.check_whole(client, json.loads(output))


@pytest.mark.parametrize("full_dialect", [True, False])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_recorded_reply_passes_a_relay_unharmed(protocol, full_dialect):
    for recording in successes(protocol):
        reply = exchange(protocol, protocol, target=Target(full_dialect=full_dialect)).reply(
            stream=is_stream(recording)
        )
        output = run(reply, recording["body"].encode())
        assert not reply.failure, recording["id"]
        given, got = payloads(recording), payloads(recording | {"body": output.decode()})
        given = [payload for payload in given if payload.get("type") != "ping"]
        got = [payload for payload in got if payload.get("type") != "ping"]
        assert got == given if full_dialect else holds(got, given), recording["id"]


def holds(repaired, given):
    """A third party's reply may gain the fields that it left out or left null, and an id for an empty one."""
    if isinstance(given, dict):
        return all(
            name in repaired and holds(repaired[name], value or None if name == "id" else value)
            for name, value in given.items()
        )
    if isinstance(given, list):
        return len(repaired) == len(given) and all(map(holds, repaired, given))
    return given is None or repaired == given


def wording(error):
    while isinstance(error, dict | list):
        names = ("error", "message", "detail", "msg")
        error = error[0] if isinstance(error, list) else next(error[name] for name in names if error.get(name))
    return error


@pytest.mark.parametrize(("client", "upstream"), ROUTES)
def test_every_recorded_http_error_keeps_its_status_and_message(client, upstream):
    refusals = [recording for recording in recordings(upstream) if recording["status"] >= 400]
    assert refusals
    for recording in refusals:
        failure = (
            exchange(client, upstream).reply(stream=False).read_error(recording["body"].encode(), recording["status"])
        )
        error = error_body(client, failure)["error"]
        assert failure.status == recording["status"], recording["id"]
        assert wording(json.loads(recording["body"])) in error["message"], recording["id"]
        assert error.keys() >= ({"type", "message"} if client == MESSAGES else {"type", "message", "param", "code"})


@pytest.mark.parametrize("client", PROTOCOLS)
def test_every_recorded_error_under_200_is_an_error_with_a_real_status(client):
    statuses = set()
    for upstream in (CHAT, RESPONSES, MESSAGES):
        for recording in recordings(upstream):
            if recording["status"] == 200 and (error := error_under_200(recording)):
                reply = exchange(client, upstream).reply(stream=True)
                last = sdk_views.events(run(reply, recording["body"].encode()))[-1]
                assert error["message"] in last.get("response", last)["error"]["message"], recording["id"]
                statuses.add((error["code"], reply.failure.status))
    assert statuses == {("tool_use_failed", 400), (400, 400)}
