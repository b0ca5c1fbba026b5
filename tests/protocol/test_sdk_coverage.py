"""Holds translation against the pinned SDKs' types. What they have and we do not carry is in known_losses.txt."""

import re
from pathlib import Path
from typing import Any, Literal, Required, TypedDict, get_origin

import pytest
from anthropic.types.beta import BetaMessage, BetaRawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from crosswire.protocol import anthropic_messages, openai_chat_completions, openai_responses
from crosswire.translation import translate_stream
from crosswire.translation.codecs.anthropic_messages import reply_reader as messages_reader
from crosswire.translation.codecs.openai_chat_completions import reply_reader as chat_reader
from crosswire.translation.codecs.openai_responses import reply_reader as responses_reader
from tests.protocol import request_probe
from tests.protocol.sdk_types import fields, label, leaves, tags, values
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES

REPLIES = {
    RESPONSES: {"reply": (Response, openai_responses.Reply), "event": (ResponseStreamEvent, openai_responses.Event)},
    CHAT: {"reply": (ChatCompletion | ChatCompletionChunk, openai_chat_completions.Reply)},
    MESSAGES: {
        "reply": (BetaMessage, anthropic_messages.Reply),
        "event": (BetaRawMessageStreamEvent, anthropic_messages.Event),
    },
}
# Where a model takes any string, the reader's own tables say which ones it knows.
READ = {
    RESPONSES: {*responses_reader.STEPS},
    CHAT: {*chat_reader.ENDINGS},
    MESSAGES: {*messages_reader.ENDINGS, *messages_reader.FAILED_ENDINGS},
}


def known(section):
    text = re.sub(r"(?m)^#.*\n|\n(?= )", "", (Path(__file__).parent / "known_losses.txt").read_text())
    lines = text.split(f"[{section}]\n")[1].split("\n[")[0].splitlines()
    return {
        parent.removeprefix("request") + name: fate
        for fate, parent, *names in map(str.split, filter(None, lines))
        for name in names
    }


def unmodelled(protocol):
    """The path of each field, tag and enum value in the SDK's replies that neither model nor reader's table names."""
    found, seen = set(), set()

    def walk(theirs, ours, path):
        if not path.endswith(".model"):
            found.update(f"{path}={value}" for value in values(theirs) if value not in {*values(ours), *READ[protocol]})
        models = [leaf for leaf in leaves(ours) if fields(leaf)]
        if any(leaf is Any or get_origin(leaf) is dict for leaf in leaves(ours)):
            return  # Taken whole.
        for branch in filter(fields, leaves(theirs)):
            for tag in tags(branch):
                kind, here = tag.get("type"), path + label(tag) * ("type" in tag and len(leaves(theirs)) > 1)
                named = [model for model in models if kind in values(fields(model).get("type"))]
                if here != path and not named and not (path == "event" and kind in READ[protocol]):
                    found.add(here)
                    if here not in understood:
                        continue
                model = next(iter(named or [m for m in models if not values(fields(m).get("type"))]), None)
                for name, hint in fields(branch).items() if (branch, model) not in seen else ():
                    if name in fields(model) and name != "type":
                        walk(hint, fields(model)[name], f"{here}.{name}")
                    elif name not in ("type", "sequence_number"):
                        found.add(f"{here}.{name}")
                seen.add((branch, model))

    understood = {path for path, fate in known(f"{protocol} replies").items() if fate == "read"}
    for root, (theirs, ours) in REPLIES[protocol].items():
        walk(theirs, ours, root)
    return found


@pytest.mark.parametrize("client", PROTOCOLS)
def test_all_that_a_request_can_hold_is_carried_or_meets_the_fate_on_the_list(client):
    assert request_probe.fates(client) == known(f"{client} requests")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_all_that_a_reply_can_hold_is_modelled_or_on_the_list(protocol):
    assert unmodelled(protocol) == known(f"{protocol} replies").keys()


def test_the_responses_events_said_to_be_read_are_those_that_the_reader_knows():
    listed = {path: fate for path, fate in known(f"{RESPONSES} replies").items() if re.fullmatch(r"event<[^>]*>", path)}
    deltas = {path for path in listed if path[6:-1] in responses_reader.DELTAS}
    assert {path for path, fate in listed.items() if fate == "deltas"} == deltas


def test_the_probe_notices_a_new_field_a_new_value_and_a_field_that_is_taken_and_ignored(monkeypatch):
    class Reasoning(TypedDict, total=False):
        effort: Literal["high", "heroic"]

    class Request(TypedDict, total=False):
        model: Required[str]
        mood: str
        store: bool
        reasoning: Reasoning

    monkeypatch.setitem(request_probe.REQUESTS, RESPONSES, Request)
    expected = {".mood": "listed", ".store": "ignored", ".reasoning.effort=heroic": "carried/listed"}
    assert request_probe.fates(RESPONSES) == expected


def test_a_call_that_anthropic_marks_incomplete_is_not_given_as_whole():
    start, call, *_, ending, stop = replies.frames(MESSAGES, replies.Answer(calls=[replies.Call("wipe", {"a": 1})]))
    cut = replies.frame({"type": "content_block_stop", "index": 0, "incomplete": True})
    stream = b"".join(translate_stream(CHAT, MESSAGES, [start, call, cut, ending, stop]))
    assert b'"finish_reason":"tool_calls"' not in stream
