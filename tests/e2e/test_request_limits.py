"""What a client sends costs a bounded amount, in a proxy that has 2 GB of address space."""

import gzip
import http.client
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import pytest
from hyperframe.frame import GoAwayFrame

from tests.support.faults import megabytes, reset_peak
from tests.support.protocols import CHAT, MESSAGES, PATHS, question
from tests.support.proxy import routes_to, wait_until
from tests.support.replies import Answer
from tests.support.server import STALL, Raw
from tests.support.sockets import Http2Client
from tests.support.surroundings import connect, direct, error_of, said

MIB = 1 << 20
HELLO = "Hello from the provider."
QUESTION = json.dumps(question(CHAT, f"{CHAT}/m")).encode()

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits and reads the proxy's memory")


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    import resource

    proxy = start_proxy(routes_to(provider))
    resource.prlimit(proxy.process.pid, resource.RLIMIT_AS, (2_000_000 << 10,) * 2)
    return proxy


@pytest.fixture
def bounded(proxy):
    before = reset_peak(proxy)
    yield
    assert megabytes(proxy, "VmHWM") - before < 40


def head(fields, protocol=CHAT):
    return f"POST {PATHS[protocol]} HTTP/1.1\r\nhost: 127.0.0.1\r\n{fields}\r\n\r\n".encode()


def whole(content=QUESTION):
    return head(f"content-length: {len(content)}") + content


def read_reply(connection):
    connection.settimeout(10)
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    reply.text = reply.read().decode()
    return reply


def test_a_head_past_the_limit_gets_431_in_the_clients_protocol(proxy):
    with connect(proxy) as connection:
        connection.sendall(head("x-token: a\r\n" * 22_000 + "content-length: 0", MESSAGES))
        reply = read_reply(connection)
    assert reply.status == 431 and json.loads(reply.text)["type"] == "error" and "64 KiB" in reply.text


def test_a_head_just_under_the_limit_is_served(proxy):
    with connect(proxy) as connection:
        connection.sendall(head("x-token: a\r\n" * 5400 + f"content-length: {len(QUESTION)}") + QUESTION)
        assert HELLO in read_reply(connection).text


@pytest.mark.parametrize(
    "start",
    [
        b"POST /",
        b"POST / HTTP/1.1\r\nx: ",
        head("transfer-encoding: chunked") + b"1;",
        head("transfer-encoding: chunked") + b"0\r\nx: ",
        whole(),
    ],
    ids=["target", "header", "chunk size", "trailer", "pipelined"],
)
def test_endless_bytes_outside_a_body_close_the_connection(proxy, provider, bounded, start):
    provider.script = lambda request: Raw([STALL])
    with connect(proxy) as connection, pytest.raises(ConnectionError):
        connection.settimeout(5)
        connection.sendall(start)
        for _ in range(64):
            connection.sendall(b"a" * MIB)


def test_pipelined_requests_are_each_answered_though_a_blank_line_parts_them(proxy):
    last = head(f"connection: close\r\ncontent-length: {len(QUESTION)}") + QUESTION
    with connect(proxy) as connection, connection.makefile("rb") as replies:
        connection.settimeout(10)
        connection.sendall(whole() + b"\r\n" + last)
        assert replies.read().count(HELLO.encode()) == 2


def test_a_chunked_request_with_a_trailer_is_served(proxy):
    chunks = b"%x\r\n%b\r\n0\r\nx-checksum: 1\r\n\r\n" % (len(QUESTION), QUESTION)
    with connect(proxy) as connection:
        for _ in range(2):
            connection.sendall(head("transfer-encoding: chunked\r\ntrailer: x-checksum") + chunks)
            assert HELLO in read_reply(connection).text


def test_an_open_stream_outlives_its_clients_graceful_goaway(proxy, provider):
    go_on = threading.Event()

    def script(request):
        frames = request.frames(Answer("one two three four five six"))
        return Raw([*frames[:3], go_on, *frames[3:]])

    provider.script = script
    with Http2Client(proxy) as client:
        stream = client.post(CHAT, question(CHAT, f"{CHAT}/m", stream=True))
        client.read_until(lambda: client.content[stream])
        client.socket.sendall(GoAwayFrame().serialize())
        threading.Timer(0.2, go_on.set).start()
        client.read_until(lambda: stream in client.ended)
        assert client.content[stream].endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(("value", "times"), [(b"{}", 1_000_000), (b"1", 6_000_000), (b'""', 20_000_000)])
@pytest.mark.parametrize("field", [b"messages", b"unknown"])
def test_too_many_json_values_are_refused(proxy, field, value, times):
    content = b'{"model": "%b/m", "%b": [%b1]}' % (CHAT.encode(), field, (value + b",") * times)
    with direct(proxy, {"content-encoding": "gzip"}) as client:
        reply = client.post(PATHS[CHAT], content=gzip.compress(content, 1))
    assert "350,000 JSON values" in error_of(reply, CHAT, 413)["message"]


def test_a_prompt_that_only_looks_like_many_values_is_served(proxy):
    turn = {"role": "user", "content": '{"a": [1, 2]}\\' * 300_000}
    with direct(proxy) as client:
        assert said(client.post(PATHS[CHAT], json={"model": f"{CHAT}/m", "messages": [turn]})) == HELLO


def test_uploads_that_together_pass_the_limit_get_503_until_some_end(proxy):
    def try_one_more():
        with connect(proxy) as connection:
            connection.sendall(whole(b" " * (20 * MIB)))
            return read_reply(connection)

    with ExitStack() as uploads:
        for _ in range(4):
            uploads.enter_context(connect(proxy)).sendall(head(f"content-length: {64 * MIB}") + b" " * (62 * MIB))
        reply = try_one_more()
        assert (reply.status, reply.headers["retry-after"]) == (503, "1")
    wait_until(lambda: try_one_more().status == 400, "room for another request")


@pytest.mark.parametrize("missing", [1, 0], ids=["unfinished", "unanswered"])
def test_abandoned_uploads_leave_nothing_behind(proxy, bounded, missing):
    upload = head(f"content-length: {4 * MIB + missing}") + b" " * (4 * MIB)
    for _ in range(70):
        with connect(proxy) as connection, suppress(ConnectionError):
            connection.sendall(upload)
            connection.shutdown(1)
            connection.recv(4096)
    with direct(proxy) as client:
        assert said(client.post(PATHS[CHAT], content=QUESTION)) == HELLO


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (PATHS[CHAT], {"messages": [{"role": "user", "content": "a"}] * 40_001}),
        (PATHS[MESSAGES], {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}] * 40_000}]}),
        ("/v1/responses", {"tools": [{"type": "namespace", "tools": [{"name": "f"}] * 40_000}]}),
        ("/v1beta/models/m:generateContent", {"tools": [{"function_declarations": [{"name": "f"}] * 40_000}]}),
        ("/v1beta/models/m:generateContent", {"contents": {"parts": [{"text": "a"}] * 40_001}}),
    ],
)
def test_too_many_messages_parts_or_tools_get_413(proxy, path, fields):
    reply = httpx2.post(proxy.url + path, json={"model": f"{CHAT}/m", **fields}, trust_env=False)
    assert reply.status_code == 413
    assert "40,000 messages, parts and tools" in reply.text


def test_history_from_the_store_counts_against_the_budget(proxy, provider):
    def post(items):
        body = {"model": f"{CHAT}/m", "input": items, "store": isinstance(items, str)}
        return httpx2.post(proxy.url + "/v1/responses", json=body, trust_env=False, timeout=30)

    provider.script = lambda _: Answer("é" * 100_000)
    reference = {"type": "item_reference", "id": post("Hi").json()["output"][0]["id"]}
    items = [reference] * 300 + [{"role": "user", "content": "Go on."}]  # 60 MB, which counts twice.
    release = threading.Event()
    provider.reset(lambda request: Raw([release, *request.frames(Answer("Done."))]))
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(post, items) for _ in range(2)]
        try:
            wait_until(lambda: len(provider.requests) == 2, "both requests to reach the provider", 30)
            assert post(items).status_code == 503
        finally:
            release.set()
    assert [reply.result().status_code for reply in held] == [200, 200]
