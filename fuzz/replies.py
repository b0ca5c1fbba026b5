"""Fuzzes the SSE parser with the reply readers, writers and relays. From the project's root:

    .uv/bin/uv run --with atheris python -m fuzz.replies build/fuzz/replies -max_total_time=600

A finding is any exception, a reply that neither ends nor fails, or output that depends on how the reads were split.
"""

import json
import re
from functools import cache

import atheris

with atheris.instrument_imports(include=["crosswire"]):
    from crosswire.protocol import jsonio, sse
    from crosswire.translation import Context, Exchange, Target, error_body

from fuzz import engine, samples
from tests.support.protocols import ALL_PROTOCOLS, GEMINI, RESPONSES, question


@cache
def request(client, variant):
    if variant == 3 and client == RESPONSES:
        return {"model": "m", "input": [{"role": "user", "content": "Hi"}, {"type": "compaction_trigger"}]}
    if variant == 3 and client == GEMINI:
        return question(client, "m") | {"alt": "json"}  # A stream as one JSON array.
    return samples.REQUESTS[client] if variant % 2 else question(client, "m")


@cache
def exchange_for(client, provider, variant, full_dialect):
    target = Target(full_dialect=full_dialect, max_stop_sequences=1)
    payload = request(client, variant)
    if provider == GEMINI:  # Google's search takes no list of domains, so a request with one is refused.
        payload = payload | {"tools": [tool for tool in payload.get("tools", ()) if "allowed_domains" not in str(tool)]}
    return Exchange(client, provider, payload, Context("seed", 1, target))


def on_the_wire(body, style):
    """A list becomes a stream of its items. Anything else is sent as it is."""
    try:
        events = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if not isinstance(events, list):
        return body
    opening, newline = ("event: x\ndata:", ": hi\n\ndata: ")[style & 1], ("\n", "\r\n")[style >> 1 & 1]
    frames = [f"{opening}{json.dumps(event)}\n\n" for event in events] + ["data: [DONE]"] * (style >> 2 & 1)
    return "".join(frames).replace("\n", newline).encode()


def translate(exchange, client, reads, *, stream, keep_alive):
    exchange._state.call_ids.clear()  # The exchange is reused, and minted ids count these.
    reply = exchange.reply(stream=stream)
    output = reply.keep_alive() if stream and keep_alive else b""
    output += b"".join(map(reply.feed, reads)) + reply.end()
    assert bool(reply.failure) != bool(reply.reply.ending)
    if reply.failure:
        assert 400 <= reply.failure.status < 600
        return output + (reply.fail(reply.failure) if stream else jsonio.dumps(error_body(client, reply.failure)))
    jsonio.dumps([reply.response(), reply.kept()])
    if exchange._state.stops:  # A reply that is cut at one has the provider's counts only if they were in that read.
        return re.sub(rb'(_tokens|TokenCount)":\d+', rb'\1":0', output)
    return output


def check(settings, body):
    provider = ALL_PROTOCOLS[settings[0] % 4]
    client = ALL_PROTOCOLS[settings[1] % 4]
    stream = settings[1] // 4 % 3 > 0
    exchange = exchange_for(client, provider, settings[2] & 3, bool(settings[2] & 4))
    wire, size = on_the_wire(body, settings[2] >> 3), settings[3] + 16
    reads = [wire[start : start + size] for start in range(0, len(wire), size)]
    options = {"stream": stream, "keep_alive": settings[2] >> 7}
    output = translate(exchange, client, reads, **options)
    if size % 4 == 0:
        assert output == translate(exchange, client, [wire], **options)
    if stream and request(client, settings[2] & 3).get("alt"):
        assert isinstance(json.loads(output), list)
    for data in map(sse.data_of, sse.Parser().feed(output) if stream else ()):
        assert data.strip() in (b"", b"[DONE]") or isinstance(json.loads(data), dict)
    jsonio.dumps(error_body(client, exchange.reply(stream=False).read_error(body, 500)))


if __name__ == "__main__":
    engine.run(check, [(n, reply) for n, protocol in enumerate(ALL_PROTOCOLS) for reply in samples.REPLIES[protocol]])
