"""A third party's faulty replies, in each protocol, and what a client makes of them."""

import json
import re
from dataclasses import dataclass, replace
from itertools import count

from crosswire.translation import Target
from tests.support import replies, sdk_views
from tests.support.protocols import MESSAGES, RESPONSES
from tests.translation import replying as r
from tests.translation.asking import tool

THIRD_PARTY = Target(full_dialect=False)
RUN = {
    "type": "object",
    "properties": {"cmd": {"type": "string"}, "wait_ms": {"type": "integer"}},
    "required": ["cmd"],
}


@dataclass
class Said:
    """`text` and `arguments` are lists of the pieces in which they are streamed."""

    text: list = ()
    arguments: list = None
    name: str = "Run"
    reasoning: str = ""
    ending: str = "finished"
    output_tokens: int = 20


def declaring(client, tools):
    return [tool(client, name, schema) for name, schema in tools.items()]


def body(provider, said, stream):
    """The harness's own reply, with the pieces put where it has the words TEXT and ARGUMENTS."""
    calls = [replies.Call(said.name, "ARGUMENTS", "call_0123456789abcdef")] if said.arguments is not None else []
    answer = replies.Answer("TEXT" if said.text else "", said.reasoning, "S", calls, said.ending)
    answer = replace(answer, usage=replies.Usage(output=said.output_tokens))
    pieces = {'"TEXT"': said.text, json.dumps('"ARGUMENTS"'): said.arguments or ()}
    if not stream:
        whole = json.dumps(replies.whole(provider, answer))
        return filled(whole, pieces | {'"ARGUMENTS"': said.arguments or ()}, provider == MESSAGES).encode()
    frames = []
    for frame in map(bytes.decode, replies.frames(provider, answer)):
        gap = next((gap for gap in pieces if gap in frame), None)
        if gap and (provider != RESPONSES or ".delta" in frame):
            frames += [frame.replace(gap, json.dumps(piece)) for piece in pieces[gap]]
        else:
            frames.append(filled(frame, pieces))
    numbers = count()
    return re.sub(r'(?<="sequence_number": )\d+', lambda _: str(next(numbers)), "".join(frames)).encode()


def filled(text, pieces, as_object=False):
    def fill(match):
        joined = "".join(pieces[match[0]])
        if as_object and match[0] == '"ARGUMENTS"' and is_object(joined):
            return joined
        return json.dumps(joined)

    return re.sub("|".join(map(re.escape, pieces)), fill, text)


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


class Outcome:
    def __init__(self, client, provider, reply, *, stream=True, tools=None, fields=None, target=THIRD_PARTY):
        if isinstance(reply, Said):
            reply = body(provider, reply, stream)
        fields = {"tools": declaring(client, tools or {"Run": RUN})} | (fields or {})
        exchange = r.exchange(client, provider, fields, target)
        self.client = client
        self.stream = stream
        self.translator = exchange.reply(stream=stream)
        self.output = r.run(self.translator, *re.split(rb"(?<=\n\n)", reply), stream=stream)
        self.failure = self.translator.failure
        self.repairs = [loss.path for loss in exchange.losses if loss.path.startswith("repaired.")]

    @property
    def seen(self):
        """Through the official SDK's own accumulator."""
        assert self.failure is None
        if not self.stream:
            return sdk_views.see(self.client, json.loads(self.output))
        sdk_views.check_events(self.client, self.output)
        return sdk_views.see(self.client, sdk_views.collect(self.client, self.output))

    @property
    def calls(self):
        return self.seen.calls


def unrepaired():
    return replace(THIRD_PARTY, repair_tool_calls=False)
