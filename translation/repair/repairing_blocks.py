"""Blocks that show the client no call until it is whole and, if need be, repaired."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from crosswire.protocol import Json
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.events import Block, Citation, Ending, Kind, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import bad_tool_call, shorten
from crosswire.translation.losses import MAX_LISTED, Loss, Losses
from crosswire.translation.partial_json import object_in
from crosswire.translation.relay import RelayedBlocks
from crosswire.translation.repair import arguments, loose_json
from crosswire.translation.repair.corrections import Corrections
from crosswire.translation.repair.cursor import Unfinished, Unreadable
from crosswire.translation.repair.markup_reader import WrittenCall
from crosswire.translation.repair.scanner import BrokenCall, Found, Scanner
from crosswire.translation.repair.schema import Schema
from crosswire.translation.repair.toolbox import Toolbox


@dataclass(slots=True)
class _Draft:
    """A call as the provider gave it."""

    name: str = ""
    is_from_text: bool = False
    is_typed: bool = False  # It is of a kind, or in a namespace, that only the vendor's own dialect has.
    text: str = ""  # Its arguments, once it is closed.
    faults: set[tuple[str, str]] = field(default_factory=set)


class RepairingBlocks(Blocks):
    def __init__(self, reply: Reply, writer: StreamWriter, exchange: ExchangeState, tools: dict[str, Tool]) -> None:
        super().__init__(reply, writer, exchange)
        self._has_repairs = False
        self._repairs_listed = 0
        self._calls_sent = 0
        self._given_calls: list[Block] = []  # Those that the provider sent as calls, in order.
        self._found_calls: list[Block] = []  # Those that were in the text.
        self._toolbox = Toolbox(tools)
        self._drafts: dict[Block, _Draft] = {}
        self._unpaired: Counter[tuple[bool, str, str]] = Counter()  # Closed calls, by origin, name and arguments.
        self._scanner = self._new_scanner()
        self._passed = self._scanner.passed
        self._text_key: Hashable = None
        self._has_said_text = False
        self._is_plain = False  # Text that cannot begin markup may go straight to the writer.

    @property
    def is_holding(self) -> bool:
        return self._has_repairs or self._scanner.is_holding or self.in_call

    @property
    def is_silent(self) -> bool:
        """Reasoning does not count: it may end in a call."""
        return not self._has_said_text and not self._drafts

    def note_sent(self) -> None:
        self._calls_sent = len(self._given_calls)

    def corrections(self) -> Corrections | None:
        if not self._has_repairs:
            return None
        return Corrections(
            markup=self._scanner.removed,
            calls_sent=self._calls_sent,
            given_calls=self._given_calls[self._calls_sent :],
            found_calls=self._found_calls,
            ending=self.reply.ending,
        )

    def delta(self, kind: Kind, key: Hashable, text: str) -> None:
        """This runs for every token, so the base class's shortest way is repeated here."""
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
            self._drafts[block] = _Draft(is_typed=tool is not None)
            if not tool:
                self._given_calls.append(block)
        draft = self._drafts[block]
        draft.name = draft.name or name

    def joins_call(self, key: Hashable, call_id: str, name: str, text: str) -> bool:
        block = self._calls[key]
        draft = self._drafts[block]
        if not draft.name or draft.is_typed:
            return False
        has_same_id = not call_id or not block.call_id or call_id == block.call_id
        if name and name != draft.name:
            joins = has_same_id and self._joins_name(block, name)
        elif name and has_same_id:
            joins = self._goes_on(block, text) or self._says_again(block, text)
        else:
            joins = self._needs(block, text)
        if joins:
            self._note(block, "pieces", "its pieces did not all say that they were of one call")
        return joins

    def note_wrong_encoding(self, key: Hashable) -> None:
        self._note(self._calls[key], "json", "the arguments were not encoded as the protocol has them")

    def arguments(self, key: Hashable, text: str) -> None:
        block = self._calls.get(key)
        if not block or not block.closed or not text.strip():
            super().arguments(key, text)
        elif text.strip() in ("{}", self._drafts[block].text.strip()):
            self._note(block, "json", "the arguments came again after their end")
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
        """For what a model wrote and its server could not parse. It is taken only if it holds whole, right calls."""
        scanner = self._new_scanner()
        found = scanner.feed(text) + scanner.end()
        calls = _calls_in(found)
        if self._drafts or not calls or BrokenCall() in found or not self._may_call:
            return False
        if not all(call.arguments.keys() >= set(self._toolbox.schema(call.name).required) for call in calls):
            return False
        for call in calls:
            self._add_written_call(call, "the provider rejected the call, and it was read from the error")
        return True

    # Calls in the text.

    def _new_scanner(self) -> Scanner:
        asks_for_json = self.exchange.client.asks_for_json(self.exchange.payload)
        return Scanner(self._toolbox, takes_bare_calls=not asks_for_json)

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
        """Models rehearse calls as they think. One is meant only if the reply ends with it, and says nothing else."""
        thoughts = [block for block in self._all_blocks() if block.kind == "reasoning" and block.pieces]
        if not thoughts or not self._may_call:
            return
        scanner = Scanner(self._toolbox, takes_bare_calls=False)
        last_calls: list[WrittenCall] = []
        for each in scanner.feed("".join(thoughts[-1].pieces)) + scanner.end():
            if isinstance(each, WrittenCall):
                last_calls.append(each)
            elif isinstance(each, BrokenCall) or not each.isspace():
                last_calls = []
        for call in last_calls:
            self._add_written_call(call, "the call was written in the reasoning")

    def _add_written_call(self, call: WrittenCall, reason: str) -> None:
        """Tags give every value as text, so setting the types is part of reading them."""
        value = self._toolbox.schema(call.name).fitted(call.arguments)
        block = Block("call", pieces=[loose_json.dumps(value)], call_id=call.call_id)
        block.tool = self._toolbox.tools[call.name]
        self._release_held_text()
        self._drafts[block] = _Draft(call.name, is_from_text=True)
        self._found_calls.append(block)
        self._note(block, "place", reason)
        self._add(block)

    # Pieces that belong together.

    def _joins_name(self, block: Block, piece: str) -> bool:
        draft = self._drafts[block]
        if block.closed:
            return False
        if draft.name in self._toolbox.tools and (piece in self._toolbox.tools or self._is_whole(block)):
            return False
        for name in (draft.name + piece, piece):
            if name.startswith(draft.name) and self._toolbox.has_name_starting(name):
                draft.name = name
                return True
        return False

    def _goes_on(self, block: Block, text: str) -> bool:
        return not text.lstrip().startswith("{") or not self._is_whole(block)

    def _says_again(self, block: Block, text: str) -> bool:
        earlier = object_in("".join(block.pieces))
        later = object_in(text)
        if earlier is None:  # The pieces so far repeat each other too.
            return text.startswith(block.pieces[-1]) or text.strip() == "{}"
        return not earlier or (later is not None and (not later or arguments.extends(earlier, later)))

    def _needs(self, block: Block, text: str) -> bool:
        """Whether the call cannot do without this piece, though that came under another id or index."""
        if not text or block.closed or self._is_whole(block):
            return False
        if not block.pieces:
            return bool(self._schema_of(block).required)
        return not text.lstrip().startswith("{") or text.startswith(block.pieces[-1])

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
        """Text after them must not wait for the end of the reply."""
        while len(self._queue) > 1 and (self._may_close(self._queue[0]) or self._is_whole(self._queue[0])):
            self._close_head()

    def _is_truncated(self, call: Block, ending: Ending) -> bool:
        was_stopped_here = ending in ("limit", "filtered") and call is self._queue[-1]
        text = "".join(call.pieces)
        if text.strip() == "{}":  # It may only be a placeholder.
            return was_stopped_here and bool(self._schema_of(call).required)
        if arguments.as_they_stand(text) is not None or self._is_raw_text(call):
            return super()._is_truncated(call, ending)
        try:
            arguments.read(call.pieces, self._schema_of(call))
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
        if not draft.is_typed:
            self._repair_name(call)
            self._restore_argument_names(call)  # The schema has the client's own.
            if not self._is_raw_text(call):
                self._repair_arguments(call)
        if self._is_second_copy(call):
            self._note(call, "place", "the call came both in the text and as a call, and is passed on once")
        else:
            super()._close_whole_call(call)

    def _repair_name(self, call: Block) -> None:
        """A name that fits no tool is passed on: clients answer it with an error from which the model learns."""
        draft = self._drafts[call]
        if not draft.name:
            raise bad_tool_call("it has no name")
        name = self._toolbox.find(draft.name) or draft.name
        call.tool = self._toolbox.tools.get(name) or Tool(name)
        if name != draft.name:
            draft.name = name
            self._note(call, "name", "the name was not spelt as it is declared")

    def _repair_arguments(self, call: Block) -> None:
        schema = self._schema_of(call)
        value = arguments.as_they_stand(call.text)
        if value is None:
            value = self._one_reading(call, schema)
        elif schema.fitted(schema.unwrapped(value)) == value:
            return
        else:
            value = _with_exact_numbers(call.text) or value
        inner = schema.unwrapped(value)
        if inner is not value:
            self._note(call, "json", "the arguments were inside another object")
        fitted = schema.fitted(inner)
        if fitted != inner:
            self._note(call, "types", "a value did not have the type that the tool's schema asks for")
        call.text = loose_json.dumps(fitted)
        call.pieces = [call.text]

    def _one_reading(self, call: Block, schema: Schema) -> Json:
        try:
            reading = arguments.read(call.pieces, schema)
        except (Unfinished, Unreadable):
            raise bad_tool_call("its arguments are not a JSON object") from None
        self._note(call, "json", reading.fault)
        return reading.value

    def _is_raw_text(self, call: Block) -> bool:
        """A freeform tool's input may come with no object around it."""
        tool = self._toolbox.tools.get(self._declared_name(call), call.tool)
        return tool.kind == "freeform" and not "".join(call.pieces).startswith(("{", '"{'))

    def _is_second_copy(self, call: Block) -> bool:
        """Some servers parse a call and leave its markup in the text as well."""
        draft = self._drafts[call]
        members = sorted((object_in(call.text) or {}).items())
        content = (draft.name, repr(members))
        twin = (not draft.is_from_text, *content)
        if self._unpaired[twin]:
            self._unpaired[twin] -= 1
            return True
        self._unpaired[draft.is_from_text, *content] += 1
        return False

    def _declared_name(self, call: Block) -> str:
        name = self._drafts[call].name
        return self._toolbox.find(name) or name

    def _schema_of(self, call: Block) -> Schema:
        return self._toolbox.schema(self._declared_name(call))

    def _note(self, call: Block, kind: str, reason: str) -> None:
        self._has_repairs = True
        self.is_steady = False
        draft = self._drafts[call]
        if (kind, reason) in draft.faults or self._repairs_listed == MAX_LISTED:
            return
        draft.faults.add((kind, reason))
        # Repairs go before the request's losses, since the log shows only the first few.
        repair = Loss(f"repaired.{kind}", f"{shorten(draft.name, 128)}: {reason}")
        self.exchange.losses.insert(self._repairs_listed, repair)
        self._repairs_listed += 1


class RelayedRepairingBlocks(RepairingBlocks, RelayedBlocks):
    """Works out the corrections that a relay then makes in the provider's own events."""


def _calls_in(found: list[Found]) -> list[WrittenCall]:
    return [each for each in found if isinstance(each, WrittenCall)]


def _with_exact_numbers(text: str) -> Json | None:
    try:
        value: Json = loose_json.loads(text)
    except Unreadable:
        return None
    return value
