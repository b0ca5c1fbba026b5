"""Blocks that show the client no call until it is whole and, if need be, repaired."""

from collections.abc import Hashable
from functools import cached_property

from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Block, Citation, Ending, Kind, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_tool_call
from crosswire.translation.losses import Losses
from crosswire.translation.partial_json import object_in
from crosswire.translation.relay import RelayedBlocks
from crosswire.translation.repair import arguments, joining, loose_json, stray_calls, whole_calls
from crosswire.translation.repair.corrections import Corrections
from crosswire.translation.repair.cursor import Unfinished, Unreadable
from crosswire.translation.repair.drafts import Copies, Draft, Fault, Repairs
from crosswire.translation.repair.markup_reader import WrittenCall
from crosswire.translation.repair.scanner import BrokenCall, Found, Scanner
from crosswire.translation.repair.toolbox import Toolbox


class RepairingBlocks(Blocks):
    def __init__(self, reply: Reply, writer: StreamWriter, exchange: ExchangeState, tools: dict[str, Tool]) -> None:
        super().__init__(reply, writer, exchange)
        self._repairs = Repairs(exchange.losses)
        self._calls_sent = 0
        self._given_calls: list[Block] = []  # Those that the provider sent as calls, in order.
        self._found_calls: list[Block] = []  # Those that were in the text.
        self._toolbox = Toolbox(tools)
        self._drafts: dict[Block, Draft] = {}
        self._copies = Copies()
        # Where the client asks for JSON, an object with no tag around it is the answer.
        self._takes_bare_calls = exchange.client.output_format(exchange.payload) in (None, {"type": "text"})
        self._scanner = Scanner(self._toolbox, takes_bare_calls=self._takes_bare_calls)
        self._passed = self._scanner.passed
        self._text_key: Hashable = None
        self._has_said_text = False
        self._is_plain = False  # Text that cannot begin markup may go straight to the writer.

    @property
    def is_holding(self) -> bool:
        return self._repairs.count > 0 or self._scanner.is_holding or self.in_call

    @property
    def is_silent(self) -> bool:
        """Whether the reply has had no text and no call. Reasoning does not count, since it may end in a call."""
        return not self._has_said_text and not self._drafts

    def note_sent(self) -> None:
        self._calls_sent = len(self._given_calls)

    def corrections(self) -> Corrections | None:
        if not self._repairs.count:
            return None
        return Corrections(
            markup=self._scanner.removed,
            calls_sent=self._calls_sent,
            given_calls=self._given_calls[self._calls_sent :],
            found_calls=self._found_calls,
            ending=self.reply.ending,
        )

    def delta(self, kind: Kind, key: Hashable, text: str) -> None:
        """This runs for every token, so the base class's fast path is repeated here."""
        block = self._flowing
        if not text:
            return
        may_begin_markup = "<" in text or "[" in text or "]" in text
        if self._is_plain and not may_begin_markup and block and block.key == key and block.kind == kind:
            self.content_pieces += 1
            block.pieces.append(text)
            self._writer.delta(block, text)
            if kind == "text":
                self._passed.append(text)
            return
        if kind == "text" and self._may_call:
            self._scan(key, text)
        else:
            super().delta(kind, key, text)
            self._has_said_text |= kind != "reasoning"
        is_unwatched = kind != "text" or not self._may_call
        self._is_plain = not self._stops and (is_unwatched or self._scanner.is_in_plain_text)
        self.is_steady = self._has_said_text and not self.is_holding

    def call(self, key: Hashable, call_id: str, name: str, tool: Tool | None = None) -> None:
        self._end_text()
        super().call(key, call_id, name, tool)
        self.is_steady = False
        block = self._calls[key]
        if block not in self._drafts:
            self._drafts[block] = Draft(block, self._toolbox, is_vendor_dialect=tool is not None)
            if not tool:
                self._given_calls.append(block)
        draft = self._drafts[block]
        draft.name = draft.name or name

    def joins_call(self, key: Hashable, call_id: str, name: str, text: str) -> bool:
        draft = self._drafts[self._calls[key]]
        joins = joining.joins(draft, call_id, name, text, self._is_whole)
        if joins:
            self._note(draft, [Fault("pieces", "its pieces did not all say that they were of one call")])
        return joins

    def note_wrong_encoding(self, key: Hashable) -> None:
        draft = self._drafts[self._calls[key]]
        self._note(draft, [Fault("json", "the arguments were not encoded as the protocol has them")])

    def arguments(self, key: Hashable, text: str) -> None:
        block = self._calls.get(key)
        if not block or not block.closed or not text.strip():
            super().arguments(key, text)
        elif text.strip() in ("{}", self._drafts[block].text.strip()):
            self._note(self._drafts[block], [Fault("json", "the arguments came again after their end")])
        else:
            raise bad_tool_call("its arguments went on after their end")

    def cite(self, citation: Citation) -> None:
        self._end_text()
        super().cite(citation)

    def search(self, query: str, pages: list[Citation], *, failed: bool) -> None:
        self._end_text()
        super().search(query, pages, failed=failed)

    def finish(self, ending: Ending, stop_sequence: str | None = None, *, claims_call: bool = False) -> None:
        self._take(self._scanner.end(), may_fail=ending == "finished")
        if ending == "finished" and self.is_silent:
            self._take_calls_from_reasoning()
        if claims_call and ending == "finished" and self._says_nothing():
            raise bad_tool_call("the reply ends for a tool call, but holds none")
        super().finish(ending, stop_sequence, claims_call=claims_call)

    def take_rejected_text(self, text: str) -> bool:
        """Take the calls in text that the provider's own parser rejected. Return whether there are any."""
        if self._drafts or not self._may_call:
            return False
        calls = stray_calls.in_rejected_text(text, self._toolbox, takes_bare_calls=self._takes_bare_calls)
        for call in calls:
            self._add_written_call(call, "the provider rejected the call, and it was read from the error")
        return bool(calls)

    # Calls in the text.

    @cached_property
    def _may_call(self) -> bool:
        return not self.exchange.client.editor(self.exchange.payload, Losses()).forbids_tool_calls

    def _scan(self, key: Hashable, text: str) -> None:
        if key != self._text_key:
            self._end_text()
        self._text_key = key
        self.content_pieces += 1
        if not text.isspace():
            self.argument_pieces += 1  # It may be part of a call, which has then not stalled.
        self._take(self._scanner.feed(text))

    def _end_text(self) -> None:
        if self._scanner.is_holding:
            self._take(self._scanner.end(), may_fail=False)

    def _take(self, found: list[Found], *, may_fail: bool = True) -> None:
        """A broken call fails the reply if it is all that was said, since another try may then take its place."""
        for each in found:
            if isinstance(each, BrokenCall):
                if may_fail and self.is_silent:
                    raise bad_tool_call("it is in the text, and is malformed or unfinished")
                continue
            if isinstance(each, WrittenCall):
                self._add_written_call(each, "the call was written in the text")
                continue
            super().delta("text", self._text_key, each)
            if not each.isspace():
                self._has_said_text = True
                self._release_whole_calls()

    def _take_calls_from_reasoning(self) -> None:
        thoughts = [block for block in self._all_blocks() if block.kind == "reasoning" and block.pieces]
        if not thoughts or not self._may_call:
            return
        for call in stray_calls.ending_reasoning("".join(thoughts[-1].pieces), self._toolbox):
            self._add_written_call(call, "the call was written in the reasoning")

    def _add_written_call(self, call: WrittenCall, reason: str) -> None:
        """Tags give every value as text, so setting the types is part of reading them."""
        value = self._toolbox.schema(call.name).fitted(call.arguments)
        block = Block("call", pieces=[loose_json.dumps(value)], call_id=call.call_id)
        block.tool = self._toolbox.tools[call.name]
        self._release_held_text()
        draft = Draft(block, self._toolbox, call.name, is_from_text=True)
        self._drafts[block] = draft
        self._found_calls.append(block)
        self._note(draft, [Fault("place", reason)])
        self._add(block)

    # Holding and closing.

    def _add(self, block: Block) -> None:
        super()._add(block)
        self.is_steady = False  # Until the next text.

    def _show_head(self) -> None:
        if not self.in_call:
            super()._show_head()

    def _may_close(self, block: Block) -> bool:
        """Until its provider ends a call, even arguments that look whole may be followed by more."""
        return block.kind != "call" or block in self._ended_calls

    def _release_whole_calls(self) -> None:
        """Close the calls that are whole, so that text after them does not wait for the end of the reply."""
        while len(self._queue) > 1 and (self._may_close(self._queue[0]) or self._is_whole(self._queue[0])):
            self._close_head()

    def _is_truncated(self, call: Block, ending: Ending) -> bool:
        was_stopped_here = ending in ("limit", "filtered") and call is self._queue[-1]
        text = "".join(call.pieces)
        if text.strip() == "{}":  # It may only be a placeholder.
            return was_stopped_here and bool(self._drafts[call].schema.required)
        if arguments.if_valid(text) is not None or self._drafts[call].is_raw_text:
            return super()._is_truncated(call, ending)
        try:
            arguments.read(call.pieces, self._drafts[call].schema)
        except Unfinished:
            return True
        except Unreadable:
            return ending in ("limit", "filtered")
        return was_stopped_here

    def _close_truncated_call(self, call: Block) -> None:
        if call.tool.name and call.text.startswith("{") and object_in(call.text) is None:
            self._open(call)
            self._write(call, call.text)
        super()._close_truncated_call(call)

    def _close_whole_call(self, call: Block) -> None:
        draft = self._drafts[call]
        draft.text = call.text
        if not draft.is_vendor_dialect:
            self._note(draft, whole_calls.repair_name(draft))
            self._restore_argument_names(call)  # The schema has the client's own.
            self._note(draft, whole_calls.repair_arguments(draft))
        if self._copies.is_second(draft):
            self._note(draft, [Fault("place", "the call came both in the text and as a call, and is passed on once")])
        else:
            super()._close_whole_call(call)

    def _note(self, draft: Draft, faults: list[Fault]) -> None:
        for fault in faults:
            self._repairs.add(draft, fault)
            self.is_steady = False


class RelayedRepairingBlocks(RepairingBlocks, RelayedBlocks):
    """Works out the corrections that a relay then makes in the provider's own events."""
