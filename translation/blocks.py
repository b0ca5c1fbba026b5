"""The one stream state machine.

Readers say "this delta belongs to key K", in whatever order the provider chose. Writers hear of one block at a time.
Blocks wait in a queue whose head is the one being written. Text gives way as soon as another block begins. A call
gives way only once its arguments are whole, so that interleaved calls come out one after the other, and so that a
call is not closed before it is known whether the output limit cut it off.
"""

import re
from collections import defaultdict, deque
from collections.abc import Hashable

from crosswire.protocol import ANTHROPIC, Json, WireError, jsonio
from crosswire.translation import envelope
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Block, Citation, Ending, Kind, Reply, StreamWriter, Usage
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.rules import freeform, ids, tokens
from crosswire.translation.rules.stops import StopFinder

MAX_BLOCKS = 100_000  # A block takes far more memory than the bytes that can begin one.

_ESCAPE = re.compile(r"\\.", re.DOTALL)


class Blocks:
    def __init__(self, reply: Reply, writer: StreamWriter, exchange: ExchangeState, *, watching: bool = False) -> None:
        """When `watching`, the client gets the provider's own bytes: nothing is renamed, and no call is judged."""
        self.reply, self.exchange, self.watching = reply, exchange, watching
        self._writer = writer
        self._queue: deque[Block] = deque()
        self._flowing: Block | None = None  # The head, while its deltas can go straight to the writer.
        self._calls: dict[Hashable, Block] = {}
        self._ended: set[Block] = set()
        self._late_reasoning: list[Block] = []
        self._unwrapper: freeform.Unwrapper | None = None
        self._stops = StopFinder(exchange.stops) if exchange.stops else None
        self._text_key: Hashable = None
        self._last_text: Block | None = None
        self._braces: defaultdict[Block, _Braces] = defaultdict(_Braces)
        self.argument_pieces = 0
        self.content_pieces = 0

    @property
    def in_call(self) -> bool:
        return bool(self._queue) and self._queue[0].kind == "call"

    def delta(self, kind: Kind, key: Hashable, text: str) -> None:
        """Text, a refusal or reasoning."""
        if text:
            self.content_pieces += 1
        if self._stops and kind == "text" and not self.reply.stop_sequence:
            if key != self._text_key:
                self._release_held_text()
            self._text_key = key
            self._say(kind, key, self._stops.feed(text))
            self.reply.stop_sequence = self._stops.found
        elif (block := self._flowing) and block.key == key and block.kind == kind and not self._stops:
            if text:
                block.pieces.append(text)
                self._writer.delta(block, text)
        elif text:
            self._release_held_text()
            self._say(kind, key, text)

    def seal(self, key: Hashable, state: Json, native: str | None = None) -> None:
        """Ends reasoning with its state. `native` is the opaque field as a client of the same protocol knows it."""
        last = self._queue[-1] if self._queue else None
        ongoing = last is not None and last.kind == "reasoning" and last.key == key
        block = last if last and ongoing else Block("reasoning", key)
        block.state, block.key = state, None
        if self.exchange.client == self.exchange.provider and native is not None:
            block.opaque = native
        if not ongoing and state:
            if last and last.kind == "text":
                self._late_reasoning.append(block)  # It would split a sentence.
            else:
                self._add(block)

    def call(self, key: Hashable, call_id: str, name: str, tool: Tool | None = None) -> None:
        """Begins a call, or adds the id or name that an earlier piece lacked. An ended call's key is free again."""
        block = self._calls.get(key)
        if not block or block in self._ended:
            self._release_held_text()
            block = self._calls[key] = Block("call", key)
            self._add(block)
        if block.index < 0:
            block.call_id = block.call_id or call_id
            if name and not block.tool.name:
                block.tool = tool or self.exchange.tools.get(name) or Tool(name)
            self._show_head()
        self._writer.call(block)

    def arguments(self, key: Hashable, text: str) -> None:
        if key not in self._calls:
            self.call(key, "", "")
        block = self._calls[key]
        if not block.pieces:
            text = text.lstrip()
        if not text or self.reply.stop_sequence:
            return
        if not text.isspace():
            self.argument_pieces += 1
            self.content_pieces += 1
        if not block.closed:
            self._append(block, text)
        elif not text.isspace() and not self.watching:
            raise WireError("a tool call's arguments went on after their end")

    def end_call(self, key: Hashable, *, cut: bool = False) -> None:
        if (block := self._calls.get(key)) and not block.closed:
            block.cut = cut
            self._ended.add(block)
            if self._queue and self._queue[0] is block and not cut and self._may_give_way(block):
                self._close_head()

    def has_whole_arguments(self, key: Hashable) -> bool:
        call = self._calls[key]
        return self._braces[call].are_closed(call.pieces)

    def cite(self, citation: Citation) -> None:
        self._release_held_text()
        if self._last_text and not self._last_text.closed:
            self._last_text.citations.append(citation)
        else:
            self.exchange.losses.add("reply", "a citation came with no text to attach it to")

    def search(self, query: str, pages: list[Citation], *, failed: bool) -> None:
        self._release_held_text()
        self._add(Block("search", pieces=[query], citations=pages, cut=failed))

    def finish(self, ending: Ending, stop_sequence: str | None = None, *, claims_call: bool = False) -> None:
        self._release_held_text()
        reply = self.reply
        if claims_call and ending == "finished" and self._says_nothing():
            raise WireError("it ends for a tool call, but holds none")
        if reply.stop_sequence:
            ending, stop_sequence = "stop_sequence", reply.stop_sequence
        for block in (*reply.blocks, *self._queue):
            if block.kind == "call" and (block.cut or (not block.closed and self._is_cut(block, ending))):
                block.cut, ending = True, "filtered" if ending == "filtered" else "limit"
        self._queue += self._late_reasoning
        while self._queue:
            self._close_head()
        if ending in ("finished", "stop_sequence"):
            kinds = {block.kind for block in reply.blocks}
            ending = "tool_calls" if "call" in kinds else "refused" if "refusal" in kinds else ending
        if not (reply.usage.input or reply.usage.output or self.watching):
            # Clients compact by these counts, so a guess serves them better than zero.
            written = sum(tokens.estimate_text(block.text) for block in reply.blocks)
            reply.usage = Usage(tokens.estimate_request(self.exchange.payload), written)
            reply.usage_is_estimate = True
            self.exchange.losses.add("usage", "the provider reported none, so the counts are estimates")
        reply.ending, reply.stop_sequence = ending, stop_sequence if ending == "stop_sequence" else None
        self._writer.finish()

    def finish_early(self) -> None:
        """At a stop sequence that is enforced here. The provider's usage would come only after all that it writes."""
        reply = self.reply
        blocks = (*reply.blocks, *self._queue)
        written = sum(tokens.estimate_text("".join(block.pieces)) for block in blocks)
        reply.usage = reply.usage._replace(
            input=reply.usage.input or tokens.estimate_request(self.exchange.payload),
            output=max(reply.usage.output, written),
        )
        self.exchange.losses.add("usage", "the reply was ended at a stop sequence, so the counts are estimates")
        self.finish("stop_sequence")

    def _says_nothing(self) -> bool:
        if self.reply.stop_sequence or (self.watching and self.exchange.target.full_dialect):
            return False  # The vendor's own client may be reading kinds of block that are not known here.
        said = [block for block in (*self.reply.blocks, *self._queue) if block.kind != "reasoning"]
        return all(block.kind == "text" and not "".join(block.pieces).strip() for block in said)

    def _say(self, kind: Kind, key: Hashable, text: str) -> None:
        if not text or self.reply.stop_sequence:
            return
        if not self._queue or self._queue[-1].kind != kind or self._queue[-1].key != key:
            self._add(Block(kind, key))
        self._append(self._queue[-1], text)

    def _release_held_text(self) -> None:
        if self._stops:
            self._say("text", self._text_key, self._stops.release())

    def _add(self, block: Block) -> None:
        if self.reply.stop_sequence:
            return  # The rest is read only for its usage.
        if len(self.reply.blocks) + len(self._queue) >= MAX_BLOCKS:
            raise WireError(f"it has more than {MAX_BLOCKS:,} parts")
        self._flowing = None
        self.content_pieces += 1
        self._queue += self._late_reasoning
        self._late_reasoning.clear()
        self._queue.append(block)
        if block.kind == "text":
            self._last_text = block
        elif block.kind in ("call", "search") and self._last_text and not self._last_text.closed:
            self._last_text.before_call = True
        while len(self._queue) > 1:
            head = self._queue[0]
            if head.kind == "call" and head not in self._ended and not self._may_give_way(head):
                break
            self._close_head()

    def _append(self, block: Block, text: str) -> None:
        block.pieces.append(text)
        if block.index >= 0:
            self._write(block, text)
        elif block is self._queue[0] and not (block.kind == "text" and text.isspace()):
            self._show_head()

    def _show_head(self) -> None:
        """A block is shown once it is sure to be worth keeping: clients replay it for good."""
        if not self._queue or (block := self._queue[0]).index >= 0 or not block.pieces or block.kind == "search":
            return
        if block.kind == "call" and not (block.tool.name and block.pieces[0].startswith("{")):
            return
        text = "".join(block.pieces)
        if block.kind != "text" or not text.isspace():
            self._open(block)
            self._write(block, text)
            self._flowing = block if len(self._queue) == 1 else None

    def _open(self, block: Block) -> None:
        if block.kind == "call" and not self.watching:
            block.call_id = ids.for_client(block.call_id, self.exchange)
        self._unwrapper = freeform.Unwrapper() if block.tool.kind == "freeform" else None
        block.index = len(self.reply.blocks)
        self.reply.blocks.append(block)
        self._writer.open(block)

    def _write(self, block: Block, text: str) -> None:
        if text := self._unwrapper.feed(text) if self._unwrapper else text:
            self._writer.delta(block, text)

    def _close_head(self) -> None:
        block = self._queue.popleft()
        self._flowing = None
        block.text, block.closed = "".join(block.pieces), True
        if (
            block.kind == "reasoning"
            and not block.opaque
            and (block.state or self.exchange.client != self.exchange.provider)
        ):
            block.opaque = envelope.seal(self.exchange.provider, self.exchange.target.issuer, block.state)
        if block.kind == "call":
            self._complete_call(block)
        elif block.index < 0 and (block.kind != "text" or not (self._queue or self.reply.blocks)):
            self._open(block)  # Blank text counts only where it is the whole reply.
            if block.kind == "text":
                self._write(block, block.text)
        if block.index >= 0:
            self._writer.close(block)
        self._show_head()

    def _complete_call(self, block: Block) -> None:
        if block.cut:
            if block.index < 0:
                self.exchange.losses.add("reply", "a tool call was cut off before its arguments began")
            elif self._unwrapper:
                block.text = "".join(self._unwrapper.given)
            return
        if not block.tool.name and not self.watching:
            raise WireError("a tool call has no name")
        shown = "" if block.index < 0 else "".join(self._unwrapper.given) if self._unwrapper else block.text
        arguments = _object_in(block.text)
        if block.text.strip() in ("", "null"):
            arguments, block.text = {}, "{}"
        if block.tool.kind == "freeform" and (arguments is not None or not block.text.startswith("{")):
            arguments = {"input": block.text if arguments is None else freeform.input_of(arguments)}
            block.text = arguments["input"]
        # OpenAI's function calls carry text, which its clients know to check. The others promise an object.
        if (
            arguments is None
            and not self.watching
            and (self.exchange.client == ANTHROPIC or block.tool.kind != "function")
        ):
            block.cut = True
            raise WireError("a tool call's arguments are not a JSON object")
        block.arguments = arguments or {}
        if block.index < 0:
            self._open(block)
        if rest := block.text[len(shown) :]:
            self._writer.delta(block, rest)

    def _may_give_way(self, call: Block) -> bool:
        return bool(call.tool.name) and self._braces[call].are_closed(call.pieces)

    def _is_cut(self, call: Block, ending: Ending) -> bool:
        """Some providers report an ordinary ending for arguments that the limit cut off."""
        stopped = ending in ("limit", "filtered")
        if not call.pieces:
            return stopped and call is self._queue[-1]
        try:
            jsonio.loads("".join(call.pieces))
        except jsonio.UnfinishedJson:
            return True
        except WireError:
            return stopped
        return False


class _Braces:
    """Tells whether a growing JSON object has reached its end. Each piece is read once, however often it is asked."""

    def __init__(self) -> None:
        self._read = self._depth = 0
        self._unclosed = ""  # The quote and the backslash that the next piece goes on from.

    def are_closed(self, pieces: list[str]) -> bool:
        text = _ESCAPE.sub("", self._unclosed + "".join(pieces[self._read :]))
        runs = text.split('"')
        outside_strings = "".join(runs[::2])
        self._read = len(pieces)
        self._depth += outside_strings.count("{") - outside_strings.count("}")
        self._unclosed = '"' * (len(runs) % 2 == 0) + "\\" * text.endswith("\\")
        return bool(pieces) and pieces[0].startswith("{") and not self._depth and not self._unclosed


def _object_in(text: str) -> Json | None:
    try:
        value = jsonio.loads(text)
    except WireError:
        return None
    return value if isinstance(value, dict) else None
