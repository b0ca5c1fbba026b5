"""Under any split of the stream, a valid call is never changed and a truncated one is never completed."""

import json
import random
from itertools import pairwise

import pytest

from tests.support import sdk_views
from tests.support.protocols import CHAT, MESSAGES
from tests.translation import replying as r
from tests.translation.repairing import Outcome, Said, body, is_object

AWKWARD = ["{}", '{"cmd":', "}", '"', "\\", "\n", "<tool_call>", "</function>", "5", "true", "é😀", " ", "'", "```"]
SCHEMA = {
    "type": "object",
    "properties": {
        "cmd": {"type": "string"},
        "wait_ms": {"type": "integer"},
        "ratio": {"type": "number"},
        "inner": {"$ref": "#"},
        "steps": {"type": "array", "items": {"$ref": "#"}},
    },
}
TOOLS = {"Run": SCHEMA}
ROUNDS = 60


def arguments(dice, depth=0):
    values = {
        "cmd": "".join(dice.choices(AWKWARD, k=dice.randrange(4))),
        "wait_ms": dice.choice([0, 5000, 2**70]),
        "ratio": dice.choice([5000.0, 1e-7, 3]),
        "undeclared": dice.choice(["5", 5.0, None]),
    }
    if depth < 2:
        values["inner"] = arguments(dice, depth + 1)
        values["steps"] = [arguments(dice, depth + 1) for _ in range(dice.randrange(2))]
    return dict(dice.sample(list(values.items()), k=dice.randrange(not depth, 4)))


def spelt(dice, value):
    return json.dumps(value, ensure_ascii=dice.random() < 0.5, indent=dice.choice([None, None, 1]))


def split(dice, text):
    """At random, or before every brace, where a piece looks most like a fresh start."""
    cuts = [place for place in range(1, len(text)) if text[place] == "{"]
    if dice.random() < 0.6:
        rate = dice.random()
        cuts = [place for place in range(1, len(text)) if dice.random() < rate**3]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_valid_call_is_never_changed(client, provider):
    dice = random.Random(f"valid {client} {provider}")
    for _ in range(ROUNDS):
        value = arguments(dice)
        text = spelt(dice, value)
        reply = body(provider, Said(split(dice, "a <b> [c] <tool"), split(dice, text)), stream=True)
        outcome = Outcome(client, provider, reply, tools=TOOLS)
        assert (outcome.failure, outcome.repairs) == (None, [])
        if client == provider:
            assert outcome.output == reply
        else:
            [call] = [block for block in outcome.translator.reply.blocks if block.kind == "call"]
            assert call.text == text
            assert json.dumps(text, ensure_ascii=False).encode() in outcome.output


@pytest.mark.parametrize("ending", ["limit", "finished"])
@pytest.mark.parametrize(("client", "provider"), r.ROUTES)
def test_a_truncated_call_is_never_completed(client, provider, ending):
    dice = random.Random(f"truncated {client} {provider} {ending}")
    for _ in range(ROUNDS):
        text = spelt(dice, arguments(dice))
        if dice.random() < 0.3:
            text = text.replace("\\n", "\n")  # A fault that would be repaired, were the call whole.
        text = text[: dice.choice([len(text) - 1, dice.randrange(1, len(text))])]
        pieces = [*dice.choice([[], [], ["{}"]]), *split(dice, text)]
        outcome = Outcome(client, provider, Said(arguments=pieces, ending=ending), tools=TOOLS)
        assert outcome.failure or outcome.translator.reply.ending == "limit", pieces
        assert not is_object(streamed_arguments(client, outcome.output)), pieces


def streamed_arguments(client, output):
    events = sdk_views.events(output)
    if client == CHAT:
        deltas = [choice["delta"] for event in events for choice in event.get("choices", ())]
        return "".join(call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls", ()))
    if client == MESSAGES:
        return "".join(event.get("delta", {}).get("partial_json", "") for event in events)
    return "".join(event.get("delta", "") for event in events)


def test_what_is_read_from_text_does_not_depend_on_the_split():
    parts = ["<tool_call>", "</tool_call>", "<function=Run>", "</function>", "<parameter=cmd>", "</parameter>", "\n"]
    parts += ['{"name":"Run","arguments":{}}', '{"cmd":"x"}', "`", "```\n", '"', "[", "]", "<", "word ", "[TOOL_CALLS]"]
    dice = random.Random("text")
    for _ in range(600):
        text = "".join(dice.choices(parts, k=dice.randrange(1, 8)))
        readings = []
        for pieces in ([text], list(text), split(dice, text)):
            outcome = Outcome(MESSAGES, CHAT, Said(pieces), tools=TOOLS)
            readings.append(outcome.failure or [(block.kind, block.text) for block in outcome.translator.reply.blocks])
        assert readings[0] == readings[1] == readings[2], text
