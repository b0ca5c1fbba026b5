"""Requests as clients really send them, and bad ones."""

import json
import re

import pytest
from mitmproxy import io
from mitmproxy.net.encoding import encode

from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.proxy import routes_to
from tests.support.replies import Answer
from tests.support.server import Raw
from tests.support.surroundings import connect, direct, error_of, exchange, said, through

HELLO = "Hello from the provider."

each_client = pytest.mark.parametrize("protocol", PROTOCOLS)
each_provider = pytest.mark.parametrize("theirs", PROTOCOLS)


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider)
    proxy = start_proxy(routes)
    routes["providers"] |= {
        "keyless": {"protocol": CHAT, "base_url": provider.url, "api_key": "${NOT_SET_KEY}"},
        "loop": {"protocol": CHAT, "base_url": proxy.url},
        "named-loop": {"protocol": CHAT, "base_url": f"http://localhost:{proxy.port}"},
        "ollama": {"protocol": CHAT, "base_url": provider.url, "api_key": "ollama"},
    }
    routes["routes"] += [{"model": name, "provider": name} for name in ("keyless", "loop", "named-loop", "ollama")]
    routes["routes"].append({"model": "picky", "provider": CHAT, "request_protocol": RESPONSES})
    proxy.write_routes(routes)
    return proxy


@pytest.fixture(scope="module")
def client(proxy):
    with direct(proxy) as client:
        yield client


def encoded(protocol, model=f"{CHAT}/m", stream=False):
    return json.dumps(question(protocol, model, stream=stream)).encode()


@each_client
@pytest.mark.parametrize("form", ["{}", "/v1{}/", "/api/v4/x{}?a=b&c=/models", "/v1beta{}", "/threads/v1{}", "//v1{}"])
def test_the_protocol_is_known_by_the_end_of_the_path(client, proxy, protocol, form):
    url = proxy.url + form.format(PATHS[protocol].removeprefix("/v1"))
    assert said(client.post(url, content=encoded(protocol))) == HELLO


@pytest.mark.parametrize("encoding", ["gzip", "zstd", "br", "deflate", "GZIP", "identity"])
def test_a_compressed_body_is_read(client, provider, encoding):
    body = encode(encoded(RESPONSES), encoding.lower())
    assert said(client.post(PATHS[RESPONSES], content=body, headers={"content-encoding": encoding})) == HELLO
    assert "content-encoding" not in provider.requests[0].headers


def test_a_body_saved_with_a_bom_and_sent_in_chunks_is_read(client):
    assert said(client.post(PATHS[CHAT], content=iter([b"\xef\xbb\xbf", encoded(CHAT), b"\r\n"]))) == HELLO


@each_client
@pytest.mark.parametrize(
    ("body", "encoding", "cause"),
    [
        (b"", "identity", "invalid JSON"),
        (b'{"model": "m", ', "identity", "invalid JSON"),
        (b'{"model": "\xff"}', "identity", "invalid JSON"),
        (b"[" * 5000, "identity", "nested"),
        (b"[]", "identity", "JSON object"),
        (b"{}", "identity", "model"),
        (b'{"model": 5}', "identity", "model"),
        (json.dumps({"model": "m" * 5000}).encode(), "identity", "longer than"),
        (b"{}", "gzip", "gzip"),
        (b"not zstd", "zstd", "zstd"),
        (b"{}", "rot13", "rot13"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_an_unreadable_body_is_a_400_that_names_the_cause(client, protocol, body, encoding, cause):
    reply = client.post(PATHS[protocol], content=body, headers={"content-encoding": encoding})
    assert cause in error_of(reply, protocol, 400)["message"]


@each_client
@each_provider
@pytest.mark.parametrize("turns", [5, {"role": "user"}, [5], [None]], ids=str)
def test_a_wrong_shape_is_a_400_that_names_the_field(client, provider, protocol, theirs, turns):
    field = "input" if protocol == RESPONSES else "messages"
    reply = client.post(PATHS[protocol], json=question(protocol, f"{theirs}/m") | {field: turns})
    assert field in error_of(reply, protocol, 400)["message"]
    assert not provider.requests


def test_what_would_change_the_answer_is_refused_with_its_path(client):
    reply = client.post(PATHS[CHAT], json=question(CHAT, f"{MESSAGES}/m") | {"n": 2})
    assert error_of(reply, CHAT, 400)["param"] == "n"


@pytest.mark.parametrize("protocol", [CHAT, MESSAGES])
@pytest.mark.parametrize(
    ("model", "status", "words"),
    [
        ("unknown", 404, "`unknown`.*routes: .*ollama, picky"),
        ("picky", 400, "route `picky` has `request_protocol: openai_responses`"),
        ("keyless", 400, "`keyless` needs the environment variable NOT_SET_KEY"),
        ("loop", 502, "Crosswire's own"),
        ("named-loop", 502, "Crosswire's own"),
    ],
)
def test_a_model_that_cannot_be_served_is_an_error_that_says_why(client, provider, protocol, model, status, words):
    reply = client.post(PATHS[protocol], json=question(protocol, model, stream=True))
    assert re.search(words, error_of(reply, protocol, status)["message"])
    assert not provider.requests


@each_client
@each_provider
@pytest.mark.parametrize("reply", [b"<html>Sign in</html>", b"\x00\xff", b"{}", b""])
def test_a_providers_garbage_is_a_502(client, provider, protocol, theirs, reply):
    provider.script = lambda request: Raw([reply], headers={"content-type": "text/html"})
    assert error_of(client.post(PATHS[protocol], json=question(protocol, f"{theirs}/m")), protocol, 502)


@each_client
@pytest.mark.parametrize("stream", [False, True])
def test_the_demo_model_answers_through_translation_with_no_provider(client, provider, protocol, stream):
    text = said(client.post(PATHS[protocol], json=question(protocol, "demo", stream=stream)))
    assert "wiring check, not a model" in text and "1 message" in text and protocol not in text
    assert not provider.requests


def test_another_path_or_method_is_a_404_that_lists_the_endpoints(client):
    for reply in client.get("/v1"), client.get(PATHS[CHAT]), client.post("/v1/embeddings", json={}):
        assert PATHS[CHAT] in error_of(reply, CHAT, 404)["message"]


def test_a_client_that_expects_100_continue_gets_it(proxy):
    body = encoded(CHAT)
    with connect(proxy) as connection, connection.makefile("rb") as replies:
        head = f"Host: localhost\r\nExpect: 100-continue\r\nConnection: close\r\nContent-Length: {len(body)}"
        connection.sendall(f"POST {PATHS[CHAT]} HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert replies.readline().startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert HELLO.encode() in replies.read()


def test_an_http_1_0_client_gets_a_stream_with_no_chunks_that_ends_by_closing(proxy):
    body = encoded(CHAT, f"{MESSAGES}/m", stream=True)
    with connect(proxy) as connection, connection.makefile("rb") as replies:
        head = f"POST {PATHS[CHAT]} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        head, _, stream = replies.read().partition(b"\r\n\r\n")
    assert b"chunked" not in head and stream.startswith(b"data: ") and stream.endswith(b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("line", "body", "status"),
    [
        (f"POST {PATHS[CHAT]}", {"model": "unknown"}, 404),
        (f"POST {PATHS[CHAT]}", [], 400),
        ("POST /v1/embeddings", {"input": "x" * 500_000}, 404),
        ("GET /nothing", None, 404),
    ],
    ids=["model", "shape", "path", "bodiless"],
)
def test_a_connection_is_still_good_after_a_refusal(proxy, line, body, status):
    with connect(proxy) as connection:
        assert exchange(connection, line, body=body).status == status
        assert HELLO in exchange(connection, f"POST {PATHS[CHAT]}", body=question(CHAT, f"{CHAT}/m")).text


def test_reverse_mode_serves_models_and_passes_nothing_to_its_target(start_proxy, provider):
    proxy = start_proxy(routes_to(provider) | {"offline": False}, args=["--mode", f"reverse:{provider.url}"])
    with direct(proxy) as client:
        assert said(client.post(PATHS[MESSAGES], json=question(MESSAGES, f"{CHAT}/m", stream=True))) == HELLO
        assert client.get("/other").status_code == 404
        assert client.get("/healthz", headers={"host": "page.example"}).status_code == 403
    assert [request.path for request in provider.requests] == [PATHS[CHAT]]


def test_a_saved_flow_is_routed_and_translated_again_when_replayed(start_proxy, provider):
    recorder = start_proxy(routes_to(provider), args=["-w", "flows"])
    with through(recorder) as client:
        client.post(f"https://api.anthropic.com{PATHS[MESSAGES]}", json=question(MESSAGES, f"{CHAT}/m", stream=True))
    recorder.stop()
    provider.script = lambda request: Answer("Replayed")
    replayer = start_proxy(
        routes_to(provider), args=["-C", recorder.home / "flows", "-w", "flows", "--set", "keepserving"]
    )
    replayer.wait_for_log("status=200")
    replayer.stop()
    with (replayer.home / "flows").open("rb") as saved:
        [flow] = io.FlowReader(saved).stream()
    assert "Replayed" in flow.response.text and "message_stop" in flow.response.text
    assert provider.requests[1].body == provider.requests[0].body


def test_a_third_partys_responses_server_gets_the_type_of_each_message(client, provider):
    """llama.cpp refuses an assistant's message that has none."""
    turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    assert said(client.post(PATHS[RESPONSES], json={"model": f"{RESPONSES}/m", "input": turns}))
    assert provider.requests[0].body["input"][1]["type"] == "message"
