"""The four time-outs, and the keep-alives that stop a client's own from firing."""

import threading
from itertools import chain, repeat

import pytest

from tests.e2e.scenes import ask_every_pair, assert_all_cancelled
from tests.support.faults import FIRST_TOKEN, PAIRS, SENTENCE, Port, at_once, joined, split_stream, with_constants
from tests.support.outcomes import ask
from tests.support.protocols import CHAT, MESSAGES, RESPONSES, question
from tests.support.proxy import routes_to
from tests.support.replies import Answer, Call
from tests.support.server import STALL, Raw
from tests.support.sockets import Http1Client, Http2Client

SECONDS = 0.5
KEEP_ALIVES = {RESPONSES: "response.in_progress", MESSAGES: "ping", CHAT: ":"}
CALL = Answer(calls=[Call("write", {"text": "one two three four five six seven eight nine ten"})])


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, tmp_path_factory):
    def timed(name, server=provider):
        return routes_to(server, {"timeouts": {name: SECONDS}}, name=f"{name}-")

    waits = {"HEADERS_WAIT_SECONDS": SECONDS, "HEADERS_WAIT_AFTER_EVENT_SECONDS": 0.1, "KEEP_ALIVE_SECONDS": 0.05}
    with Port(listening=True, scheme="https") as mute:
        routes = [routes_to(provider), timed("connect", mute), *map(timed, ("first_byte", "idle", "tool_call"))]
        yield start_proxy(
            joined(*routes), args=with_constants(tmp_path_factory.mktemp("script"), "gateway.downstream", waits)
        )


def paced(frames, pause):
    return [step for frame in frames for step in (frame, pause)]


def test_connect_covers_the_tls_handshake(proxy):
    outcome = ask(proxy, MESSAGES, f"connect-{CHAT}/m", stream=False)
    assert outcome.status == 504
    assert f"could not connect to `connect-{CHAT}` in 0.5 s" in outcome.error


@pytest.mark.parametrize("steps", [[STALL], [b"", STALL]], ids=["silence", "headers-alone"])
def test_first_byte_ends_a_reply_that_never_starts(proxy, provider, steps):
    provider.script = lambda _: Raw(steps)
    assert all("sent nothing for 0.5 s" in outcome.error for outcome in ask_every_pair(proxy, "first_byte-").values())
    assert_all_cancelled(provider)


def test_idle_ends_a_silence_whatever_keep_alives_the_client_gets(proxy, provider):
    provider.script = lambda request: Raw([*split_stream(request)[:2], STALL])
    for outcome in ask_every_pair(proxy, "idle-").values():
        assert outcome.text == FIRST_TOKEN
        assert "fell silent for 0.5 s" in outcome.error
    assert_all_cancelled(provider)


@pytest.mark.parametrize("timeout", ["first_byte", "idle", "tool_call"])
def test_a_reply_that_keeps_coming_may_outlast_any_time_out(proxy, provider, timeout):
    provider.script = lambda request: Raw(paced(request.frames(CALL), SECONDS / 8))
    assert not any(outcome.error for outcome in ask_every_pair(proxy, f"{timeout}-").values())


@pytest.mark.parametrize("timeout", ["idle", "tool_call"])
def test_a_model_may_think_before_its_first_byte_for_longer_than_the_later_time_outs(proxy, provider, timeout):
    provider.script = lambda request: Raw([SECONDS * 1.4, *request.frames(CALL)])
    assert not any(outcome.error for outcome in ask_every_pair(proxy, f"{timeout}-").values())


@pytest.mark.parametrize("filler", ["comments", "blank arguments"])
def test_tool_call_ends_arguments_that_stall_while_bytes_keep_coming(proxy, provider, filler):
    def script(request):
        frames = request.frames(CALL)
        place = next(place for place, frame in enumerate(frames) if b'"two "' in frame)
        noise = b": busy\n\n" if filler == "comments" else frames[place].replace(b'"two "', b'" "')
        return Raw(chain(frames[:place], paced(repeat(noise, 400), 0.05)))

    provider.script = script
    assert all("stalled for 0.5 s" in outcome.error for outcome in ask_every_pair(proxy, "tool_call-").values())
    assert_all_cancelled(provider)


@pytest.mark.parametrize("connect", [Http1Client, Http2Client])
@pytest.mark.parametrize("pieces_before", [0, 1, 2], ids=["silence", "after-the-opening", "after-a-token"])
def test_while_the_provider_is_quiet_the_client_gets_keep_alives(proxy, provider, pieces_before, connect):
    gate, all_heard = threading.Event(), threading.Barrier(len(PAIRS), action=lambda: gate.set(), timeout=30)

    def script(request):
        opening, token, rest = split_stream(request)
        steps = [opening, token, *rest]
        return Raw([*steps[:pieces_before], gate, *steps[pieces_before:]])

    def converse(client_protocol, served):
        sign = {CHAT: ": keep-alive"}.get(client_protocol, f"event: {KEEP_ALIVES[client_protocol]}").encode()
        with connect(proxy) as client:
            stream = client.post(client_protocol, question(client_protocol, f"{served}/m", stream=True))
            client.read_until(lambda: client.content[stream].count(sign) >= 3)
            all_heard.wait()
            return client.outcome(client_protocol, stream)

    provider.script = script
    for (client_protocol, _), outcome in at_once(converse, PAIRS).items():
        assert (outcome.text, outcome.error) == (SENTENCE, None)
        assert outcome.kinds.count(KEEP_ALIVES[client_protocol]) >= 3
