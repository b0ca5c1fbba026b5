"""Whatever a provider does wrong, the client gets an error in its own protocol and a clean end."""

import gzip
import json
import time
import zlib

import brotli
import pytest

from crosswire.protocol.compression import zstd
from tests.e2e.scenes import WHOLE, ask_every_pair
from tests.support import replies
from tests.support.faults import COMPLAINT, FAULTS, FIRST_TOKEN, SENTENCE, Port, at_once, broken, joined
from tests.support.outcomes import ask, plain_client
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.provider import Provider
from tests.support.proxy import routes_to
from tests.support.replies import Answer
from tests.support.server import CUT, STALL, Raw
from tests.support.sockets import read_request

STATUSES = {"429": 429, "500": 500, "error-under-200": 500, "stall": 504}
HASTY = {"timeouts": {"first_byte": 0.3, "idle": 0.3}}
COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
STREAM = b"".join(replies.frames(CHAT, Answer(SENTENCE)))
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n"

either_way = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


@pytest.fixture(scope="module")
def secure(authority):
    with Provider(tls=authority) as running:
        yield {"tls-": running}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, secure, bare):
    with Port() as closed:
        others = [routes_to(each, name=name) for name, each in (secure | {"closed-": closed, "bare-": bare}).items()]
        yield start_proxy(joined(routes_to(provider), routes_to(provider, HASTY, name="hasty-"), *others))


def ask_bare(proxy, bare, pieces, pause=0):
    def answer(peer):
        read_request(peer)
        for piece in pieces:
            peer.sendall(piece)
            time.sleep(pause)

    bare.script = answer
    return ask(proxy, MESSAGES, f"bare-{CHAT}/m")


def chunk(data, extension=b""):
    return b"%x%b\r\n%b\r\n" % (len(data), extension, data)


@either_way
def test_a_refused_connection_is_a_502_that_names_the_provider(proxy, stream):
    for (_, served), outcome in ask_every_pair(proxy, "closed-", stream=stream).items():
        assert outcome.status == 502
        assert f"could not connect to `closed-{served}`: Connection refused" in outcome.error


@either_way
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_before_the_first_token_gets_a_real_status(proxy, provider, fault, stream):
    provider.script = lambda request: broken(request, fault)
    for pair, outcome in ask_every_pair(proxy, "hasty-" * (fault == "stall"), stream=stream).items():
        assert outcome.status == STATUSES.get(fault, 502), pair
        assert (COMPLAINT in outcome.error) == (fault in ("429", "500", "error-under-200")), pair
        assert "<" not in outcome.error


@either_way
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_after_the_first_token_is_never_a_success(proxy, provider, fault, stream):
    provider.script = lambda request: broken(request, fault, late=True)
    for pair, outcome in ask_every_pair(proxy, "hasty-" * (fault == "stall"), stream=stream).items():
        assert outcome.error, pair
        if not stream:
            assert outcome.status == (504 if fault == "stall" else 502), pair
        elif outcome.status == 200 or fault not in ("reset", "stall"):  # Those two may overtake the token.
            assert outcome.text == FIRST_TOKEN, pair
            assert (COMPLAINT in outcome.error) == (fault in ("429", "500", "error-under-200")), pair


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("fault", ["cut", "reset"])
def test_a_dropped_tls_connection_is_an_error(proxy, secure, fault, late):
    secure["tls-"].script = lambda request: broken(request, fault, late=late)
    assert "Connection lost" in ask(proxy, MESSAGES, f"tls-{CHAT}/m").error


@pytest.mark.parametrize("served", PROTOCOLS)
def test_a_stream_cut_after_any_event_fails_unless_all_was_said(proxy, provider, served):
    answer = Answer("Two words", calls=[replies.Call("look", {"at": "this"})])
    count = len(replies.frames(served, answer))
    provider.script = lambda request: Raw([*request.frames(answer)[: int(request.body["model"])], CUT])
    needed = count
    if served != RESPONSES:
        needed -= 1  # `[DONE]` and `message_stop` follow the ending and the usage, and add nothing.
    cases = [(client, kept) for client in PROTOCOLS for kept in range(count + 1)]
    for (client, kept), outcome in at_once(lambda client, kept: ask(proxy, client, f"{served}/{kept}"), cases).items():
        assert bool(outcome.error) == (kept < needed), (client, kept)


@pytest.mark.parametrize("ending", [STALL, CUT])
def test_an_error_keeps_its_status_when_its_body_never_ends(proxy, provider, ending):
    provider.script = lambda _: Raw([b'{"error": ', ending], 429, {"retry-after": "7"})
    outcome = ask(proxy, CHAT, f"{'hasty-' * (ending == STALL)}{MESSAGES}/m")
    assert (outcome.status, outcome.headers["retry-after"]) == (429, "7")


def test_an_error_page_keeps_its_status_and_loses_its_markup(proxy, provider):
    provider.script = lambda _: Raw([b"<html><h1>Try later</h1></html>"], 503, {"content-type": "text/html"})
    outcome = ask(proxy, MESSAGES, f"{CHAT}/m")
    assert (outcome.status, outcome.error) == (503, "The provider answered HTTP 503: Try later")


def test_a_redirect_is_reported_and_not_followed(proxy, provider):
    provider.script = lambda _: Raw([], 308, {"location": f"{provider.url}/elsewhere"})
    outcome = ask(proxy, MESSAGES, f"{CHAT}/m")
    assert (outcome.status, len(provider.requests)) == (502, 1)
    assert "HTTP 308" in outcome.error


@either_way
@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_reply_is_read(proxy, provider, encoding, stream):
    packed = COMPRESSORS[encoding](STREAM if stream else WHOLE)
    provider.script = lambda _: Raw([packed[:30], 0.005, packed[30:]], headers={"content-encoding": encoding})
    for client in MESSAGES, CHAT:
        outcome = ask(proxy, client, f"{CHAT}/m", stream=stream)
        assert (outcome.text, outcome.error) == (SENTENCE, None)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_error_is_read(proxy, provider, encoding):
    packed = COMPRESSORS[encoding](json.dumps(replies.error(CHAT, COMPLAINT)).encode())
    provider.script = lambda _: Raw([packed], 429, {"content-encoding": encoding})
    outcome = ask(proxy, MESSAGES, f"{CHAT}/m")
    assert (outcome.status, outcome.error) == (429, COMPLAINT)


@pytest.mark.parametrize("encoding", ["gzip", "lzma"])
@pytest.mark.parametrize(("sent", "got"), [(200, 502), (429, 429)])
def test_a_body_that_cannot_be_decoded_is_an_error_with_its_own_status(proxy, provider, encoding, sent, got):
    provider.script = lambda _: Raw([STREAM], sent, {"content-encoding": encoding})
    assert ask(proxy, MESSAGES, f"{CHAT}/m").status == got


def test_a_reply_that_arrives_byte_by_byte_is_whole(proxy, bare):
    sent = CHUNKED + b"".join(map(chunk, replies.frames(CHAT, Answer("Grüß ☀")))) + b"0\r\n\r\n"
    outcome = ask_bare(proxy, bare, [bytes([byte]) for byte in sent], pause=0.0002)
    assert (outcome.text, outcome.error) == ("Grüß ☀", None)


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param([b"HTTP/1.0 200 OK\r\n\r\n", WHOLE], id="ended-by-closing"),
        pytest.param([CHUNKED, chunk(WHOLE, b";a=b"), b"0\r\n\r\n"], id="chunk-extension"),
        pytest.param([CHUNKED, chunk(WHOLE), b"0\r\nserver-timing: a\r\n\r\n"], id="trailer"),
        pytest.param([b"HTTP/1.1 102 Processing\r\n\r\n", CHUNKED, chunk(STREAM)], id="interim"),
        pytest.param([b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n" + CHUNKED + chunk(STREAM)], id="hints"),
    ],
)
def test_rare_but_valid_http_is_read(proxy, bare, pieces):
    outcome = ask_bare(proxy, bare, pieces, pause=0.01)
    assert (outcome.text, outcome.error) == (SENTENCE, None)


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(b"SSH-2.0-raw\r\n", id="another-protocol"),
        pytest.param(b"\x00raw\r\n\r\n", id="status-line"),
        pytest.param(CHUNKED + b"raw\r\n", id="chunk-size"),
        pytest.param(CHUNKED + b"1\r\n{raw\r\n", id="chunk-end"),
        pytest.param(b"HTTP/1.1 200 OK\r\ncontent-length: 9999\r\n\r\n" + WHOLE, id="content-length"),
    ],
)
def test_broken_http_is_a_502_that_quotes_no_raw_bytes(proxy, bare, sent):
    outcome = ask_bare(proxy, bare, [sent])
    assert outcome.status == 502
    assert "raw" not in outcome.error


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nx: ", CHUNKED + b"1;"], ids=["header", "chunk-size"])
def test_endless_framing_is_refused(proxy, bare, start):
    assert "larger than 1 MiB" in ask_bare(proxy, bare, [start, *[b"a" * (1 << 20)] * 16]).error


@pytest.mark.parametrize("served", PROTOCOLS)
def test_a_response_that_fails_in_its_stream_does_not_claim_to_be_stored(proxy, provider, served):
    provider.script = lambda request: broken(request, "500", late=True)
    with plain_client() as client:
        reply = client.post(proxy.url + PATHS[RESPONSES], json=question(RESPONSES, f"{served}/m", stream=True))
    response = json.loads(reply.text.rpartition("data: ")[2])["response"]
    assert (response["status"], response["store"]) == ("failed", False)
