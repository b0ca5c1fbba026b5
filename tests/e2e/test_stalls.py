"""A provider that keeps its stream open is not waited for when it has nothing more to give."""

from itertools import chain, count, islice, repeat

import pytest

from tests.e2e.scenes import ask_every_pair, assert_all_cancelled
from tests.support import replies
from tests.support.faults import FIRST_TOKEN, PAIRS, SENTENCE, at_once, joined, split_stream, with_constants
from tests.support.outcomes import ask
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.proxy import routes_to
from tests.support.replies import Answer
from tests.support.server import CUT, STALL, Raw

COMMENT = b": keep-alive\n\n"


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, tmp_path_factory):
    routes = [routes_to(provider)]
    for timeout in ("first_byte", "content"):
        routes.append(routes_to(provider, {"timeouts": {timeout: 0.5}}, name=f"{timeout}-"))
        for protocol in PROTOCOLS:
            fallback = {"provider": protocol, "upstream_model": "fallback"}
            route = {"model": f"{timeout}+{protocol}", "provider": f"{timeout}-{protocol}", "fallback": [fallback]}
            routes.append({"routes": [route]})
    args = with_constants(tmp_path_factory.mktemp("script"), "gateway.clocks", {"USAGE_SECONDS": 1})
    return start_proxy(joined(*routes), args=args)


def for_a_while(frames):
    """Ten seconds of them, and then a broken connection."""
    for frame in islice(frames, 200):
        yield from (frame, 0.05)
    yield CUT


def pings(protocol):
    if protocol == RESPONSES:
        return (replies.frame({"type": "keepalive", "sequence_number": number}) for number in count(100))
    if protocol == MESSAGES:
        return repeat(replies.frame({"type": "ping"}))
    return repeat(COMMENT)


def pings_after(frames, request):
    return Raw(chain(frames, for_a_while(pings(request.protocol))))


@pytest.mark.parametrize("filler", ["pings", "comments", "blank lines"])
def test_pings_do_not_stop_the_first_byte_clock(proxy, provider, filler):
    frames = {"comments": repeat(COMMENT), "blank lines": repeat(b"\n")}
    provider.script = lambda request: Raw(for_a_while(frames.get(filler, pings(request.protocol))))
    for outcome in ask_every_pair(proxy, "first_byte-").values():
        assert outcome.status == 504
        assert "sent nothing for 0.5 s" in outcome.error
    assert_all_cancelled(provider)


@pytest.mark.parametrize(("timeout", "frames_before"), [("first_byte", 0), ("content", 1)])
@pytest.mark.parametrize("served", PROTOCOLS)
def test_a_provider_that_only_pings_gives_way_to_its_fallback(proxy, provider, timeout, frames_before, served):
    def script(request):
        if request.body["model"] == "fallback":
            return Answer(SENTENCE)
        return pings_after(split_stream(request)[:frames_before], request)

    provider.script = script
    outcome = ask(proxy, MESSAGES, f"{timeout}+{served}")
    assert (outcome.text, outcome.error) == (SENTENCE, None)
    assert provider.requests[0].abandoned.wait(5)


def test_a_reply_whose_content_dries_up_fails_whatever_else_arrives(proxy, provider):
    provider.script = lambda request: pings_after(split_stream(request)[:2], request)
    for outcome in ask_every_pair(proxy, "content-").values():
        assert outcome.text == FIRST_TOKEN
        assert "sent no content for 0.5 s" in outcome.error
    assert_all_cancelled(provider)


def test_content_restarts_the_content_clock(proxy, provider):
    def script(request):
        opening, token, rest = split_stream(request)
        again = token[token.rstrip().rfind(b"\n\n") + 1 :].lstrip()
        return Raw([opening, token, *[again, 0.1] * 10, *rest])

    provider.script = script
    assert not any(outcome.error for outcome in ask_every_pair(proxy, "content-").values())


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("then", ["pings", "silence", "a cut", "a clean end"])
def test_a_reply_is_over_once_its_ending_and_usage_have_come(proxy, provider, then, stream):
    def script(request):
        frames = request.frames(Answer(SENTENCE))[:-1]  # Without `[DONE]` or `message_stop`.
        if then == "pings":
            return pings_after(frames, request)
        return Raw([*frames, *{"silence": [STALL], "a cut": [CUT], "a clean end": []}[then]])

    provider.script = script
    pairs = [(client, served) for client, served in PAIRS if served != RESPONSES]  # Its ending is its last event.
    for outcome in at_once(lambda client, served: ask(proxy, client, f"{served}/m", stream=stream), pairs).values():
        assert (outcome.text, outcome.error) == (SENTENCE, None)
    if then in ("pings", "silence"):
        assert_all_cancelled(provider)


def test_a_reply_whose_usage_never_comes_is_still_delivered(proxy, provider):
    def script(request):
        frames = request.frames(Answer(SENTENCE))[:-1]
        return pings_after([frame for frame in frames if b"prompt_tokens" not in frame], request)

    provider.script = script
    for outcome in at_once(lambda client: ask(proxy, client, f"{CHAT}/m"), [(name,) for name in PROTOCOLS]).values():
        assert (outcome.text, outcome.error) == (SENTENCE, None)
    assert_all_cancelled(provider)


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize(("client", "field"), [(CHAT, "stop"), (MESSAGES, "stop_sequences")])
def test_a_stop_sequence_that_we_enforce_ends_the_reply_and_cancels_the_request(proxy, provider, client, field, stream):
    def script(request):
        if not request.body.get("stream"):
            return Raw([STALL])  # It would write all that it can before it answered.
        opening, token, _ = split_stream(request)
        delta = token.split(b"\n\n")[-2] + b"\n\n"
        return Raw(chain([opening, token, delta.replace(FIRST_TOKEN.encode(), b"HALT")], for_a_while(repeat(delta))))

    provider.script = script
    outcome = ask(proxy, client, f"{RESPONSES}/m", stream=stream, fields={field: ["HALT"]})
    assert (outcome.text, outcome.error) == (FIRST_TOKEN, None)
    assert_all_cancelled(provider)
