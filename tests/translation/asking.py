"""One conversation, spelled in any client's protocol and read back from any provider's."""

import json
from copy import deepcopy
from dataclasses import dataclass

import pytest

from crosswire.translation import Context, Exchange, Failure, Target
from tests.support import replies, transcript
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.vendor_rules import broken_rules
from tests.translation.replying import PAIRS, ROUTES

HI = ("user", "Hi")
OPENAI = (RESPONSES, CHAT)
each_pair = pytest.mark.parametrize(("client", "provider"), PAIRS)
each_route = pytest.mark.parametrize(("client", "provider"), ROUTES)
each_provider = pytest.mark.parametrize("provider", PROTOCOLS)
THIRD_PARTY = {"full_dialect": False, "billing_line": False, "web_search": False}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


@dataclass(frozen=True)
class File:
    media_type: str
    data: str

    @property
    def url(self):
        return f"data:{self.media_type};base64,{self.data}"


@dataclass(frozen=True)
class Call:
    id: str
    name: str = "read"
    arguments: str = "{}"


IMAGE, PDF = File("image/png", "iVBORw0KGgo="), File("application/pdf", "JVBERi0xLjQ=")


def into(*providers):
    return pytest.mark.parametrize(("client", "provider"), [pair for pair in PAIRS if pair[1] in providers])


def out_of(*clients):
    return pytest.mark.parametrize(("client", "provider"), [pair for pair in PAIRS if pair[0] in clients])


def tool(protocol, name="read", schema=SCHEMA, **fields):
    if protocol == MESSAGES:
        return {"name": name, "input_schema": schema, **fields}
    function = {"name": name, "parameters": schema, **fields}
    return {"type": "function"} | ({"function": function} if protocol == CHAT else function)


def choosing(protocol, name):
    named = {"function": {"name": name}} if protocol == CHAT else {"name": name}
    return {"type": "tool" if protocol == MESSAGES else "function"} | named


def ask(protocol, *steps, **fields):
    """A step is (role, *texts, files and calls), ("result", call id, *texts and files), or a ready message."""
    turns = []
    for step in steps or [("user", "Hello")]:
        turns += [step] if isinstance(step, dict) else _spell(protocol, *step)
    limit = {"max_tokens": 1024} if protocol == MESSAGES else {}
    return {"model": "m", "input" if protocol == RESPONSES else "messages": turns, **limit, **fields}


def _spell(protocol, role, *pieces):
    if role == "result":
        call_id, content = pieces[0], [_part(protocol, "user", piece) for piece in pieces[1:]]
        if protocol == MESSAGES:
            return [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": content}]}]
        if protocol == CHAT:
            return [{"role": "tool", "tool_call_id": call_id, "content": content}]
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]
    calls = [piece for piece in pieces if isinstance(piece, Call)]
    message = {"role": role, "content": [_part(protocol, role, piece) for piece in pieces if piece not in calls]}
    if protocol == RESPONSES:
        items = [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
        return [message, *items] if message["content"] else items
    if protocol == MESSAGES:
        message["content"] += [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls
        ]
    elif calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in calls
        ]
    return [message]


def _part(protocol, role, piece):
    if isinstance(piece, dict):
        return piece
    if isinstance(piece, str):
        kind = "text" if protocol != RESPONSES else "output_text" if role == "assistant" else "input_text"
        return {"type": kind, "text": piece}
    is_image = piece.media_type.startswith("image/")
    if protocol == MESSAGES:
        source = {"type": "base64", "media_type": piece.media_type, "data": piece.data}
        return {"type": "image" if is_image else "document", "source": source}
    file = {"filename": "a.pdf", "file_data": piece.url}
    if protocol == CHAT:
        return {"type": "image_url", "image_url": {"url": piece.url}} if is_image else {"type": "file", "file": file}
    return {"type": "input_image", "image_url": piece.url} if is_image else {"type": "input_file", **file}


def send(client, provider, payload, *, recalled=(), seed="seed", checked=True, **target):
    """Also holds that the payload is left alone, and that the provider would take the result."""
    before = deepcopy(payload)
    exchange = Exchange(client, provider, payload, Context(seed, 0, Target(**target), dict(recalled)))
    assert payload == before
    if checked:
        assert broken_rules(provider, exchange.request, third_party=not target.get("full_dialect", True)) == []
    return exchange


def refusal(client, provider, payload, **target):
    with pytest.raises(Failure) as raised:
        send(client, provider, payload, **target)
    assert raised.value.status == 400
    return raised.value


def lost(exchange):
    return [loss.path for loss in exchange.losses]


def answer(exchange, provider, reply):
    """The client's whole reply to an `Answer` or a ready payload, and what the caller must keep."""
    translator = exchange.reply(stream=False)
    translator.feed(json.dumps(reply if isinstance(reply, dict) else replies.whole(provider, reply)).encode())
    body = translator.end()
    assert translator.failure is None
    return json.loads(body), translator.kept()


def echoed(client, reply):
    """The steps that a client adds for a reply: the reply, then a result for each call. Chat keeps only the basics."""
    if client == RESPONSES:
        said, call_ids = reply["output"], [item["call_id"] for item in reply["output"] if "call_id" in item]
    elif client == MESSAGES:
        said = [{"role": "assistant", "content": reply["content"]}]
        call_ids = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
    else:
        message = reply["choices"][0]["message"]
        calls = [{key: call[key] for key in ("id", "type", "function")} for call in message.get("tool_calls") or ()]
        said = [{"role": "assistant", "content": message["content"]} | ({"tool_calls": calls} if calls else {})]
        call_ids = [call["id"] for call in calls]
    return [*said, *(("result", call_id, "done") for call_id in call_ids)]


def outline(protocol, body):
    """What the model reads, one piece at a time, in the terms of `ask`."""
    pieces = _pieces("system", body.get("instructions") or body.get("system"))
    for turn in transcript.history(protocol, body):
        if turn.get("type") == "function_call":
            pieces.append(Call(turn["call_id"], turn["name"], turn["arguments"]))
        elif call_id := turn.get("tool_call_id") or turn.get("call_id"):
            pieces += _result(call_id, turn.get("content") or turn.get("output"))
        elif "role" in turn:
            pieces += _pieces("system" if turn["role"] == "developer" else turn["role"], turn["content"])
            pieces += [Call(call["id"], **call["function"]) for call in turn.get("tool_calls", ())]
    return pieces


def _result(call_id, content):
    return [("result", call_id, *(piece for _, piece in _pieces("user", content)))]


def _pieces(role, content):
    pieces = []
    for part in transcript.parts(content):
        if "text" in part:
            pieces += [(role, paragraph) for paragraph in part["text"].split("\n\n")]
        elif part["type"] == "tool_use":
            pieces.append(
                Call(part["id"], part["name"], json.dumps(part["input"], separators=(",", ":"), ensure_ascii=False))
            )
        elif part["type"] == "tool_result":
            pieces += _result(part["tool_use_id"], part.get("content"))
        elif "source" in part:
            pieces.append((role, File(part["source"]["media_type"], part["source"]["data"])))
        elif given := part.get("image_url") or part.get("file", part).get("file_data"):
            url = given["url"] if isinstance(given, dict) else given
            pieces.append((role, File(*url.removeprefix("data:").split(";base64,"))))
    return pieces
