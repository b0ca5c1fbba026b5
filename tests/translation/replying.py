"""Runs a provider's reply through translation, and spells small replies in each protocol."""

import json
from itertools import product

from crosswire.translation import Context, Exchange, Target
from tests.support import sdk_views
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, PROTOCOLS, question

ROUTES = list(product(PROTOCOLS, PROTOCOLS))
PAIRS = [(client, provider) for client, provider in ROUTES if client != provider]
ALL_ROUTES = list(product(ALL_PROTOCOLS, ALL_PROTOCOLS))
ALL_PAIRS = [(client, provider) for client, provider in ALL_ROUTES if client != provider]
DONE = b"data: [DONE]\n\n"
CHAT_USAGE = {"prompt_tokens": 10, "completion_tokens": 5}
_TELL_ALL = {
    CHAT: {"stream_options": {"include_usage": True}},
    GEMINI: {"generationConfig": {"thinkingConfig": {"includeThoughts": True}}},
}


def exchange(client, provider, fields=None, target=None, seed="seed"):
    request = question(client, "m", stream=True) | _TELL_ALL.get(client, {}) | (fields or {})
    return Exchange(client, provider, request, Context(seed, 1_800_000_000, target or Target()))


def run(reply, *reads, stream=True):
    """All that the client gets, the error event too."""
    reads = [read if isinstance(read, bytes) else json.dumps(read).encode() for read in reads]
    output = b"".join(map(reply.feed, reads)) + reply.end()
    return output + reply.fail(reply.failure) if reply.failure and stream else output


def streamed(client, provider, body, fields=None, target=None):
    return run(exchange(client, provider, fields, target).reply(stream=True), body)


def whole(client, provider, body, fields=None, target=None):
    """Checked against the SDK's types. Raises the `Failure`, if there is one."""
    reply = exchange(client, provider, fields, target).reply(stream=False)
    output = run(reply, body, stream=False)
    if reply.failure:
        raise reply.failure
    sdk_views.check_whole(client, json.loads(output))
    return json.loads(output)


def collected(client, provider, body, fields=None, target=None):
    stream = streamed(client, provider, body, fields, target)
    sdk_views.check_events(client, stream)
    return sdk_views.collect(client, stream)


def seen(client, provider, body, fields=None, target=None):
    """What the client understands, which must be the same whether or not it streams."""
    meaning = sdk_views.see(client, whole(client, provider, body, fields, target))
    assert sdk_views.see(client, collected(client, provider, body, fields, target)) == meaning
    return meaning


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def chunk(delta, finish=None, **fields):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **fields}


def chat_stream(*deltas, finish="stop"):
    """A string is a piece of text."""
    chunks = [chunk({"content": delta} if isinstance(delta, str) else delta) for delta in deltas]
    return sse(*chunks, chunk({}, finish, usage=CHAT_USAGE)) + DONE


def completion(message, finish="stop", usage=CHAT_USAGE):
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


def call(arguments, name=None, **fields):
    """A Chat delta with a piece of a call."""
    return {"tool_calls": [{"function": {"arguments": arguments} | ({"name": name} if name else {}), **fields}]}


def block(index, content, *deltas):
    """The events of one Messages block."""
    return [
        {"type": "content_block_start", "index": index, "content_block": content},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def messages_stream(*events, stop="end_turn", usage=None):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage or {"output_tokens": 5}}
    return sse(start, *events, end, {"type": "message_stop"})


def message(*content, stop="end_turn", **fields):
    return {"content": content, "stop_reason": stop, "usage": {"input_tokens": 10, "output_tokens": 5}, **fields}


def event(name, **fields):
    return {"type": f"response.{name}", **fields}


def response(*output, status="completed", **fields):
    return {"status": status, "output": output, "usage": {"input_tokens": 10, "output_tokens": 5}, **fields}


def responses_stream(*events, output=()):
    return sse(*events, event("completed", response=response(*output)))
