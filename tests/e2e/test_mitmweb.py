import base64
import gzip
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.provider import Provider
from tests.support.proxy import ADDON, PROVIDER_KEY, routes_to, wait_until
from tests.support.replies import Answer, Call, Usage
from tests.support.server import STALL, Raw
from tests.support.web import Web

VIEWS = ("conversation", "provider conversation", "provider raw", "losses", "raw")
ANSWER = Answer("Let me look.", "A file may say.", calls=[Call("read", {"path": "a.txt"})], usage=Usage(1200, 30, 1000))
ASK = question(CHAT, f"{CHAT}/m")


def routes(provider):
    config = routes_to(provider)
    fallback = [{"provider": MESSAGES, "upstream_model": "second"}]
    config["routes"].append({"model": "two", "provider": CHAT, "upstream_model": "first", "fallback": fallback})
    return config


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    return start_proxy(routes(provider), program="mitmweb")


@pytest.fixture
def web(proxy):
    web = Web(proxy)
    web.clear()
    yield web
    web.set(intercept=None, keep_flows=2000, keep_megabytes=256)


@pytest.fixture
def in_background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def ask(proxy, body=ASK, protocol=CHAT):
    return httpx2.post(proxy.url + PATHS[protocol], json=body, timeout=20)


def all_views(web, flow):
    return {(tab, name): web.view(flow, tab, name) for tab in ("request", "response") for name in VIEWS}


def first_fails(request):
    return request.error(503, f"Busy, {PROVIDER_KEY}.") if request.body["model"] == "first" else ANSWER


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("client", "upstream"), list(zip(PROTOCOLS, PROTOCOLS[1:] + PROTOCOLS[:1], strict=True)))
def test_all_four_phases_can_be_read(proxy, provider, web, client, upstream, stream):
    provider.script = lambda request: ANSWER
    reply = ask(proxy, question(client, f"{upstream}/m", "What is in it?", stream=stream), client)
    flow = web.finished()
    assert len(web.flows()) == 1
    assert not flow["marked"]
    assert flow["comment"].startswith(f"{upstream}/m → {upstream}/m · 1,200 in (1,000 cached), 30 out · no known price")
    assert re.search(f" loss(es)? · route .+ · {client} → {upstream}$", flow["comment"])
    for name in ("auto", "provider conversation"):
        assert "▶ user\n    What is in it?" in web.view(flow, "request", name)
        said = web.view(flow, "response", name)
        assert "▶ reasoning\n    A file may say.\n\n▶ assistant\n    Let me look.\n\n▶ call read (" in said
        assert "    path: a.txt\n\n■ end: tool_calls" in said
    assert json.loads(web.view(flow, "request", "provider raw").partition("\n")[2]) == provider.requests[0].body
    assert ("data: {" in web.view(flow, "response", "provider raw")) == stream
    assert web.view(flow, "response", "raw") == reply.text
    assert flow["comment"].replace(" · ", "\n    ") in web.view(flow, "response")


def test_losses_are_counted_and_listed(proxy, web):
    ask(proxy, question(CHAT, f"{MESSAGES}/m") | {"seed": 7})
    flow = web.finished()
    assert " · 1 loss · " in flow["comment"]
    assert re.fullmatch(r"seed\n    \w.+", web.view(flow, "request", "losses"))


def test_a_failover_is_marked_and_shows_every_attempt(proxy, provider, web):
    provider.script = first_fails
    ask(proxy, question(CHAT, "two"))
    flow = web.finished()
    assert flow["marked"] == "🔁"
    assert f"after {CHAT} 503" in flow["comment"]
    assert re.findall(r"model: (\w+)", web.view(flow, "request", "provider conversation")) == ["first", "second"]
    answered = web.view(flow, "response", "provider conversation")
    assert re.search(r"1 of 2.*answered 503.*Busy, \[hidden\].*2 of 2.*answered 200.*Let me look", answered, re.S)


def test_failures_are_marked_even_if_no_provider_was_asked(proxy, web):
    ask(proxy, question(CHAT, "unrouted"))
    assert web.view(web.finished(), "response", "provider raw") == "No provider was asked."
    httpx2.post(proxy.url + PATHS[CHAT], json=ASK, headers={"origin": "https://example.com"})
    wait_until(lambda: [flow["marked"] for flow in web.flows()] == ["❌", "❌"], "two markers")


def test_a_stream_shows_while_it_is_live(proxy, provider, web, in_background):
    go_on = threading.Event()
    provider.script = lambda request: Raw([*(frames := request.frames(ANSWER))[:3], go_on, *frames[3:]])
    reply = in_background(ask, proxy, ASK | {"stream": True})
    flow = web.wait_for(lambda flow: "response" in flow, "the stream to begin")
    assert flow["response"]["timestamp_end"] is None
    assert "Hello" in web.view(flow, "request")
    assert web.view(flow, "request", "losses") == "This is known once the exchange is over."
    go_on.set()
    assert reply.result().text.endswith("[DONE]\n\n")


def test_a_client_that_left_early_still_shows_what_the_provider_did(proxy, provider, web):
    provider.script = lambda request: Raw([*request.frames(ANSWER)[:3], STALL])
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.post(proxy.url + PATHS[CHAT], json=question(CHAT, f"{CHAT}/m", PROVIDER_KEY), timeout=1)
    flow = web.finished()
    assert flow["marked"] == "❌"
    assert "▶ reasoning\n    A file" in web.view(flow, "request", "provider conversation")
    wait_until(lambda: "[hidden]" in web.view(flow, "request"), "the key to be hidden")


def test_an_intercepted_request_can_be_edited_and_resumed(proxy, provider, web, in_background):
    web.set(intercept="~q")
    reply = in_background(ask, proxy)
    flow = web.wait_for(lambda flow: flow["intercepted"], "the interception")
    assert not provider.requests
    edit = {"request": {"content": json.dumps(question(CHAT, f"{CHAT}/m", "Edited"))}, "comment": "Mine"}
    web.http.put(f"/flows/{flow['id']}", json=edit)
    web.act(flow, "resume")
    assert reply.result().status_code == 200
    assert provider.requests[0].body["messages"][0]["content"] == "Edited"
    assert web.finished()["comment"] == "Mine"


@pytest.mark.parametrize(("moment", "asked"), [("~q", 0), ("~s", 1)])
def test_killing_an_intercepted_flow_hangs_up_on_the_client(proxy, provider, web, in_background, moment, asked):
    web.set(intercept=moment)
    reply = in_background(ask, proxy)
    web.act(web.wait_for(lambda flow: flow["intercepted"], "the interception"), "kill")
    with pytest.raises(httpx2.RemoteProtocolError):
        reply.result()
    assert len(provider.requests) == asked


def test_killing_a_live_stream_cancels_the_provider(proxy, provider, web, in_background):
    def talk_on(request):
        frames = request.frames(Answer("word " * 100))
        return Raw([step for frame in frames for step in (frame, 0.05)])

    provider.script = talk_on
    reply = in_background(ask, proxy, ASK | {"stream": True})
    web.act(web.wait_for(lambda flow: "response" in flow, "the stream to begin"), "kill")
    with pytest.raises(httpx2.RemoteProtocolError):
        reply.result()
    assert provider.requests[0].abandoned.wait(2)


def test_a_replay_replaces_the_record_and_the_marker(proxy, provider, web):
    provider.script = lambda request: request.error(400, "Not now.")
    ask(proxy, question(RESPONSES, f"{MESSAGES}/m", stream=True), RESPONSES)
    flow = web.finished()
    assert flow["marked"] == "❌"
    provider.script = lambda request: ANSWER
    web.act(flow, "replay")
    flow = web.wait_for(lambda flow: "30 out" in flow["comment"], "the replay")
    assert not flow["marked"]
    assert provider.requests[1].headers["x-api-key"] == PROVIDER_KEY
    assert "Let me look." in web.view(flow, "response")
    assert "Not now." not in web.view(flow, "response", "provider raw")


def test_a_quoted_key_reaches_both_ends_and_no_view(proxy, provider, web):
    provider.script = lambda request: Answer(f"It is {PROVIDER_KEY}")
    assert PROVIDER_KEY in ask(proxy, question(CHAT, f"{MESSAGES}/m", f"Repeat {PROVIDER_KEY}")).text
    assert PROVIDER_KEY in provider.requests[0].content.decode()
    flow = web.finished()
    wait_until(lambda: PROVIDER_KEY not in str(all_views(web, flow)), "the key to be hidden")
    assert "It is [hidden]" in web.view(flow, "response")


def test_a_flow_that_is_saved_under_way_holds_no_key(proxy, provider, web, in_background):
    web.set(intercept="~q")
    reply = in_background(ask, proxy, question(CHAT, f"{CHAT}/m", f"Repeat {PROVIDER_KEY}"))
    flow = web.wait_for(lambda flow: flow["intercepted"], "the interception")
    saved = web.http.get("/flows/dump").content
    assert "Repeat [hidden]" in web.view(flow, "request")
    web.act(flow, "resume")
    reply.result()
    assert b"Repeat [hidden]" in saved
    assert PROVIDER_KEY.encode() not in saved
    assert PROVIDER_KEY in provider.requests[0].content.decode()


def test_saved_flows_reopen_whole_and_without_keys(start_proxy, provider, web, confdir, tmp_path):
    provider.script = first_fails
    saving = start_proxy(routes(provider), args=["-w", tmp_path / "flows"])
    body = json.dumps(question(CHAT, "two", f"Use {PROVIDER_KEY}", stream=True) | {"seed": 7}).encode()
    headers = {"authorization": "Bearer sk-client-secret", "content-encoding": "gzip"}
    httpx2.post(saving.url + PATHS[CHAT], content=gzip.compress(body), headers=headers).raise_for_status()
    saving.stop()
    saved = (tmp_path / "flows").read_bytes()
    assert PROVIDER_KEY.encode() not in saved
    assert b"sk-client-secret" not in saved

    reopened = Web(start_proxy(routes(provider), program="mitmweb", args=["-r", tmp_path / "flows"]))
    flow = reopened.finished()
    views = all_views(reopened, flow)
    assert flow["marked"] == "🔁"
    assert "Use [hidden]" in views["request", "conversation"]
    assert views["request", "provider conversation"].count("Use [hidden]") == 2
    assert "Busy, [hidden]" in views["response", "provider raw"]
    assert "Let me look." in views["response", "conversation"]
    assert "seed" in views["response", "losses"]

    command = [Path(sys.executable).with_name("mitmdump"), "-s", ADDON, "-nr", tmp_path / "flows", "--flow-detail", "4"]
    command += ["--set", f"confdir={confdir}", "--set", f"routes={saving.routes_file}"]
    printed = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True, check=True).stdout
    assert "▶ call read" in printed
    assert len(provider.requests) == 2


def test_opening_a_replayed_flow_sends_nothing(proxy, provider, web):
    ask(proxy)
    web.act(web.finished(), "replay")
    web.wait_for(lambda flow: flow["is_replay"] and flow["comment"] and "response" in flow, "the replay")
    web.http.post("/flows/dump", content=web.http.get("/flows/dump").content).raise_for_status()
    assert "Hello from the provider." in web.view(web.finished(), "response")
    assert len(provider.requests) == 2


def test_the_oldest_flows_go_past_a_count_or_a_size(proxy, web):
    web.set(keep_flows=3, keep_megabytes=1)
    for number in range(5):
        ask(proxy, question(CHAT, f"{CHAT}/m{number}"))
    wait_until(lambda: re.findall(r"/m(\d) →", str(web.flows())) == ["2", "3", "4"], "three flows to be left")
    for number in (5, 6):
        ask(proxy, question(CHAT, f"{CHAT}/m{number}", "word " * 60_000))  # Held twice: as it came and as it went.
    wait_until(lambda: re.findall(r"/m(\d) →", str(web.flows())) == ["6"], "one flow to be left")


def test_flows_that_pass_through_are_dropped_and_lose_their_keys_too(start_proxy, provider):
    proxy = start_proxy(routes(provider) | {"offline": False}, program="mitmweb", args=["--set", "keep_flows=2"])
    web = Web(proxy)
    with Provider(lambda request: Raw.json({})) as site, httpx2.Client(proxy=proxy.url) as client:
        for number in range(4):
            client.post(f"{site.url}/{number}", json=PROVIDER_KEY).raise_for_status()
        assert site.requests[-1].body == PROVIDER_KEY
    wait_until(lambda: [flow["request"]["path"] for flow in web.flows()] == ["/2", "/3"], "two flows to be left")
    assert web.view(web.flows()[-1], "request") == '"[hidden]"'


def test_plain_mitmdump_records_nothing(start_proxy, provider, tmp_path):
    (tmp_path / "watch.py").write_text(
        "import sys\nfrom mitmproxy import ctx\ndef response(flow):\n"
        "    print('Kept:', flow.metadata, repr(flow.comment), flow.response.raw_content,\n"
        "          ctx.master.addons.get('crosswire_keeper'), 'genai_prices' in sys.modules)\n"
    )
    proxy = start_proxy(routes(provider), args=["-s", tmp_path / "watch.py"])
    ask(proxy, ASK | {"stream": True})
    proxy.wait_for_log("Kept: {'crosswire': {}} '' None None False")


def test_files_hold_no_key_of_the_clients_nor_one_in_an_envelope_or_in_base64(start_proxy, provider, tmp_path):
    client_key = "sk-client-0123456789"
    provider.script = lambda request: Answer("Done.", f"I saw {PROVIDER_KEY}")
    proxy = start_proxy(routes(provider), args=["-w", tmp_path / "flows", "--set", f"hardump={tmp_path / 'har'}"])
    encoded = " ".join(base64.b64encode(f"{'x' * shift}{client_key}".encode()).decode() for shift in range(3))
    body = question(RESPONSES, f"{MESSAGES}/m", f"Mine is {client_key}, or {encoded}")
    reply = httpx2.post(proxy.url + PATHS[RESPONSES], json=body, headers={"authorization": f"Bearer {client_key}"})
    proxy.stop()

    def decoded(data):
        runs = re.findall(rb"[A-Za-z0-9+/]{16,}", data)
        return data + b"".join(base64.b64decode(run[: len(run) // 4 * 4]) for run in runs)

    assert decoded(reply.content).count(PROVIDER_KEY.encode()) > reply.text.count(PROVIDER_KEY)
    for name in ("flows", "har"):
        saved = decoded((tmp_path / name).read_bytes())
        assert b"Mine is [hidden]" in saved
        assert client_key[:-3].encode() not in saved
        assert PROVIDER_KEY.encode() not in saved
