"""A bounded soak through a real mitmdump, and how its costs grow with size. Linux only; all stays on loopback.

    .uv/bin/uv run python -m benchmarks.soak            # exits with 1 unless every check holds
    .uv/bin/uv run python -m benchmarks.soak --sizes

The provider answers with every user message that it was sent, so an answer is right only if its conversation arrived
whole and alone.
"""

import argparse
import json
import os
import random
import resource
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx2

from tests.support import faults, replies, transcript
from tests.support.certificates import Authority
from tests.support.faults import FAULTS, FIRST_TOKEN, PAIRS, at_once, megabytes, split_stream
from tests.support.outcomes import outcome_of
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, VENDORS, question
from tests.support.provider import Provider
from tests.support.proxy import Proxy, make_confdir, routes_to, wait_until
from tests.support.replies import Answer, Call
from tests.support.server import STALL, Raw
from tests.support.sockets import Http1Client, Http2Client

ROUNDS = 10
TRANSPORTS = ("plain-", "plain-", "tls-", "h2-")
# Of the requests. `recover` is a fault that a fallback hides; `abort` is a client that leaves.
SHARES = {"answer": 0.80, "call": 0.10, "fail": 0.05, "recover": 0.02, "abort": 0.03}
MOST_GROWTH = 1.05  # Of resident memory over the second half. In the first, bounded caches fill.
SIZES = (400_000, 4_000_000, 40_000_000)


class Echo:
    """The provider's script. The model's name says what to do."""

    def __init__(self, streams):
        self._streams, self._held, self._gate = streams, 0, threading.Event()
        self._lock = threading.Lock()
        self.most_held = 0

    def __call__(self, request):
        turns = transcript.history(request.protocol, request.body)
        text = " ".join(transcript.text(turn["content"]) for turn in turns if turn.get("role") == "user")
        match request.body["model"].split(":"):
            case ["fail" | "recover", fault, moment]:
                return faults.broken(request, fault, late=moment == "late", text=text)
            case ["abort"]:
                return Raw([*split_stream(request, text)[:2], STALL])
            case ["hold"]:
                opening, token, rest = split_stream(request, text)
                return Raw([opening, token, self._hold(), *rest])
            case ["call"]:
                return Answer(text, "Hmm.", calls=[Call("note", {"text": text})])
        return Answer(text)

    def _hold(self):
        """A gate that opens once every client has a stream waiting at it."""
        with self._lock:
            gate, self._held = self._gate, self._held + 1
            self.most_held = max(self.most_held, self._held)
            if self._held == self._streams:
                gate.set()
                self._held, self._gate = 0, threading.Event()
            return gate


class User:
    """One client connection, holding one conversation of up to four turns after another."""

    def __init__(self, number, proxy):
        self._number, self._proxy, self._random, self._tags = number, proxy, random.Random(number), count()
        self._connect = Http2Client if number % 4 == 0 else Http1Client
        self._client = None
        self._start_over()

    def run(self, requests):
        kinds = ["hold", *self._random.choices(list(SHARES), list(SHARES.values()), k=requests - 1)]
        tally = Counter()
        for kind in kinds:
            try:
                tally[self._ask(kind)] += 1
            except Exception as error:
                tally[f"WRONG: {kind}: {error!r:.200}"] += 1
                self.hang_up()
                self._start_over()
        return tally

    def hang_up(self):
        if self._client:
            self._client.socket.close()
        self._client = None

    def _start_over(self):
        self._protocol, self._turns, self._previous = self._random.choice(PROTOCOLS), [], None

    def _ask(self, kind):
        client = self._client = self._client or self._connect(self._proxy)
        said = {"role": "user", "content": f"u{self._number}t{next(self._tags)} says so."}
        expected = " ".join(turn["content"] for turn in [*self._turns[::2], said])
        stream = client.post(self._protocol, self._request(kind, said))
        if kind == "abort":
            if self._random.random() < 0.5:
                client.read_until(lambda: expected.split()[0].encode() in client.content[stream])
            client.leave(stream)
            if self._connect is Http1Client:
                self.hang_up()
            return "left"
        outcome = client.outcome(self._protocol, stream)
        if kind == "fail":
            assert outcome.error and expected.startswith(outcome.text), outcome
            return "failed cleanly"
        assert (outcome.text, outcome.error) == (expected, None), outcome
        self._turns += [said, {"role": "assistant", "content": outcome.text}]
        self._previous = outcome.id
        if kind == "call" or len(self._turns) == 8:
            self._start_over()
        return "right, from a fallback" if kind == "recover" else "right"

    def _request(self, kind, said):
        pick, route, model = self._random.choice, self._random.choice(TRANSPORTS), kind
        if kind in ("fail", "recover"):
            fault = pick(FAULTS)
            model = f"{kind}:{fault}:{pick(['early', 'late']) if kind == 'fail' else 'early'}"
            route = "spared-" if kind == "recover" else "hasty-" if fault == "stall" else pick([*TRANSPORTS, "closed-"])
        stream = kind in ("hold", "abort") or self._random.random() < 0.7
        body = question(self._protocol, f"{route}{pick(PROTOCOLS)}/{model}", stream=stream)
        if self._protocol == RESPONSES:
            return body | {"input": [said], "previous_response_id": self._previous}
        return body | {"messages": [*self._turns, said]}


def sockets(proxy):
    found = 0
    for descriptor in Path(f"/proc/{proxy.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found += os.readlink(descriptor).startswith("socket:")
    return found


def cpu_seconds(proxy):
    tasks = Path(f"/proc/{proxy.process.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def soak_routes(servers):
    hasty = {"timeouts": {"first_byte": 2, "idle": 2}}
    spared = routes_to(servers["plain-"], hasty, name="spared-")
    for route, spare in zip(spared["routes"], (CHAT, MESSAGES, RESPONSES), strict=True):
        route["fallback"] = [{"provider": f"tls-{spare}", "upstream_model": "answer"}]
    routes = [routes_to(server, name=name) for name, server in servers.items()]
    return faults.joined(*routes, spared, routes_to(servers["plain-"], hasty, name="hasty-"))


def soak(folder, requests, streams):
    authority, echo, tally, memory = Authority(folder), Echo(streams), Counter(), []
    with ExitStack() as running:
        ways = {"plain-": {}, "tls-": {"tls": authority}, "h2-": {"tls": authority, "http2": True}}
        servers = {name: Provider(echo, rules=None, record=False, **way) for name, way in ways.items()}
        servers = {name: running.enter_context(each) for name, each in (servers | {"closed-": faults.Port()}).items()}
        proxy = running.enter_context(Proxy(soak_routes(servers), folder, make_confdir(folder / "ca"), trust=authority))
        time.sleep(1)  # For the connection that found it listening to close.
        sockets_before, start = sockets(proxy), time.monotonic()
        users = [User(number, proxy) for number in range(streams)]
        for _ in range(ROUNDS):
            tally = sum(at_once(User.run, [(user, requests // streams // ROUNDS) for user in users]).values(), tally)
            memory.append(megabytes(proxy))
            print(f"{tally.total():>7} requests {memory[-1]:6.1f} MiB {sockets(proxy):>5} sockets", flush=True)
        print(f"{time.monotonic() - start:.0f} s, of which the proxy's CPU {cpu_seconds(proxy):.0f} s")
        for user in users:
            user.hang_up()
        most_sockets = sockets_before + len(ways)  # One connection is kept ready to each provider.
        with suppress(AssertionError):
            wait_until(lambda: sockets(proxy) <= most_sockets, "idle connections to close", 45)
        sockets_after, log = sockets(proxy), proxy.log
    for name, number in tally.most_common(20):
        print(f"{number:>7} {name}")
    checks = {
        "every answer right or cleanly failed": not any(name.startswith("WRONG") for name in tally),
        f"{echo.most_held} streams at once": echo.most_held == streams,
        "flat memory": memory[-1] <= memory[ROUNDS // 2 - 1] * MOST_GROWTH,
        f"no leaked socket ({sockets_before} before, {sockets_after} after)": sockets_after <= most_sockets,
        "no internal error": "This is a bug" not in log,
    }
    for name, holds in checks.items():
        print("ok    " if holds else "FAILED", name)
    return all(checks.values())


def many_turns(request, size):
    turns = [{"role": role, "content": "word " * 190} for role in ("user", "assistant")] * (size // 2000)
    return request | {"input" if "input" in request else "messages": turns[:-1]}


def many_events(request, size):
    opening, token, rest = split_stream(request)
    delta = token[token.rfind(b"\n\n", 0, -2) + 1 :].lstrip()
    return Raw([opening, token, *[delta * (40_000 // len(delta))] * (size // 40_000), *rest])


def long_call(request, size):
    frames = request.frames(Answer(FIRST_TOKEN, calls=[Call("write", {"text": "one HERE two"})]))
    place = next(place for place, frame in enumerate(frames) if b'"HERE "' in frame)
    pieces = [frames[place] * (40_000 // len(frames[place]))] * (size // 40_000)
    return Raw([*frames[:place], *pieces, *(frame.replace(b"one HERE two", b"") for frame in frames[place + 1 :])])


def one_event(request, size):
    opening, token, rest = split_stream(request)
    return Raw([opening, token.replace(FIRST_TOKEN.encode(), FIRST_TOKEN.encode().ljust(size, b"a")), *rest])


def whole_reply(request, size):
    return Raw.json(replies.whole(request.protocol, Answer(FIRST_TOKEN.ljust(size, "a"))))


SHAPES = {
    "request of many turns": (many_turns, lambda *_: Answer(FIRST_TOKEN)),
    "stream of small events": (None, many_events),
    "streamed tool call": (None, long_call),
    "one event": (None, one_event),
    "whole reply": (None, whole_reply),
}


def cost(proxy, provider, http2, shape, size):
    """CPU milliseconds, as the mean of the nine combinations, and the most that memory rose, in MiB."""
    grow, reply = SHAPES[shape]
    way = {"proxy": proxy.url, "http2": True} if http2 else {}
    with httpx2.Client(verify=proxy.ssl_context(), trust_env=False, timeout=120, **way) as http:

        def ask_every_pair(size):
            provider.script = lambda request: reply(request, size)
            for client, served in PAIRS:
                body = question(client, f"{served}/m", stream=reply is not whole_reply)
                content = json.dumps(grow(body, size) if grow else body)
                response = http.post((VENDORS[client] if http2 else proxy.url) + PATHS[client], content=content)
                outcome = outcome_of(client, response)
                assert outcome.text.startswith(FIRST_TOKEN) and not outcome.error, (client, served, outcome.error)

        ask_every_pair(40_000)
        memory, cpu = faults.reset_peak(proxy), cpu_seconds(proxy)
        ask_every_pair(size)
    return (cpu_seconds(proxy) - cpu) / len(PAIRS) * 1000, megabytes(proxy, "VmHWM") - memory


def measure_sizes(folder, http2):
    authority, confdir = Authority(folder), make_confdir(folder / "ca")
    print("| |", " | ".join(f"{size / 1e6:g} MB" for size in SIZES), "|")
    with Provider(rules=None, record=False, tls=authority if http2 else None, http2=http2) as provider:
        for shape in SHAPES:
            cells = []
            for size in SIZES:
                with Proxy(routes_to(provider), Path(tempfile.mkdtemp(dir=folder)), confdir, trust=authority) as proxy:
                    cells.append("{:.0f} ms, {:.0f} MiB".format(*cost(proxy, provider, http2, shape, size)))
            print(f"| {shape} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--sizes", action="store_true", help="measure CPU and memory at 400 KB, 4 MB and 40 MB instead")
    parser.add_argument("--http2", action="store_true", help="with --sizes: TLS on both sides, HTTP/2 from the client")
    options = parser.parse_args()
    if not 0 < options.streams * ROUNDS <= options.requests:
        parser.error(f"--streams must be positive, and --requests at least {ROUNDS} times as many")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as folder:
        if options.sizes:
            measure_sizes(Path(folder), options.http2)
        elif not soak(Path(folder), options.requests, options.streams):
            sys.exit(1)


if __name__ == "__main__":
    main()
