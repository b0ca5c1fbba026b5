"""What a client makes of a reply: its text and how it ended. A reply that breaks its protocol fails an assertion."""

import json
from dataclasses import dataclass, field

import httpx2

from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.transcript import text

_ENDS = {
    RESPONSES: ("response.completed", "response.incomplete", "response.failed"),
    MESSAGES: ("message_stop", "error"),
    CHAT: ("[DONE]", "error"),
}
_OPENINGS = {RESPONSES: "response.created", MESSAGES: "message_start"}


@dataclass
class Outcome:
    status: int
    text: str = ""
    error: str | None = None
    id: str | None = None
    kinds: list[str] = field(default_factory=list)  # Of a stream's events; a comment is ":".
    headers: dict = field(default_factory=dict, repr=False)


def ask(proxy, protocol, model, said="Hello", *, stream=True, client=None, fields=()):
    body = question(protocol, model, said, stream=stream) | dict(fields)
    if client:
        return outcome_of(protocol, client.post(proxy.url + PATHS[protocol], json=body))
    with plain_client() as own:
        return outcome_of(protocol, own.post(proxy.url + PATHS[protocol], json=body))


def plain_client():
    return httpx2.Client(verify=False, trust_env=False, timeout=30)  # For http:// only; loading CAs is slow.


def outcome_of(protocol, response):
    return read_outcome(protocol, response.status_code, response.headers, response.content)


def read_outcome(protocol, status, headers, content):
    if headers["content-type"].startswith("text/event-stream"):
        assert status == 200
        outcome = _streamed(protocol, content)
    elif status == 200:
        body = json.loads(content)
        outcome = Outcome(status, _whole_text(protocol, body), id=body["id"])
    else:
        body = json.loads(content)
        assert (body.get("type") == "error") == (protocol == MESSAGES), body
        outcome = Outcome(status, error=body["error"]["message"])
    outcome.headers = headers
    return outcome


def _whole_text(protocol, body):
    if protocol == CHAT:
        return body["choices"][0]["message"]["content"] or ""
    if protocol == MESSAGES:
        return text(body["content"])
    assert body["status"] == "completed"
    return "".join(text(item.get("content")) for item in body["output"])


def _streamed(protocol, content):
    *frames, rest = content.split(b"\n\n")
    assert not rest
    events = [_event(frame) for frame in frames]
    kinds = [event["type"] for event in events]
    assert [kind for kind in kinds if kind in _ENDS[protocol]] == kinds[-1:] != [], kinds
    if protocol in _OPENINGS:
        assert kinds[0] == _OPENINGS[protocol] not in kinds[1:], kinds
    if protocol == RESPONSES:
        numbers = [event["sequence_number"] for event in events]
        assert numbers == sorted(set(numbers)), numbers
    holders = [event.get("response") or event.get("message") or event for event in events]
    ids = {holder["id"] for holder in holders if "id" in holder}
    assert len(ids) <= 1, ids
    error = holders[-1].get("error")
    return Outcome(200, "".join(map(_delta, events)), error and error["message"], next(iter(ids), None), kinds)


def _event(frame):
    if frame.startswith(b":"):
        return {"type": ":"}
    data = frame.partition(b"data: ")[2]
    event = {"type": "[DONE]"} if data == b"[DONE]" else json.loads(data)
    return {"type": "error" if "error" in event else "chunk"} | event


def _delta(event):
    match event:
        case (
            {"type": "response.output_text.delta", "delta": piece}
            | {"delta": {"type": "text_delta", "text": piece}}
            | {"choices": [{"delta": {"content": str(piece)}}]}
        ):
            return piece
    return ""
