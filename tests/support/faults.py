"""The ways in which a provider fails, before its first token or after it, and the means to watch a proxy cope."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.replies import Answer
from tests.support.server import CUT, RESET, STALL, Raw

PAIRS = list(product(PROTOCOLS, repeat=2))
FAULTS = ("reset", "429", "500", "html", "error-under-200", "cut", "short", "stall", "garbage")
FIRST_TOKEN, SENTENCE = "First ", "First and last."
COMPLAINT = "The provider has a complaint."
_PAGE = b"<html><body><h1>502 Bad Gateway</h1></body></html>\n"
_DELTAS = {CHAT: b'{"content"', MESSAGES: b"text_delta", RESPONSES: b"output_text.delta"}


def split_stream(request, text=SENTENCE):
    """A stream's opening event, all that leads up to its first token and includes it, and the rest."""
    frames = request.frames(Answer(text))
    end = next(place for place, frame in enumerate(frames) if _DELTAS[request.protocol] in frame) + 1
    return frames[0], b"".join(frames[1:end]), frames[end:]


def error_event(protocol, status=500):
    kinds = {429: ("rate_limit_error", "rate_limit_exceeded"), 500: ("api_error", "server_error")}[status]
    if protocol == RESPONSES:
        response = {"id": "resp_failed", "status": "failed", "error": {"code": kinds[1], "message": COMPLAINT}}
        return replies.frame({"type": "response.failed", "sequence_number": 99, "response": response})
    error = replies.error(protocol, COMPLAINT, *kinds)
    return replies.frame(error) if protocol == MESSAGES else b"data: %b\n\n" % json.dumps(error).encode()


def broken(request, fault, *, late=False, text=SENTENCE):
    """`late` puts the fault after the first token, where a status can only be an event."""
    streamed = request.body.get("stream")
    if not late:
        return _early(request, fault, streamed)
    if streamed:
        opening, token, rest = split_stream(request, text)
        start, headers = [opening + token], {"content-type": "text/event-stream"}
    else:
        body = json.dumps(replies.whole(request.protocol, Answer(text))).encode()
        start, rest, headers = [body[: len(body) // 2]], [body[len(body) // 2 :]], {"content-type": "application/json"}
    tail = {
        "reset": [0.02, RESET],
        "429": [error_event(request.protocol, 429)],
        "500": [error_event(request.protocol, 500)],
        "html": [_PAGE],
        "error-under-200": [b'data: {"error": {"message": "%b"}}\n\n' % COMPLAINT.encode(), *rest],
        "cut": [CUT],
        "short": [],
        "stall": [STALL],
        "garbage": [b"data: {\xff\x00]\n\n", *rest],
    }[fault]
    return Raw(start + tail, headers=headers)


def _early(request, fault, streamed):
    match fault:
        case "429" | "500":
            return request.error(int(fault), COMPLAINT)
        case "html":
            return Raw([_PAGE], headers={"content-type": "text/html"})
        case "error-under-200":
            return Raw([error_event(request.protocol)]) if streamed else request.error(200, COMPLAINT)
    return Raw({"reset": [RESET], "cut": [b"", CUT], "short": [], "stall": [STALL], "garbage": [b"\xff\x00]"]}[fault])


class Port:
    """A loopback port that refuses connections. If `listening`, it takes them and says nothing."""

    def __init__(self, *, listening=False, scheme="http"):
        self.socket = socket.socket()
        self.socket.settimeout(10)
        self.socket.bind(("127.0.0.1", 0))
        if listening:
            self.socket.listen()
        self.port = self.socket.getsockname()[1]
        self.url = f"{scheme}://127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def joined(*all_routes):
    return {
        "offline": True,
        "providers": {name: entry for each in all_routes for name, entry in each.get("providers", {}).items()},
        "routes": [route for each in all_routes for route in each.get("routes", ())],
    }


def with_constants(folder, module, constants):
    """mitmdump's arguments for a second script, which shortens waits that no option sets."""
    script = folder / f"constants_{module.replace('.', '_')}.py"
    lines = [f"assert module.{name}\nmodule.{name} = {value!r}" for name, value in constants.items()]
    script.write_text("\n".join([f"import crosswire.addon.{module} as module", *lines]))
    return ["-s", str(script)]


def at_once(work, cases):
    """`work(*case)` by case. They wait side by side."""
    with ThreadPoolExecutor(len(cases)) as threads:
        return dict(zip(cases, threads.map(lambda case: work(*case), cases), strict=True))


def megabytes(proxy, measure="VmRSS"):
    """Linux only. "VmHWM" is the peak since `reset_peak`."""
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(status.partition(f"{measure}:")[2].split()[0]) / 1024


def reset_peak(proxy):
    Path(f"/proc/{proxy.process.pid}/clear_refs").write_text("5")
    return megabytes(proxy)
