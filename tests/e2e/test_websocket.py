"""Responses over WebSocket, with OpenAI's SDK and with a plain client."""

import json
from contextlib import contextmanager

import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.faults import joined, with_constants
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.proxy import PROVIDER_KEY, routes_to, wait_until
from tests.support.replies import Answer, Call
from tests.support.server import STALL, Raw

PROVIDERS = (RESPONSES, CHAT, MESSAGES)
ENDS = ("response.completed", "response.incomplete", "response.failed", "error")
READ = {"type": "function", "name": "read", "parameters": {"type": "object", "properties": {}}}
MODEL = f"{CHAT}/m"


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider)
    fallback = [{"provider": MESSAGES, "upstream_model": "second"}]
    routes["routes"].append({"model": "two", "provider": CHAT, "upstream_model": "first", "fallback": fallback})
    return start_proxy(routes)


@contextmanager
def opened(proxy, **options):
    with connect(f"ws://127.0.0.1:{proxy.port}/v1/responses", proxy=None, max_size=None, **options) as socket:
        yield socket


def create(socket, text="Hello", **fields):
    socket.send(json.dumps({"type": "response.create", "model": MODEL, "store": False, "input": text} | fields))


def until_end(socket):
    events = [json.loads(socket.recv(10))]
    while events[-1]["type"] not in ENDS:
        events.append(json.loads(socket.recv(10)))
    return events


def turn(socket, text="Hello", **fields):
    """The response, or the error message."""
    create(socket, text, **fields)
    last = until_end(socket)[-1]
    return last.get("response", last)


def said(response):
    return "".join(part["text"] for item in response["output"] for part in item.get("content") or ())


def cause(error):
    assert error["type"] == "error"
    return error["status"], error["error"]["code"]


@pytest.mark.parametrize("protocol", PROVIDERS)
def test_the_sdk_runs_a_tool_loop_and_sends_only_what_is_new(proxy, provider, protocol):
    answers = iter([Answer("Let me look.", calls=[Call("read", {}, "call_abcdefghijklmnop")]), Answer("It says hi.")])
    provider.script = lambda request: next(answers)
    asked = {"model": f"{protocol}/m", "store": False, "tools": [READ]}
    with openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="any").responses.connect() as connection:

        def respond(**fields):
            connection.response.create(**asked, **fields)
            return next(event.response for event in connection if event.type in ENDS)

        first = respond(input="Read it.")
        output = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "hi there"}
        second = respond(input=[output], previous_response_id=first.id)
    assert (second.output_text, second.previous_response_id) == ("It says hi.", first.id)
    sent = json.dumps(provider.requests[1].body)
    assert sent.index("Read it.") < sent.index("Let me look.") < sent.index("hi there")
    assert "previous_response_id" not in sent


def test_a_client_behind_https_proxy_is_served_and_each_turn_is_logged(proxy, provider):
    secure = {"proxy": proxy.url, "ssl": proxy.ssl_context()}
    with connect("wss://api.openai.com/v1/responses", **secure) as socket:
        assert said(turn(socket, model=f"{MESSAGES}/over-tls")) == "Hello from the provider."
        assert said(turn(socket, model=f"{CHAT}/routed-anew")) == "Hello from the provider."
    assert [request.protocol for request in provider.requests] == [MESSAGES, CHAT]
    proxy.wait_for_log(f"to={CHAT}/routed-anew")


def test_a_warm_up_asks_no_provider_and_its_input_begins_the_history(proxy, provider):
    with opened(proxy) as socket:
        warm = turn(socket, [{"role": "developer", "content": "Be brief."}], generate=False)
        assert (warm["status"], warm["output"], provider.requests) == ("completed", [], [])
        turn(socket, previous_response_id=warm["id"])
    assert [message["content"] for message in provider.requests[0].body["messages"]] == ["Be brief.", "Hello"]


def test_a_history_ends_with_its_connection_and_is_never_stored(proxy, provider):
    with opened(proxy) as socket, opened(proxy) as other:
        first = turn(socket, "A secret of the socket.")
        assert cause(turn(other, previous_response_id=first["id"])) == (400, "previous_response_not_found")
        assert said(turn(other)) == "Hello from the provider."
    assert not any(b"secret of the socket" in path.read_bytes() for path in proxy.home.rglob("store.*"))


def test_a_stored_response_can_be_continued_on_any_connection_and_then_from_memory(proxy, provider):
    with opened(proxy) as socket:
        first = turn(socket, "One", store=True)
    with opened(proxy) as socket:
        second = turn(socket, "Two", previous_response_id=first["id"])
        third = turn(socket, "Three", previous_response_id=second["id"])
    assert third["previous_response_id"] == second["id"]
    assert [each["content"] for each in provider.requests[2].body["messages"][::2]] == ["One", "Two", "Three"]


def test_a_continuation_that_fails_forgets_its_parent(proxy, provider):
    stray = [{"type": "function_call_output", "call_id": "call_unknown", "output": "?"}]
    with opened(proxy) as socket:
        first = turn(socket)
        assert cause(turn(socket, stray, previous_response_id=first["id"])) == (400, "invalid_request_error")
        assert cause(turn(socket, previous_response_id=first["id"])) == (400, "previous_response_not_found")
    assert len(provider.requests) == 1


def test_an_output_may_answer_a_call_far_back_in_the_history(proxy, provider):
    call = {"type": "function_call", "call_id": "call_far_back", "name": "read", "arguments": "{}"}
    long_reasoning = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm. " * 20_000}]}
    output = {"type": "function_call_output", "call_id": "call_far_back", "output": "hi there"}
    with opened(proxy) as socket:
        first = turn(socket, [{"role": "user", "content": "Read it."}, call, long_reasoning], generate=False)
        assert turn(socket, [output], previous_response_id=first["id"], tools=[READ])["status"] == "completed"
    assert provider.requests[0].body["messages"][-1]["content"] == "hi there"


def test_empty_turns_add_nothing_to_the_history(proxy, provider):
    with opened(proxy) as socket:
        empty = turn(socket, [], generate=False)
        first = turn(socket, "One", previous_response_id=empty["id"], generate=False)
        assert turn(socket, [], previous_response_id=first["id"])["status"] == "completed"
    assert [message["content"] for message in provider.requests[0].body["messages"]] == ["One"]


def test_after_a_compaction_the_history_is_its_summary(proxy, provider):
    answers = iter([Answer("A long answer."), Answer("In short."), Answer("Go on.")])
    provider.script = lambda request: next(answers)
    with opened(proxy) as socket:
        first = turn(socket, "The task.")
        compacted = turn(socket, [{"type": "compaction_trigger"}], previous_response_id=first["id"])
        assert said(turn(socket, "Next.", previous_response_id=compacted["id"])) == "Go on."
    sent = json.dumps(provider.requests[2].body)
    assert "The task." in sent and "In short." in sent and "A long answer." not in sent


def test_lanes_run_side_by_side_and_each_in_order(proxy, provider):
    def script(request):
        text = request.body["messages"][-1]["content"]
        return Raw([0.5 if text == "slow" else 0.0, *request.frames(Answer(text))])

    provider.script = script
    with opened(proxy) as socket:
        create(socket, "slow", stream_id="a")
        create(socket, "after", stream_id="a")
        create(socket, "beside", stream_id="b")
        turns = [until_end(socket) for _ in range(3)]
    assert [(said(events[-1]["response"]), {event["stream_id"] for event in events}) for events in turns] == [
        ("beside", {"b"}),
        ("slow", {"a"}),
        ("after", {"a"}),
    ]


def test_a_turn_fails_over_and_a_providers_error_keeps_its_status_and_wait(proxy, provider):
    def script(request):
        if request.body["model"] == "second":
            return Answer("From the fallback.")
        return request.error(429, f"Slow down, {PROVIDER_KEY}.", headers={"retry-after": "3"})

    provider.script = script
    with opened(proxy) as socket:
        assert said(turn(socket, model="two")) == "From the fallback."
        error = turn(socket, stream_id="x")
    assert (error["status"], error["headers"]["retry-after"], error["stream_id"]) == (429, "3", "x")
    assert error["error"]["message"] == "Slow down, [hidden]."


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("not json", (400, "invalid_request_error")),
        (b"[1]", (400, "invalid_request_error")),
        ('{"type": "response.steer"}', (400, "unsupported_event_type")),
        ('{"type": "response.create"}', (400, "invalid_request_error")),
        ('{"type": "response.create", "model": "nowhere"}', (404, "model_not_found")),
        ('{"type": "response.create", "model": "demo", "input": 1}', (400, "invalid_request_error")),
        ('{"type": "response.create", "model": "demo", "background": true}', (400, "invalid_request_error")),
        ('{"type": "response.create", "model": "demo", "stream_id": "a\\"b"}', (400, "invalid_stream_id")),
    ],
)
def test_a_bad_message_gets_an_error_with_a_status_and_the_socket_lives_on(proxy, provider, message, expected):
    with opened(proxy) as socket:
        socket.send(message)
        assert cause(until_end(socket)[-1]) == expected
        assert socket.ping().wait(5)
        assert said(turn(socket)) == "Hello from the provider."


def test_a_connection_takes_32_lanes(proxy):
    with opened(proxy) as socket:
        for lane in range(32):
            assert turn(socket, generate=False, stream_id=str(lane))["status"] == "completed"
        assert cause(turn(socket, generate=False, stream_id="more")) == (400, "websocket_stream_limit_reached")


def test_codexs_headers_for_one_turn_are_headers_again(start_proxy, provider):
    proxy = start_proxy(routes_to(provider, {"dialect": "full"}))
    lite = "x-openai-internal-codex-responses-lite"
    metadata = {f"ws_request_header_{lite.replace('-', '_')}": "true", "ws_request_header_x_codex_a": "b\r\nc: d"}
    provider.rules = "vendor"
    try:
        with opened(proxy, additional_headers={"openai-beta": "responses_websockets=2026-02-06"}) as socket:
            turn(socket, model=f"{RESPONSES}/m", client_metadata=metadata)
    finally:
        provider.rules = "third_party"
    headers = provider.requests[0].headers
    assert (headers[lite], "openai-beta" in headers, "c" in headers) == ("true", False, False)


def test_closing_the_socket_cancels_the_providers_request(proxy, provider):
    provider.script = lambda request: Raw([*request.frames(Answer("Hello there"))[:3], STALL])
    with opened(proxy) as socket:
        create(socket, model=f"{CHAT}/left")
        socket.recv(10)
    wait_until(lambda: any("/left" in line and "status=499" in line for line in proxy.log.splitlines()), "the log line")


def test_a_web_page_may_not_open_one(proxy):
    with pytest.raises(InvalidStatus, match="403"), opened(proxy, origin="https://page.example"):
        pass


def test_memory_message_size_and_lifetime_have_limits(start_proxy, provider, tmp_path):
    limits = [
        *with_constants(tmp_path, "gateway.socket_memory", {"MAX_BYTES": 10_000}),
        *with_constants(tmp_path, "ingress.body", {"MAX_REQUEST_BYTES": 1 << 20}),
        *with_constants(tmp_path, "mitm.websocket", {"LIFETIME_SECONDS": 3}),
    ]
    proxy = start_proxy(joined(routes_to(provider)), args=limits)
    with opened(proxy) as socket, opened(proxy) as other:
        first = turn(socket, "a" * 6000)
        second = turn(other, "b" * 6000)
        assert cause(turn(socket, previous_response_id=first["id"])) == (400, "previous_response_not_found")
        assert turn(other, previous_response_id=second["id"])["status"] == "completed"
        assert cause(turn(other, "c" * (1 << 20)))[0] == 413
        with pytest.raises(ConnectionClosed, match="1009"):
            other.recv(5)
        assert cause(until_end(socket)[-1]) == (400, "websocket_connection_limit_reached")
        with pytest.raises(ConnectionClosed, match="1000"):
            socket.recv(5)
