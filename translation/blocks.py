"""The one stream state machine.

Readers say "this delta belongs to key K", in whatever order the provider chose. Writers get one block at a time.
So blocks wait in a queue, whose head is the one being written. Text is closed as soon as another block begins. A call
is closed only once its arguments are whole. That way interleaved calls come out one after the other, and no call is
closed before we know whether the output limit truncated it.
"""

from collections import defaultdict, deque
from collections.abc import Hashable

from crosswire.protocol import Json, WireError, jsonio
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Block, Citation, Ending, Kind, Reply, StreamWriter, Usage
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.partial_json import Braces, object_in
from crosswire.translation.repair.corrections import Corrections
from crosswire.translation.rules import freeform, ids, tokens, tools
from crosswire.translation.rules.reasoning import wrap
from crosswire.translation.rules.stops import StopFinder

MAX_BLOCKS = 100_000  # A block takes far more memory than the bytes that can begin one.


class Blocks:
    def __init__(self, reply: Reply, writer: StreamWriter, exchange: ExchangeState) -> None:
        self.reply = reply
        self.exchange = exchange
        # These two rise as the reply goes on, so that a caller can tell progress from a stall.
        self.content_pieces = 0
        self.argument_pieces = 0
        self.is_steady = False  # Neither `is_silent` nor `is_holding`. That is asked for every token.
        self._writer = writer
        self._has_lost_something = False
        self._queue: deque[Block] = deque()
        self._flowing: Block | None = None  # The head, while its deltas can go straight to the writer.
        self._calls: dict[Hashable, Block] = {}
        self._ended_calls: set[Block] = set()
        self._braces: defaultdict[Block, Braces] = defaultdict(Braces)
        self._late_reasoning: list[Block] = []  # It came in the middle of text, and waits for that to end.
        self._unwrapper: freeform.Unwrapper | None = None
        self._last_text: Block | None = None
        self._held_text_key: Hashable = None
        self._stops: StopFinder | None = None
        if exchange.stops:
            self._stops = StopFinder(exchange.stops)

    @property
    def in_call(self) -> bool:
        return bool(self._queue) and self._queue[0].kind == "call"

    # For a relay's `repair/gate.py`. `RepairingBlocks` overrides these four, since only it holds anything back.

    @property
    def is_silent(self) -> bool:
        """Nothing of the reply's content has come yet."""
        return not self.content_pieces

    @property
    def is_holding(self) -> bool:
        """Something that was read may yet be changed."""
        return False

    def note_sent(self) -> None:
        """The relay has passed on all that was read."""

    def corrections(self) -> Corrections | None:
        return None

    # A reader calls these.

    def delta(self, kind: Kind, key: Hashable, text: str) -> None:
        """Text, a refusal or reasoning."""
        if not text:
            return
        self.content_pieces += 1
        block = self._flowing
        if block and block.key == key and block.kind == kind and not self._stops:
            block.pieces.append(text)
            self._writer.delta(block, text)
        elif self._stops and kind == "text":
            self._search_for_stops(self._stops, key, text)
        else:
            self._release_held_text()
            self._add_text(kind, key, text)

    def seal(self, key: Hashable, state: Json, native: str | None = None) -> None:
        """Ends reasoning with its state. `native` is the opaque field as a client of the same protocol knows it."""
        is_ongoing = self._last_is("reasoning", key)
        if is_ongoing:
            block = self._queue[-1]
        else:
            block = Block("reasoning")
        block.state = state
        block.key = None
        if self.exchange.same_protocol and native is not None:
            block.opaque = native
        if is_ongoing or not state:
            return
        if self._queue and self._queue[-1].kind == "text":
            self._late_reasoning.append(block)  # Here it would split a sentence.
        else:
            self._add(block)

    def call(self, key: Hashable, call_id: str, name: str, tool: Tool | None = None) -> None:
        """Begins a call, or adds the id or name that an earlier piece lacked. An ended call's key is free again."""
        block = self._calls.get(key)
        if not block or block in self._ended_calls:
            self._release_held_text()
            block = Block("call", key)
            self._calls[key] = block
            self._add(block)
        if not block.is_shown:
            block.call_id = block.call_id or call_id
            if name and not block.tool.name:
                block.tool = tool or self.exchange.tools.get(name) or Tool(name)
            self._show_head()
        self._writer.call(block)

    def joins_call(self, key: Hashable, call_id: str, name: str, text: str) -> bool:
        """Whether a piece that looks like the start of a new call belongs to this one. Its name is then taken."""
        return False

    def note_wrong_encoding(self, key: Hashable) -> None:
        """The call's arguments came as text where the protocol has an object, or the other way round."""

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
        elif not text.isspace():
            self.cannot_carry(WireError("a tool call's arguments went on after their end"))

    def end_call(self, key: Hashable, *, truncated: bool = False) -> None:
        block = self._calls.get(key)
        if not block or block.closed:
            return
        block.truncated = truncated
        self._ended_calls.add(block)
        is_head = bool(self._queue) and self._queue[0] is block
        if is_head and not truncated and self._is_whole(block):
            self._close_head()

    def has_whole_arguments(self, key: Hashable) -> bool:
        call = self._calls[key]
        return self._braces[call].are_closed(call.pieces)

    def cite(self, citation: Citation) -> None:
        self._release_held_text()
        if self._last_text and not self._last_text.closed:
            self._last_text.citations.append(citation)
        else:
            self.lose("a citation with no text to attach it to")

    def search(self, query: str, pages: list[Citation], *, failed: bool) -> None:
        self._release_held_text()
        self._add(Block("search", pieces=[query], citations=pages, failed=failed))

    def lose(self, what: str) -> None:
        """For something in the reply that the answer does not depend on."""
        self._has_lost_something = True
        self.exchange.losses.add("reply", f"the client's protocol has no place for {what}")

    def cannot_carry(self, error: Exception) -> None:
        """For something that only a client of the provider's own protocol could make sense of."""
        raise error

    def finish(self, ending: Ending, stop_sequence: str | None = None, *, claims_call: bool = False) -> None:
        self._release_held_text()
        reply = self.reply
        if reply.stop_sequence:
            ending = "stop_sequence"
            stop_sequence = reply.stop_sequence
        if claims_call and ending == "finished" and self._says_nothing():
            raise WireError("it ends for a tool call, but holds none")
        if ending == "finished" and self._is_empty():
            raise WireError("it has no content and no output tokens")
        ending = self._mark_truncated_calls(ending)
        self._queue += self._late_reasoning
        while self._queue:
            self._close_head()
        self._estimate_missing_usage()
        reply.ending = self._ending_by_content(ending)
        reply.stop_sequence = None
        if reply.ending == "stop_sequence":
            reply.stop_sequence = stop_sequence
        self._finish_writing()

    def finish_early(self) -> None:
        """At a stop sequence that is enforced here. The provider's usage would come only after all that it writes."""
        self._estimate_usage("the reply was ended at a stop sequence, so the counts are estimates")
        self.finish("stop_sequence")

    def _finish_writing(self) -> None:
        self._writer.finish()

    def _is_empty(self) -> bool:
        """An overloaded third party may answer so, where the vendors send an error."""
        if self.exchange.target.full_dialect or self._has_lost_something:
            return False
        return not self.content_pieces and not self.reply.usage.output

    def _all_blocks(self) -> list[Block]:
        waiting = [block for block in self._queue if not block.is_shown]
        return self.reply.blocks + waiting

    def _says_nothing(self) -> bool:
        said = [block for block in self._all_blocks() if block.kind != "reasoning"]
        return all(block.kind == "text" and not "".join(block.pieces).strip() for block in said)

    def _mark_truncated_calls(self, ending: Ending) -> Ending:
        """Some providers report an ordinary ending for arguments that the limit truncated. Gives the true ending."""
        for block in self._all_blocks():
            if block.kind != "call":
                continue
            if not block.closed and self._is_truncated(block, ending):
                block.truncated = True
            if block.truncated and ending != "filtered":
                ending = "limit"
        return ending

    def _is_truncated(self, call: Block, ending: Ending) -> bool:
        was_stopped = ending in ("limit", "filtered")
        if not call.pieces:
            return was_stopped and call is self._queue[-1]
        try:
            jsonio.loads("".join(call.pieces))
        except jsonio.UnfinishedJson:
            return True
        except WireError:
            return was_stopped
        return False

    def _ending_by_content(self, ending: Ending) -> Ending:
        if ending not in ("finished", "stop_sequence"):
            return ending
        kinds = {block.kind for block in self.reply.blocks}
        if "call" in kinds:
            return "tool_calls"
        if "refusal" in kinds:
            return "refused"
        return ending

    def _estimate_missing_usage(self) -> None:
        """Clients compact by these counts, so a guess serves them better than zero."""
        if not self.reply.usage.input and not self.reply.usage.output:
            self._estimate_usage("the provider reported none, so the counts are estimates")

    def estimated_usage(self) -> Usage:
        """The provider's counts so far, filled in from the request and from what has been written."""
        known: Usage = self.reply.usage
        read = known.input or self.exchange.client.estimate_tokens(self.exchange.payload)
        written = sum(tokens.estimate_text("".join(block.pieces)) for block in self._all_blocks())
        return known._replace(input=read, output=max(known.output, written))

    def _estimate_usage(self, reason: str) -> None:
        self.reply.usage = self.estimated_usage()
        self.reply.usage_is_estimate = True
        self.exchange.losses.add("usage", reason)

    def _search_for_stops(self, stops: StopFinder, key: Hashable, text: str) -> None:
        if self.reply.stop_sequence:
            return
        if key != self._held_text_key:
            self._release_held_text()
        self._held_text_key = key
        self._add_text("text", key, stops.feed(text))
        self.reply.stop_sequence = stops.found

    def _release_held_text(self) -> None:
        if self._stops:
            self._add_text("text", self._held_text_key, self._stops.release())

    def _last_is(self, kind: Kind, key: Hashable) -> bool:
        return bool(self._queue) and self._queue[-1].kind == kind and self._queue[-1].key == key

    def _add_text(self, kind: Kind, key: Hashable, text: str) -> None:
        if not text or self.reply.stop_sequence:
            return
        if not self._last_is(kind, key):
            self._add(Block(kind, key))
        self._append(self._queue[-1], text)

    def _add(self, block: Block) -> None:
        if self.reply.stop_sequence:
            return  # What follows a stop sequence is no part of the reply.
        if len(self.reply.blocks) + len(self._queue) >= MAX_BLOCKS:
            raise WireError(f"it has more than {MAX_BLOCKS:,} parts")
        self.content_pieces += 1
        self.is_steady = True
        self._flowing = None
        self._queue += self._late_reasoning
        self._late_reasoning.clear()
        self._queue.append(block)
        if block.kind == "text":
            self._last_text = block
        elif block.kind in ("call", "search") and self._last_text and not self._last_text.closed:
            self._last_text.before_call = True
        while len(self._queue) > 1 and self._may_close(self._queue[0]):
            self._close_head()

    def _may_close(self, block: Block) -> bool:
        return block.kind != "call" or block in self._ended_calls or self._is_whole(block)

    def _is_whole(self, call: Block) -> bool:
        return bool(call.tool.name) and self._braces[call].are_closed(call.pieces)

    def _append(self, block: Block, text: str) -> None:
        block.pieces.append(text)
        if block.index >= 0:  # `is_shown`, without the cost of a call for each token.
            self._write(block, text)
        elif block is self._queue[0] and not (block.kind == "text" and text.isspace()):
            self._show_head()

    def _show_head(self) -> None:
        """A block is shown only once it is sure to be worth keeping, since clients send it back on every later turn."""
        if not self._queue:
            return
        block = self._queue[0]
        if block.is_shown or not block.pieces or block.kind == "search":
            return
        if block.kind == "call" and not (block.tool.name and block.pieces[0].startswith("{")):
            return
        if tools.has_renamed_arguments(block.tool, self.exchange):
            return
        text = "".join(block.pieces)
        if block.kind == "text" and text.isspace():
            return
        self._open(block)
        self._write(block, text)
        if len(self._queue) == 1:
            self._flowing = block

    def _open(self, block: Block) -> None:
        if block.kind == "call":
            self._give_id(block)
        self._unwrapper = None
        if block.tool.kind == "freeform":
            self._unwrapper = freeform.Unwrapper()
        block.index = len(self.reply.blocks)
        self.reply.blocks.append(block)
        self._writer.open(block)

    def _give_id(self, call: Block) -> None:
        call.call_id = ids.for_client(call.call_id, self.exchange)

    def _write(self, block: Block, text: str) -> None:
        if self._unwrapper:
            text = self._unwrapper.feed(text)
        if text:
            self._writer.delta(block, text)

    def _close_head(self) -> None:
        block = self._queue.popleft()
        self._flowing = None
        block.text = "".join(block.pieces)
        block.closed = True
        if block.kind == "reasoning":
            self._wrap_state(block)
        if block.kind == "call" and block.truncated:
            self._close_truncated_call(block)
        elif block.kind == "call":
            self._close_whole_call(block)
        elif not block.is_shown:
            self._show_on_closing(block)
        if block.is_shown:
            self._writer.close(block)
        self._show_head()

    def _wrap_state(self, reasoning: Block) -> None:
        """Across protocols even an empty state is wrapped: the envelope marks the reasoning as another vendor's."""
        exchange = self.exchange
        if not reasoning.opaque and (reasoning.state or not exchange.same_protocol):
            reasoning.opaque = wrap(reasoning.state, exchange)

    def _show_on_closing(self, block: Block) -> None:
        if block.kind != "text":
            self._open(block)
        elif not self._queue and not self.reply.blocks:  # Blank text counts only where it is the whole reply.
            self._open(block)
            self._write(block, block.text)

    def _close_truncated_call(self, call: Block) -> None:
        if call.is_shown:
            call.text = self._shown_part(call)
        else:
            self.exchange.losses.add("reply", "a tool call was cut off before its arguments began")

    def _close_whole_call(self, call: Block) -> None:
        if not call.tool.name:
            self.cannot_carry(WireError("a tool call has no name"))
        shown = self._shown_part(call)
        self._restore_argument_names(call)
        self._read_arguments(call)
        if not call.is_shown:
            self._open(call)
        rest = call.text[len(shown) :]
        if rest:
            self._writer.delta(call, rest)

    def _restore_argument_names(self, call: Block) -> None:
        if not tools.has_renamed_arguments(call.tool, self.exchange):
            return
        arguments = object_in(call.text)
        if arguments:
            call.text = jsonio.dumps_text(tools.with_own_argument_names(call.tool, arguments, self.exchange))
            call.pieces = [call.text]

    def _shown_part(self, call: Block) -> str:
        if not call.is_shown:
            return ""
        if self._unwrapper:
            return "".join(self._unwrapper.given)
        return call.text

    def _read_arguments(self, call: Block) -> None:
        if call.text.strip() in ("", "null"):
            call.text = "{}"
        arguments = object_in(call.text)
        if call.tool.kind == "freeform" and arguments is not None:
            call.text = freeform.input_of(arguments)
            call.arguments = {"input": call.text}
        elif call.tool.kind == "freeform" and not call.text.startswith("{"):
            call.arguments = {"input": call.text}  # The model wrote the raw text, with no object around it.
        elif arguments is not None:
            call.arguments = arguments
        elif call.tool.kind != "function" or not self.exchange.client.arguments_are_text:
            call.failed = True
            self.cannot_carry(WireError("a tool call's arguments are not a JSON object"))
