"""Work and memory grow with a reply's size and no faster. Work is counted in calls and parsed bytes, never in time."""

import sys
import tracemalloc

import pytest

from crosswire.protocol import jsonio
from crosswire.translation import Failure, Target, blocks
from tests.support.protocols import CHAT, MESSAGES
from tests.translation import replying as r
from tests.translation.replying import call, chat_stream

STOPS = [*(f"a{chr(300 + number)}" for number in range(1000)), "a" * 50 + "b"]


def interleaved_uses(count):
    use, piece = {"type": "tool_use", "name": "f"}, {"type": "input_json_delta", "partial_json": "{}"}
    steps = zip(*(r.block(index, use, piece) for index in range(count)), strict=True)
    return r.messages_stream(*(event for step in steps for event in step))


def calls_behind_a_growing_one(count):
    pieces = [piece for index in range(1, count) for piece in (call("{},", "f", index=0), call("{}", "g", index=index))]
    return chat_stream(call('{"a":[', "f", index=0), *pieces, call("0]}", index=0))


SHAPES = {
    "a huge event": (CHAT, lambda count: chat_stream("x" * 1000 * count)),
    "tiny deltas": (CHAT, lambda count: chat_stream(*"x" * count)),
    "white space": (CHAT, lambda count: chat_stream(*" " * count, call("{", "f"), *map(call, " " * count), call("}"))),
    "beginnings of stop sequences": (CHAT, lambda count: chat_stream(*["aaa"] * count)),
    "calls behind a growing one": (CHAT, calls_behind_a_growing_one),
    "interleaved tool_use blocks": (MESSAGES, interleaved_uses),
}


def cost(upstream, body, monkeypatch):
    client, stops = (MESSAGES, {"stop_sequences": STOPS}) if upstream == CHAT else (CHAT, None)
    reply = r.exchange(client, upstream, stops, Target(max_stop_sequences=0)).reply(stream=True)
    parse, calls, parsed = jsonio.loads, 0, []

    def count(*_):
        nonlocal calls
        calls += 1

    with monkeypatch.context() as patch:
        patch.setattr(jsonio, "loads", lambda data: parsed.append(len(data)) or parse(data))
        tracemalloc.start()
        sys.setprofile(count)
        try:
            r.run(reply, *(body[start : start + 1400] for start in range(0, len(body), 1400)))
        finally:
            sys.setprofile(None)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    assert reply.reply.ending
    return calls, sum(parsed), peak


@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_reply_costs_about_four_times_as_much(shape, monkeypatch):
    upstream, make = SHAPES[shape]
    _warm_up, small, large = (cost(upstream, make(count), monkeypatch) for count in (1, 250, 1000))
    assert all(more < 5.5 * less for less, more in zip(small, large, strict=True)), (small, large)


def test_a_reply_of_endless_parts_is_cut_off(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCKS", 10)
    with pytest.raises(Failure, match="more than 10 parts"):
        r.whole(MESSAGES, CHAT, chat_stream(*["a", {"reasoning": "b"}] * 6))
