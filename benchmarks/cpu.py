"""The gateway's CPU time on each workload, through each way in. Linux only; all traffic stays on loopback.

    .uv/bin/uv run python -m benchmarks.cpu
    .uv/bin/uv run --with 'llm-rosetta[gateway]==0.13.0' python -m benchmarks.cpu    # with the peer
    .uv/bin/uv run python -m benchmarks.cpu --pairs --ways base-url                  # each of the twelve pairs

A figure is the mean over three pairs, which leave out Gemini so that the peer can serve them. Every answer is checked.
A Gemini provider sends a call whole, so it has no true cost per event under `arguments`.
"""

import argparse
import contextlib
import json
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from itertools import permutations
from pathlib import Path
from statistics import mean

import httpx2

from benchmarks.workloads import LAST_WORD, WORKLOADS, prose, request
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
from tests.support.proxy import Proxy, free_port, make_confdir, routes_to, wait_until
from tests.support.server import Raw, Server

CROSSED = [(RESPONSES, MESSAGES), (CHAT, RESPONSES), (MESSAGES, CHAT)]
EVERY_PAIR = list(permutations(ALL_PROTOCOLS, 2))
COUNT_PATHS = {MESSAGES: "/v1/messages/count_tokens", RESPONSES: "/v1/responses/input_tokens"}
CLIENTS = {"generate": ALL_PROTOCOLS, "count": COUNT_PATHS, "chain": [RESPONSES]}  # Those that have each action.
CHAIN_TURNS = 200
PACE_SECONDS = 0.0005
WAYS = ("base-url", "same-protocol", "https-1.1", "https-2", "mitmweb", "library", "llm-rosetta", "bare-mitmdump")
NOT_BY_PAIR = ("same-protocol", "llm-rosetta", "bare-mitmdump")


class Mock(Server):
    workload = WORKLOADS["small"]

    def __init__(self, **options):
        super().__init__(self._answer, **options)

    def _answer(self, received):
        protocol = next((name for name, path in PATHS.items() if received.path == path), None)
        if received.path.startswith("/v1/models/model:"):
            protocol = GEMINI
        if not protocol:
            return Raw.json({}, 404)
        if not self.workload.stream:
            return Raw.json(replies.whole(protocol, self.workload.answer))
        frames = replies.frames(protocol, self.workload.answer)
        return Raw([step for frame in frames for step in (frame, PACE_SECONDS)] if self.workload.events else frames)


def cpu_seconds(process):
    return time.clock_gettime((~process.pid << 3) | 2)  # Linux's clock for another process's CPU time.


def repeat(once, clock, seconds):
    once()
    count, before, deadline = 0, clock(), time.monotonic() + seconds
    while count < 3 or time.monotonic() < deadline:
        once()
        count += 1
    return (clock() - before) / count


def through_gateway(http, base, process, client, model, workload, seconds):
    body = on_the_wire(client, request(client, model, workload))
    url = base + path_of(client, model, stream=workload.stream)
    if workload.action == "count":
        url = base + COUNT_PATHS[client]
    if workload.action == "chain":
        body["store"] = True
        for _ in range(CHAIN_TURNS):
            previous = http.post(url, json=body).raise_for_status().json()["id"]
            body |= {"previous_response_id": previous, "input": prose(400)}
    content = json.dumps(body, ensure_ascii=False).encode()
    expected = "input_tokens" if workload.action == "count" else LAST_WORD

    def once():
        answer = http.post(url, content=content)
        assert answer.status_code == 200 and expected in answer.text, answer.text[-300:]

    return repeat(once, lambda: cpu_seconds(process), seconds)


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


def measure(way, pairs, names, seconds, folder, confdir, authority):
    """Seconds of CPU for each workload that this way in can serve, by pair."""
    tunnelled = way.startswith("https") or way == "bare-mitmdump"
    with contextlib.ExitStack() as stack:
        mock = stack.enter_context(Mock(tls=authority if tunnelled else None, http2=way == "https-2"))
        if way in ("llm-rosetta", "bare-mitmdump"):
            port, peer = start_peer(way, mock, folder, confdir, authority)
            process = stack.enter_context(peer)
        elif way != "library":
            program = "mitmweb" if way == "mitmweb" else "mitmdump"
            routes = routes_to(mock, protocols=ALL_PROTOCOLS)
            proxy = stack.enter_context(Proxy(routes, folder, confdir, program=program, trust=authority))
            port, process = proxy.port, proxy.process
        if way != "library":
            url = f"http://127.0.0.1:{port}"
            trust = ssl.create_default_context(cafile=confdir / "mitmproxy-ca-cert.pem")
            headers = {"x-api-key": "k", "content-type": "application/json"}
            options = {"proxy": url, "verify": trust, "http2": way == "https-2"} if tunnelled else {}
            http = stack.enter_context(httpx2.Client(headers=headers, trust_env=False, timeout=60, **options))
        for name in names:
            workload = mock.workload = WORKLOADS[name]
            if workload.action != "generate" and way in ("library", "llm-rosetta", "bare-mitmdump"):
                continue
            costs = {}
            for client, other in pairs:
                if client not in CLIENTS[workload.action]:
                    continue
                provider = client if way in ("same-protocol", "bare-mitmdump") else other
                if way == "library":
                    costs[client, other] = through_library(client, provider, workload, seconds)
                    continue
                base = mock.url if way == "bare-mitmdump" else VENDORS[client] if tunnelled else url
                model = f"{provider}/model"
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
        print_means(f"{way}, {' to '.join(pair)}", [pair], costs, units)
    with_gemini = [pair for pair in EVERY_PAIR if GEMINI in pair]
    without = [pair for pair in EVERY_PAIR if GEMINI not in pair]
    print_means(f"{way}, mean with Gemini", with_gemini, costs, units)
    print_means(f"{way}, mean without", without, costs, units)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seconds", type=float, default=1, help="for each pair of each figure")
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
            costs = dict(measure(way, pairs, args.workloads, args.seconds, folder, confdir, authority))
            if by_pair:
                print_pairs(way, costs, units)
            else:
                print_means(way, pairs, costs, units)


if __name__ == "__main__":
    main()
