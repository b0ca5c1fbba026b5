"""What mitmweb says of live flows, fallbacks and edits, through the API that its page uses."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import httpx2
import pytest
from mitmproxy.io import FlowReader
from websockets.sync.client import connect

from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, question
from tests.support.proxy import PROVIDER_KEY, routes_to, wait_until
from tests.support.replies import Answer, Call, Usage
from tests.support.server import STALL, Raw
from tests.support.web import Web
from tests.translation import gemini

MODEL = f"{CHAT}/m"
STREAM = question(CHAT, MODEL, stream=True)
GEMINI_STREAM = f"/v1beta/models/{MODEL}:streamGenerateContent"
GEMINI_BODY = {"contents": [{"role": "user", "parts": [{"text": "Hello"}]}]}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = routes_to(provider)
    routes["providers"]["keys"] = routes["providers"][CHAT] | {"api_key": ["first-key-0123", "second-key-0123"]}
    routes["routes"].append({"model": "keys", "provider": "keys"})
    routes["providers"]["google"] = {"preset": "gemini", "base_url": provider.url, "api_key": PROVIDER_KEY}
    routes["routes"] += [{"model": "gemini-*", "provider": "google"}, {"model": "vectors", "provider": CHAT}]
    for name in ("outage", "hopeless"):
        routes["providers"][name] = routes["providers"][CHAT]
        fallback = [{"provider": MESSAGES, "upstream_model": f"{name}-second"}]
        routes["routes"].append({"model": name, "provider": name, "upstream_model": "first", "fallback": fallback})
    return start_proxy(routes, program="mitmweb")


@pytest.fixture
def web(proxy):
    web = Web(proxy)
    web.clear()
    yield web
    web.set(intercept=None)
    web.http.post("/flows/kill")


@pytest.fixture
def in_background():
    pool = ThreadPoolExecutor()
    yield pool.submit
    pool.shutdown(wait=False)


def ask(proxy, body=STREAM, path=PATHS[CHAT]):
    return httpx2.post(proxy.url + path, json=body, timeout=20)


def pause_before_the_end(provider, text="One two three. "):
    go_on = threading.Event()

    def script(request):
        frames = request.frames(Answer(f"{text}End"))
        last_word = next(place for place, frame in enumerate(frames) if b"End" in frame)
        return Raw([b"".join(frames[:last_word]), go_on, *frames[last_word:]])

    provider.script = script
    return go_on


def streaming(web, text="three."):
    flow = web.wait_for(lambda flow: "streaming…" in flow["comment"], "the stream to begin")
    wait_until(lambda: text in web.view(flow, "response"), "its text")
    return flow


def edit(web, flow, **changes):
    web.http.put(f"/flows/{flow['id']}", json=changes).raise_for_status()


def saved_flows(web):
    return list(FlowReader(BytesIO(web.http.get("/flows/dump").content)).stream())


def test_a_silent_provider_is_named_and_can_be_aborted(proxy, provider, web, in_background):
    provider.script = lambda request: Raw([STALL])
    reply = in_background(ask, proxy)
    flow = web.wait_for(lambda flow: flow["comment"] == f"{MODEL} → {MODEL} · waiting…", "the provider's name")
    assert flow["marked"] == "⏳"
    web.act(flow, "kill")
    with pytest.raises(httpx2.RemoteProtocolError):
        reply.result()
    assert provider.requests[0].abandoned.wait(2)
    assert "failed with 499 aborted" in web.finished()["comment"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *((PATHS[protocol], question(protocol, MODEL, stream=True)) for protocol in PROTOCOLS),
        (f"{GEMINI_STREAM}?alt=sse", GEMINI_BODY),
        (GEMINI_STREAM, GEMINI_BODY),
    ],
)
def test_a_live_stream_shows_its_text_and_is_saved_with_it(proxy, provider, web, in_background, path, body):
    go_on = pause_before_the_end(provider, f"One {PROVIDER_KEY} three. ")
    reply = in_background(ask, proxy, body, path)
    flow = streaming(web)
    assert re.search(r"▶ assistant\n    One \[hidden\] three\. ?\n\n■ streaming…$", web.view(flow, "response"))
    assert "▶ user\n    Hello" in web.view(flow, "request")
    dump = web.http.get("/flows/dump").content
    go_on.set()
    assert "End" in reply.result().text
    assert "three. End\n\n■ end: finished" in web.view(web.finished(), "response")

    assert PROVIDER_KEY.encode() not in dump
    web.http.post("/flows/dump", content=dump).raise_for_status()
    flow = web.wait_for(lambda flow: "saved while under way" in flow["comment"], "the saved flow")
    assert not flow["marked"]
    for name in ("conversation", "provider conversation"):
        assert "One [hidden] three." in web.view(flow, "response", name)


def test_a_long_live_stream_shows_its_end_and_is_saved_whole(proxy, provider, web, in_background):
    go_on = pause_before_the_end(provider, "First " + "a-long-word-of-many-parts " * 2000 + "three. ")
    reply = in_background(ask, proxy)
    streaming(web)
    flow = web.wait_for(lambda flow: flow["response"]["contentLength"], "an update")
    assert flow["response"]["contentLength"] < 70_000
    assert len(web.view(flow, "response")) < 21_000
    assert saved_flows(web)[0].response.content.count(b"a-long-word") == 2000
    go_on.set()
    assert web.view(web.finished(), "response", "raw") == reply.result().text


def test_every_request_that_a_fallback_answers_says_why(proxy, provider, web):
    provider.script = lambda request: request.error(503, "Busy.") if request.body["model"] == "first" else Answer("Hi")
    ask(proxy, question(CHAT, "outage"))
    assert f"1. outage/first failed with 503: Busy.\n    2. {MESSAGES}/" in web.view(web.finished(), "response")
    ask(proxy, question(CHAT, "outage", "Another conversation"))
    flow = web.finished()
    assert flow["marked"] == "🔁"
    assert " · passed over outage · " in flow["comment"]
    assert "1. outage/first was passed over: it is cooling down" in web.view(flow, "response")


def test_the_key_that_failed_is_named_by_its_number(proxy, provider, web):
    provider.script = lambda request: request.error(401, "Bad key.") if len(provider.requests) == 1 else Answer("Hi")
    ask(proxy, question(CHAT, "keys"))
    number = 1 + ("second" in provider.requests[0].headers["authorization"])
    assert f" · after keys (key {number}) 401 · " in web.finished()["comment"]


def test_when_all_fail_each_status_stands_with_its_provider(proxy, provider, web):
    provider.script = lambda request: request.error(429 if request.body["model"] == "first" else 500, "No.")
    assert ask(proxy, question(CHAT, "hopeless")).status_code == 429
    said = web.finished()["comment"]
    assert said.startswith("hopeless → hopeless/first · failed with 429")
    assert f" · tried hopeless 429, {MESSAGES} 500 · " in said


def test_losses_gives_the_reason_for_a_refusal(proxy, web):
    ask(proxy, question(CHAT, f"{MESSAGES}/m") | {"n": 2})
    flow = web.finished()
    assert re.fullmatch(r"▶ This request was refused, .*\n    n: .+", web.view(flow, "request", "losses"))
    assert "loss" not in flow["comment"]


def test_a_repair_is_not_counted_as_a_loss(proxy, provider, web):
    provider.script = lambda request: Answer(calls=[Call("Read", {})])
    tools = [{"name": "read", "input_schema": {"type": "object"}}]
    assert ask(proxy, question(MESSAGES, MODEL) | {"tools": tools}, PATHS[MESSAGES]).status_code == 200
    flow = web.finished()
    assert " · 1 repair · 0 losses · " in flow["comment"]
    assert web.view(flow, "response", "losses").startswith("Nothing was lost.\n\n▶ repaired tool calls\n    ")
    assert "▶ repaired tool calls" in web.view(flow, "response")


def test_the_providers_headers_are_shown_without_credentials(proxy, provider, web):
    headers = {"x-request-id": "r1", "set-cookie": "session=abc", "x-echo": PROVIDER_KEY}
    provider.script = lambda request: request.error(400, "No.", headers=headers)
    ask(proxy)
    shown = web.view(web.finished(), "response", "provider headers")
    assert re.search(r"▶ sent\n    POST /v1/chat/completions\n.*authorization: \[hidden\].*▶ answered 400", shown, re.S)
    for line in ("x-request-id: r1", "set-cookie: [hidden]", "x-echo: [hidden]"):
        assert line in shown
    dump = web.http.get("/flows/dump").content
    assert b"x-echo: [hidden]" in dump
    assert PROVIDER_KEY.encode() not in dump


@pytest.mark.parametrize("reverts_while_live", [False, True])
def test_revert_undoes_a_live_edit_and_keeps_the_reply(proxy, provider, web, in_background, reverts_while_live):
    go_on = pause_before_the_end(provider)
    reply = in_background(ask, proxy)
    flow = streaming(web)
    edit(web, flow, marked=":star:", comment=f"Mine: {flow['comment']}")
    if reverts_while_live:
        web.act(flow, "revert")
    go_on.set()
    assert reply.result().text.endswith("[DONE]\n\n")
    if not reverts_while_live:
        assert re.match("Mine: .* 20 out", web.finished()["comment"])
        wait_until(lambda: saved_flows(web)[0].modified(), "the flow to settle")
        web.act(flow, "revert")
    flow = web.finished()
    assert (flow["marked"], flow["modified"]) == ("", False)
    assert flow["comment"].startswith(f"{MODEL} → {MODEL} · 100 in")
    for name in ("conversation", "provider conversation"):
        assert "One two three. End" in web.view(flow, "response", name)


def test_edit_revert_and_resume_sends_the_request_as_it_came(proxy, provider, web, in_background):
    web.set(intercept="~q")
    reply = in_background(ask, proxy, question(CHAT, MODEL, f"Repeat {PROVIDER_KEY}"))
    flow = web.wait_for(lambda flow: flow["intercepted"], "the interception")
    edit(web, flow, request={"content": json.dumps(question(CHAT, MODEL, "Edited"))})
    web.act(flow, "revert")
    web.act(flow, "resume")
    assert reply.result().status_code == 200
    assert provider.requests[0].body["messages"][0]["content"] == f"Repeat {PROVIDER_KEY}"


def test_a_replay_renews_the_figures_beside_a_note_and_can_be_reverted(proxy, provider, web):
    ask(proxy)
    flow = web.finished()
    first = flow["comment"]
    edit(web, flow, comment=f"{first} (slow)")
    provider.script = lambda request: Answer("Again.", usage=Usage(100, 77))
    web.act(flow, "replay")
    flow = web.wait_for(lambda flow: "77 out" in flow["comment"], "the replay")
    assert flow["comment"] == first.replace("20 out", "77 out") + " (slow)"
    wait_until(lambda: web.flows()[0]["modified"], "the replay to end")
    web.act(flow, "revert")
    assert web.finished()["comment"] == first
    assert "Hello from the provider." in web.view(flow, "response", "provider conversation")


def test_a_replay_is_live_too_and_aborting_it_does_not_block_the_next(proxy, provider, web):
    ask(proxy)
    flow = web.finished()
    go_on = pause_before_the_end(provider)
    web.act(flow, "replay")
    web.act(streaming(web), "kill")
    web.wait_for(lambda flow: "aborted" in flow["comment"], "the abort")
    provider.script = lambda request: Answer("Again.")
    # mitmproxy takes a moment to let go of the aborted replay, and ignores the button until then.
    wait_until(lambda: len(provider.requests) > 2 or web.act(flow, "replay"), "the provider to be asked again")
    go_on.set()
    assert not web.wait_for(lambda flow: "20 out" in flow["comment"], "the next replay")["marked"]


def test_a_websocket_turn_is_a_conversation_and_can_be_aborted(proxy, provider, web):
    go_on = pause_before_the_end(provider)
    turn = json.dumps({"type": "response.create", "model": MODEL, "store": False, "input": "Over a socket"})
    with connect(f"ws://127.0.0.1:{proxy.port}/v1/responses", proxy=None) as socket:
        socket.send(turn)
        flow = streaming(web)
        assert "▶ user\n    Over a socket" in web.view(flow, "request")
        web.act(flow, "kill")
        while json.loads(socket.recv(10))["type"] != "error":
            pass
        go_on.set()
        socket.send(turn)
        flow = web.wait_for(lambda flow: "20 out" in flow["comment"], "the next turn")
    assert "▶ assistant\n    One two three. End" in web.view(flow, "response")


def test_a_gemini_provider_reads_as_a_conversation(proxy, provider, web):
    provider.script = lambda request: Raw.json(gemini.chunk({"text": "Hi there."}, reason="STOP"))
    ask(proxy, question(CHAT, "gemini-2.5-pro")).raise_for_status()
    flow = web.finished()
    assert "▶ user\n    Hello" in web.view(flow, "request", "provider conversation")
    assert "▶ assistant\n    Hi there." in web.view(flow, "response", "provider conversation")
    assert "x-goog-api-key: [hidden]" in web.view(flow, "request", "provider headers")


def test_embeddings_have_a_comment_and_are_shown_as_json(proxy, provider, web):
    provider.script = lambda request: Raw.json({"data": [], "usage": {"prompt_tokens": 7}})
    ask(proxy, {"model": "vectors", "input": "Hi"}, "/v1/embeddings").raise_for_status()
    flow = web.finished()
    assert flow["comment"].startswith(f"vectors → {CHAT}/vectors · embed · 7 in")
    assert json.loads(web.view(flow, "request"))["input"] == "Hi"


def test_unloading_the_script_leaves_mitmweb_as_it_was(start_proxy, provider):
    web = Web(start_proxy(routes_to(provider), program="mitmweb"))

    def changes():
        columns = web.http.get("/options").json()["web_columns"]
        return [
            "crosswire" in web.http.get("/").text,
            web.http.get("/crosswire/mitmweb.css").status_code == 200,
            "conversation" in web.http.get("/state").json()["contentViews"],
            columns["value"] != columns["default"],
        ]

    assert all(changes())
    web.set(scripts=[])
    assert not any(changes())
