"""Past a limit, a clear refusal in bounded memory. Below it, the request or reply goes through."""

import json
import sys
import zlib
from functools import cache
from itertools import chain, repeat

import brotli
import pytest

from crosswire.protocol.compression import zstd
from tests.support import replies
from tests.support.faults import FIRST_TOKEN, megabytes, reset_peak, split_stream
from tests.support.outcomes import ask, outcome_of, plain_client
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.proxy import routes_to
from tests.support.replies import Answer
from tests.support.server import Raw
from tests.support.sockets import connect

MIB = 1 << 20
LIMIT = 64 * MIB
FILLER = b"a" * MIB
ENCODINGS = ("gzip", "zstd", "br")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the proxy's memory from /proc")


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    return start_proxy(routes_to(provider))


@pytest.fixture
def bounded(proxy):
    """Each flood is 512 MiB or more. Holding the limit's worth and one copy of it is allowed."""
    before = reset_peak(proxy)
    yield
    assert megabytes(proxy, "VmHWM") - before < 200


@cache
def bomb(encoding, start=b""):
    if encoding == "br":
        packer = brotli.Compressor(quality=1)
        pack, finish = packer.process, packer.finish
    else:
        packer = zlib.compressobj(1, wbits=31) if encoding == "gzip" else zstd.ZstdCompressor()
        pack, finish = packer.compress, packer.flush
    return b"".join(map(pack, [start, *repeat(FILLER, 512)])) + finish()


def post(proxy, protocol, content, headers=()):
    with plain_client() as client:
        return outcome_of(protocol, client.post(proxy.url + PATHS[protocol], content=content, headers=dict(headers)))


def head(proxy, protocol, framing):
    return f"POST {PATHS[protocol]} HTTP/1.1\r\nhost: 127.0.0.1:{proxy.port}\r\n{framing}\r\n\r\n".encode()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_request_that_declares_too_much_is_refused_before_its_body(proxy, protocol):
    with connect(proxy) as client, client.makefile("rb") as reply:
        client.sendall(head(proxy, protocol, f"content-length: {LIMIT + 1}"))
        assert reply.readline().startswith(b"HTTP/1.1 413")


def test_a_client_that_reads_only_after_sending_everything_still_hears_the_refusal(proxy, bounded):
    outcome = post(proxy, MESSAGES, b" " * (LIMIT + 1))
    assert outcome.status == 413
    assert "64 MiB" in outcome.error


def test_a_chunked_request_is_refused_as_it_passes_the_limit(proxy, provider, bounded):
    outcome = post(proxy, CHAT, repeat(FILLER, 512))
    assert (outcome.status, provider.requests) == (413, [])


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_request_is_measured_after_decompression(proxy, bounded, encoding):
    outcome = post(proxy, RESPONSES, bomb(encoding, b'{"'), {"content-encoding": encoding})
    assert outcome.status == 413
    assert "64 MiB" in outcome.error


@pytest.mark.parametrize(("size", "status"), [(LIMIT, 200), (LIMIT + 1, 413)])
def test_the_request_limit_is_exact(proxy, size, status):
    content = json.dumps(question(MESSAGES, f"{CHAT}/m")).encode().ljust(size)
    assert post(proxy, MESSAGES, zstd.compress(content), {"content-encoding": "zstd"}).status == status


@pytest.mark.parametrize("served", PROTOCOLS)
@pytest.mark.parametrize("depth", [190, 201, 1_000_000])
def test_nesting_is_refused_past_200_levels(proxy, depth, served):
    tool = {"name": "deep", "input_schema": {"type": "object", "default": "HERE"}}
    content = json.dumps(question(MESSAGES, f"{served}/m") | {"tools": [tool]})
    outcome = post(proxy, MESSAGES, content.replace('"HERE"', "[" * depth + "]" * depth))
    assert outcome.status == (200 if depth < 200 else 400), outcome.error
    assert depth < 200 or "200 levels" in outcome.error


def test_a_reply_that_is_nested_too_deep_is_an_error(proxy, provider):
    provider.script = lambda _: Raw([b'data: {"choices": %b\n\n' % (b"[" * 100_000)])
    assert "200 levels" in ask(proxy, MESSAGES, f"{CHAT}/m").error


@pytest.mark.parametrize(
    ("start", "status", "expected"),
    [
        (b'data: {"', 200, "one event is larger than 64 MiB"),
        (b'{"', 200, "it is larger than 64 MiB"),
        (b"<html>", 503, "HTTP 503"),
    ],
    ids=["event", "whole", "error"],
)
def test_an_endless_reply_is_cut_off(proxy, provider, bounded, start, status, expected):
    provider.script = lambda _: Raw(chain([start], repeat(FILLER, 512)), status)
    assert expected in ask(proxy, MESSAGES, f"{CHAT}/m").error
    assert provider.requests[0].abandoned.wait(10)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("status", "expected"), [(200, "larger than 64 MiB"), (503, "HTTP 503")])
def test_a_reply_is_measured_after_decompression(proxy, provider, bounded, encoding, status, expected):
    provider.script = lambda _: Raw([bomb(encoding, b'{"')], status, {"content-encoding": encoding})
    assert expected in ask(proxy, MESSAGES, f"{CHAT}/m").error


def test_an_endless_stream_of_good_events_is_cut_off(proxy, provider):
    def script(request):
        opening, token, _ = split_stream(request)
        return Raw(chain([opening], repeat(token.replace(FIRST_TOKEN.encode(), FILLER), 512)))

    provider.script = script
    assert "larger than 256 MiB" in ask(proxy, MESSAGES, f"{CHAT}/m", stream=False).error


def test_endless_white_space_is_cut_off(proxy, provider, bounded):
    provider.script = lambda _: Raw(repeat(b" " * MIB, 512))
    assert "larger than" in ask(proxy, MESSAGES, f"{CHAT}/m", stream=False).error


def test_an_event_the_size_of_an_image_goes_through(proxy, provider):
    text = "a" * (10 * MIB)
    provider.script = lambda _: Raw(replies.frames(CHAT, Answer(text)))
    assert len(ask(proxy, MESSAGES, f"{CHAT}/m").text) == len(text)
