"""The gateway's CPU time on each workload, through each way in. Linux only; all traffic stays on loopback.

    .uv/bin/uv run python -m benchmarks.cpu
    .uv/bin/uv run --with 'llm-rosetta[gateway]==0.13.0' python -m benchmarks.cpu    # with the peer
    .uv/bin/uv run python -m benchmarks.cpu --pairs --ways base-url                  # each of the twelve pairs
    .uv/bin/uv run python -m benchmarks.cpu --ways base-url websocket --workloads session --clients openai_responses

A figure is the mean over three pairs, which leave out Gemini so that the peer can serve them. Every answer is checked.
Only Responses has a WebSocket, so compare that row with others under `--clients openai_responses`.
The rows `conditions`, `budgets` and `failover` are `base-url` with that feature. In `failover`, every first try fails.
A Gemini provider sends a call whole, so it has no true cost per event under `arguments`.
"""

import argparse
import contextlib
import json
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count, permutations
from pathlib import Path
from secrets import token_hex
from statistics import mean

import httpx2
from websockets.sync.client import connect

from benchmarks import features
from benchmarks.features import ACCESS_KEY, FEATURES
from benchmarks.sessions import Session, as_codex, result_for
from benchmarks.workloads import LAST_WORD, MARKUP, STAMP, WORKLOADS, prose, request, screenshot
from crosswire.translation import translate_request, translate_response, translate_stream
from tests.support import replies
from tests.support.certificates import Authority
from tests.support.protocols import (
    ALL_PROTOCOLS,
    CHAT,
    GEMINI,
    MESSAGES,
    PATHS,
    RESPONSES,
    VENDORS,
    on_the_wire,
    path_of,
)
from tests.support.proxy import Proxy, free_port, make_confdir, wait_until
from tests.support.server import Raw, Server

CROSSED = [(RESPONSES, MESSAGES), (CHAT, RESPONSES), (MESSAGES, CHAT)]
EVERY_PAIR = list(permutations(ALL_PROTOCOLS, 2))
COUNT_PATHS = {MESSAGES: "/v1/messages/count_tokens", RESPONSES: "/v1/responses/input_tokens"}
CLIENTS = {"count": COUNT_PATHS, "chain": [RESPONSES]}  # For the actions that only some protocols have.
CHAIN_TURNS = 200
SESSION_REQUESTS = 40  # Not by the clock, or a faster gateway would get a longer conversation.
PACE_SECONDS = 0.0005
WAYS = (
    "base-url",
    "same-protocol",
    "https-1.1",
    "https-2",
    "websocket",
    "mitmweb",
    *FEATURES,
    "library",
    "llm-rosetta",
    "bare-mitmdump",
)
PEERS = ("llm-rosetta", "bare-mitmdump")
NOT_BY_PAIR = ("same-protocol", *PEERS)
FEATURE_WORKLOADS = ("small", "agent", "session", "screenshots", "chain")  # The features work once for each request.
REPAIR_WAYS = ("base-url", "same-protocol")  # A translated reply and a relayed one are repaired differently.
ACTIONS = {  # For the ways that have only some.
    "websocket": ("generate", "session"),
    "library": ("generate",),
    "llm-rosetta": ("generate", "session"),
    "bare-mitmdump": ("generate", "session"),
}

_stamps = count()


class Mock(Server):
    workload = WORKLOADS["small"]

    def __init__(self, *, fails_first_tries, **options):
        self._fails_first_tries = fails_first_tries
        self._tries = 0
        super().__init__(self._answer, **options)

    def _answer(self, received):
        protocol = next((name for name, path in PATHS.items() if received.path == path), None)
        if received.path.startswith("/v1/models/") and "enerateContent" in received.path:
            protocol = GEMINI
        if not protocol:
            return Raw.json({}, 404)
        self._tries += 1
        if self._fails_first_tries and self._tries % 2:
            return Raw.json(replies.error(protocol, "Overloaded.", "api_error", status=503), 503)
        answer = self.workload.answer
        answer = replace(answer, calls=[replace(call, id=f"call_{token_hex(12)}") for call in answer.calls])
        if not _asks_for_stream(received):
            return Raw.json(replies.whole(protocol, answer))
        frames = replies.frames(protocol, answer)
        return Raw([step for frame in frames for step in (frame, PACE_SECONDS)] if self.workload.events else frames)


def _asks_for_stream(received):
    """Parsing a large request would take the cores and caches that the gateway is measured on."""
    return ":streamGenerateContent" in received.path or re.search(rb'"stream": ?true', received.content) is not None


def cpu_seconds(process):
    return time.clock_gettime((~process.pid << 3) | 2)  # Linux's clock for another process's CPU time.


def repeat(once, clock, seconds, *, at_least=2):
    once()
    done = 0
    before = clock()
    deadline = time.monotonic() + seconds
    while done < at_least or time.monotonic() < deadline:
        once()
        done += 1
    return (clock() - before) / done


def encode(body):
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def stamped(content):
    return content.replace(STAMP.encode(), b"%07d" % next(_stamps))


def check(answer, workload):
    expected = LAST_WORD
    if workload.action == "count":
        expected = "input_tokens"
    assert expected in answer, answer[-300:]
    assert MARKUP not in answer, "A call in the text was not repaired"


def post(http, url, content, workload):
    answer = http.post(url, content=content)
    assert answer.status_code == 200, answer.text[-300:]
    check(answer.text, workload)


def through_gateway(http, base, process, client, model, workload, seconds):
    if workload.action == "session":
        return session_through_gateway(http, base, process, client, model, workload)
    body = on_the_wire(client, request(client, model, workload))
    url = base + path_of(client, model, stream=workload.stream)
    if workload.action == "count":
        url = base + COUNT_PATHS[client]
    if workload.action == "chain":
        body["store"] = True
        for _ in range(CHAIN_TURNS):
            previous = http.post(url, json=body).raise_for_status().json()["id"]
            body |= {"previous_response_id": previous, "input": prose(400)}
    content = encode(body)
    return repeat(lambda: post(http, url, stamped(content), workload), lambda: cpu_seconds(process), seconds)


def session_through_gateway(http, base, process, client, model, workload):
    opening = request(client, model, workload)
    session = Session(client, opening, screenshots=workload.screenshots)

    # The model's turns are fetched beforehand, as whole replies to the first request.
    content = encode(on_the_wire(client, opening | {"stream": False}))
    turns = []
    for _ in range(workload.turns + SESSION_REQUESTS + 1):
        turns.append(http.post(base + path_of(client, model), content=content).raise_for_status().json())
    for _ in range(workload.turns):
        session.add_turn(turns.pop())

    def once():
        session.add_turn(turns.pop())
        post(http, base + path_of(client, model, stream=True), encode(on_the_wire(client, session.request())), workload)

    return repeat(once, lambda: cpu_seconds(process), 0, at_least=SESSION_REQUESTS)


def take_turn(websocket, content, workload):
    """Returns the response."""
    websocket.send(content, text=True)
    while True:
        message = websocket.recv(60)
        event = json.loads(message)
        assert event["type"] not in ("error", "response.failed", "response.incomplete"), message[-300:]
        if event["type"] == "response.completed":
            check(message, workload)
            return event["response"]


def through_websocket(port, process, model, workload, seconds):
    """A session sends only what is new. Any other workload is sent whole."""
    body = request(RESPONSES, model, workload) | {"type": "response.create"}
    with connect(f"ws://127.0.0.1:{port}{PATHS[RESPONSES]}", proxy=None, max_size=None) as websocket:
        if workload.action != "session":
            content = encode(body)
            return repeat(
                lambda: take_turn(websocket, stamped(content), workload), lambda: cpu_seconds(process), seconds
            )

        def once():
            response = take_turn(websocket, encode(as_codex(body)), workload)
            body["previous_response_id"] = response["id"]
            body["input"] = [result_for(RESPONSES, response)]
            if workload.screenshots:
                body["input"].append(screenshot(RESPONSES))

        for _ in range(workload.turns):
            once()
        return repeat(once, lambda: cpu_seconds(process), 0, at_least=SESSION_REQUESTS)


def through_library(client, provider, workload, seconds):
    body = request(client, "model", workload)
    frames, whole = replies.frames(provider, workload.answer), replies.whole(provider, workload.answer)

    def once():
        translate_request(client, provider, body)
        if workload.stream:
            assert LAST_WORD.encode() in b"".join(translate_stream(client, provider, frames))
        else:
            assert LAST_WORD in str(translate_response(client, provider, whole))

    return repeat(once, time.thread_time, seconds)


@contextlib.contextmanager
def listening(command, port):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_up, "a peer to listen", 60)
        yield process
    finally:
        process.terminate()
        process.wait()


def start_peer(way, mock, folder, confdir, authority):
    port = free_port()
    if way == "bare-mitmdump":
        options = [f"confdir={confdir}", f"ssl_verify_upstream_trusted_ca={authority.ca}"]
        script = folder / "stream.py"
        script.write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
        command = [
            Path(sys.executable).with_name("mitmdump"),
            "-q",
            "--listen-host=127.0.0.1",
            f"-p{port}",
            f"-s{script}",
        ]
        return port, listening(command + [f"--set={option}" for option in options], port)
    names = {CHAT: "openai_chat", RESPONSES: "openai_responses", MESSAGES: "anthropic"}
    abilities = ["text", "tools", "reasoning", "vision"]
    config = {
        "providers": {
            name: {"api_key": "k", "base_url": mock.url + "/v1" * (name != "anthropic")} for name in names.values()
        },
        "models": {
            f"{protocol}/model": {"provider": name, "capabilities": abilities} for protocol, name in names.items()
        },
        "server": {"host": "127.0.0.1", "port": port, "open_on_no_keys": True},
    }
    (folder / "peer.json").write_text(json.dumps(config))
    return port, listening(
        ["llm-rosetta-gateway", "--config", folder / "peer.json", "--data-dir", folder / "peer"], port
    )


def can_serve(way, name, client):
    action = WORKLOADS[name].action
    if way in FEATURES and name not in FEATURE_WORKLOADS:
        return False
    if action == "repair" and way not in REPAIR_WAYS:
        return False
    if way in ACTIONS and action not in ACTIONS[way]:
        return False
    if way == "websocket":
        return client == RESPONSES
    return client in CLIENTS.get(action, ALL_PROTOCOLS)


def measure(way, pairs, names, seconds, folder, confdir, authority):
    """Seconds of CPU for each workload that this way in can serve, by pair."""
    tunnelled = way.startswith("https") or way == "bare-mitmdump"
    with contextlib.ExitStack() as stack:
        mock = Mock(fails_first_tries=way == "failover", tls=authority if tunnelled else None, http2=way == "https-2")
        stack.enter_context(mock)
        if way in PEERS:
            port, peer = start_peer(way, mock, folder, confdir, authority)
            process = stack.enter_context(peer)
        elif way != "library":
            program = "mitmweb" if way == "mitmweb" else "mitmdump"
            routes = FEATURES.get(way, features.plain)(mock)
            proxy = stack.enter_context(Proxy(routes, folder, confdir, program=program, trust=authority))
            port, process = proxy.port, proxy.process
        if way != "library":
            url = f"http://127.0.0.1:{port}"
            trust = ssl.create_default_context(cafile=confdir / "mitmproxy-ca-cert.pem")
            headers = {"x-api-key": ACCESS_KEY, "content-type": "application/json"}
            options = {"proxy": url, "verify": trust, "http2": way == "https-2"} if tunnelled else {}
            http = stack.enter_context(httpx2.Client(headers=headers, trust_env=False, timeout=60, **options))
        for name in names:
            workload = mock.workload = WORKLOADS[name]
            costs = {}
            for client, other in pairs:
                if not can_serve(way, name, client):
                    continue
                provider = client if way in ("same-protocol", "bare-mitmdump") else other
                if way == "library":
                    costs[client, other] = through_library(client, provider, workload, seconds)
                    continue
                model = f"{provider}/model"
                if way == "websocket":
                    costs[client, other] = through_websocket(port, process, model, workload, seconds)
                    continue
                base = mock.url if way == "bare-mitmdump" else VENDORS[client] if tunnelled else url
                costs[client, other] = through_gateway(http, base, process, client, model, workload, seconds)
            yield name, costs


def print_means(label, pairs, costs, units):
    cells = []
    for name, (_, scale) in units.items():
        measured = [cost for pair, cost in costs.get(name, {}).items() if pair in pairs]
        cells.append(f"{mean(measured) * scale:.3g}" if measured else "")
    print(f"| {label} |", " | ".join(cells), "|", flush=True)


def print_pairs(way, costs, units):
    for pair in EVERY_PAIR:
        if any(pair in by_pair for by_pair in costs.values()):
            print_means(f"{way}, {' to '.join(pair)}", [pair], costs, units)
    with_gemini = [pair for pair in EVERY_PAIR if GEMINI in pair]
    without = [pair for pair in EVERY_PAIR if GEMINI not in pair]
    print_means(f"{way}, mean with Gemini", with_gemini, costs, units)
    print_means(f"{way}, mean without", without, costs, units)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="the rows")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="the columns")
    parser.add_argument("--clients", nargs="+", choices=ALL_PROTOCOLS, default=ALL_PROTOCOLS, help="only their pairs")
    parser.add_argument("--seconds", type=float, default=1, help="for each pair of each figure but `session`")
    parser.add_argument("--pairs", action="store_true", help="give each of the twelve pairs a row")
    args = parser.parse_args()
    units = {
        name: ("µs/event", 1e6 / WORKLOADS[name].events) if WORKLOADS[name].events else ("ms", 1e3)
        for name in args.workloads
    }
    print("| |", " | ".join(f"{name}, {unit}" for name, (unit, _) in units.items()), "|")
    print("| --- |" + " --: |" * len(units))
    with tempfile.TemporaryDirectory() as scratch:
        confdir, authority = make_confdir(Path(scratch, "conf")), Authority(Path(scratch))
        for way in args.ways:
            if way == "llm-rosetta" and not shutil.which("llm-rosetta-gateway"):
                continue
            folder = Path(tempfile.mkdtemp(dir=scratch))
            by_pair = args.pairs and way not in NOT_BY_PAIR
            pairs = EVERY_PAIR if by_pair else CROSSED
            pairs = [(client, provider) for client, provider in pairs if client in args.clients]
            costs = dict(measure(way, pairs, args.workloads, args.seconds, folder, confdir, authority))
            if by_pair:
                print_pairs(way, costs, units)
            else:
                print_means(way, pairs, costs, units)


if __name__ == "__main__":
    main()
