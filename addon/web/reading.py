"""A body of any protocol as a conversation for people to read. What translation's readers refuse is shown as JSON.

Headings start at the margin and all content is indented, so that no prompt can pass for a heading.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mitmproxy.contentviews import Metadata, registry

from crosswire.addon.telemetry.transcript import one_line
from crosswire.addon.web.hiding import redact_body
from crosswire.protocol import Json, Protocol, WireError, jsonio, sse
from crosswire.translation import Context, Exchange, Failure
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text
from crosswire.translation.events import Block
from crosswire.translation.exchange import read_conversation
from crosswire.translation.failure import broken_reply, shorten
from crosswire.translation.registry import WIRES
from crosswire.translation.replies import ReplyTranslator

_CONTEXT = Context("view", 0)
# Readers drop reasoning that is in our envelope for another provider. With this prefix removed, they keep it.
_ENVELOPE_PREFIX = re.compile(rb'("(?:signature|data|encrypted_content)":\s*")crosswire\.\d+\.(?!compaction)')
_BASE64 = re.compile(r"[A-Za-z0-9+/]{400,}=*")
# A request that has more than this before its newest turn is shown with that turn first.
_SCREEN_LINES = 30
_SCREEN_CHARACTERS = 2000
_LIVE_CHARACTERS = 20_000  # Of a live reply, only so much of the end is shown, since it is drawn every second.
_LONGEST_KEY = 4000


class _Piece(NamedTuple):
    """One item of a request, as it is shown."""

    sections: list[str]
    is_from_model: bool


def as_json(body: bytes) -> str:
    try:
        return registry["json"].prettify(body, Metadata())
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def request(protocol: Protocol, body: bytes) -> str:
    try:
        payload = jsonio.loads(_ENVELOPE_PREFIX.sub(rb"\1", body.removeprefix(BOM_UTF8)))
    except WireError:
        payload = None
    if not isinstance(payload, dict):
        return section("unreadable", body.decode(errors="replace"))
    wire = WIRES[protocol]
    payload = wire.normalised(payload)
    history = wire.history_field
    # Read piece by piece, so that one which cannot be read hides no other.
    preamble = [{name: payload.pop(name)} for name in ("tools", wire.system_field) if name and payload.get(name)]
    items = payload.pop(history, [])
    if isinstance(items, list):
        turns = [_read(protocol, {history: [item]}) for item in items]
    else:
        turns = [_read(protocol, {history: items})]
    start = _start_of_newest_turn(turns)
    settings = _Piece([section("settings", _fields(payload))], is_from_model=False)
    earlier = _joined([settings, *(_read(protocol, fields) for fields in preamble), *turns[:start]])
    new = _joined(turns[start:])
    if not new:
        return earlier
    if len(earlier) <= _SCREEN_CHARACTERS and earlier.count("\n") <= _SCREEN_LINES:
        return f"{earlier}\n\n{new}"
    return f"━━ New in this turn\n\n{new}\n\n━━ Before it, from the start\n\n{earlier}"


def _start_of_newest_turn(turns: list[_Piece]) -> int:
    start = len(turns)
    while start and turns[start - 1].is_from_model:  # The client has begun the reply for the model.
        start -= 1
    while start and not turns[start - 1].is_from_model:
        start -= 1
    return start


def _joined(pieces: list[_Piece]) -> str:
    return "\n\n".join(text for piece in pieces for text in piece.sections)


def reply(protocol: Protocol, body: bytes) -> str:
    reader = _reply_reader(protocol, stream=not body.lstrip().startswith(b"{"))
    if body.lstrip().startswith(b"["):
        reader.feed(_array_as_events(body))
    else:
        reader.feed(body)
    reader.end()
    sections = [_block(block) for block in reader.reply.blocks]
    if reader.failure:
        # It may be cut short because the client left, so the provider is not blamed.
        sections.append(section("error", reader.failure.message.removeprefix(broken_reply("").message)))
        if not reader.reply.blocks:
            sections.append(section("as sent", as_json(body)))
        return "\n\n".join(sections)
    end = f"■ end: {reader.reply.ending}"
    tokens = reader.reply.usage
    if any(tokens):
        end += f" · {tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out"
    return "\n\n".join([*sections, end])


class GrowingReply:
    """A live stream. Each byte is read once, and only if someone looks."""

    def __init__(self, protocol: Protocol, data: bytearray) -> None:
        self.data = data  # Its writer adds whole events to it.
        self._protocol = protocol
        self._reader: ReplyTranslator | None = None
        self._bytes_read = 0

    def text(self, secrets: Sequence[str]) -> str:
        sections = []
        room = _LIVE_CHARACTERS
        for block in reversed(self._blocks()):
            if room <= 0:
                break
            # Keys are hidden before the cut, since half a key could no longer be recognised.
            ending = _end_of_text(block, room + _LONGEST_KEY)
            text = redact_body(ending.encode(errors="replace"), secrets).decode(errors="replace")
            if len(ending) >= room + _LONGEST_KEY:
                text = text[_LONGEST_KEY:]
            heading = redact_body(_heading(block).encode(errors="replace"), secrets).decode(errors="replace")
            sections.append(section(heading, text))
            room -= len(heading) + len(ending)
        if room <= 0:
            sections.append("━━ The latest part. All of it shows when the reply ends.")
        return "\n\n".join([*reversed(sections), "■ streaming…"])

    def _blocks(self) -> list[Block]:
        if self._reader is None:
            self._reader = _reply_reader(self._protocol, stream=True)
        new = bytes(self.data[self._bytes_read :])
        self._bytes_read = len(self.data)
        if self.data[:100].lstrip().startswith(b"["):
            new = _array_as_events(new)
        self._reader.feed(new)
        return self._reader.reply.blocks


def _end_of_text(block: Block, length: int) -> str:
    if block.text:
        return block.text[-length:]
    return "".join(block.pieces[-length:])[-length:]


def _reply_reader(protocol: Protocol, *, stream: bool) -> ReplyTranslator:
    # A reader that relays does not judge tool calls or guess at usage.
    return Exchange(protocol, protocol, None, _CONTEXT).reply(stream=stream)


def _array_as_events(part: bytes) -> bytes:
    """For any run of whole elements from a stream that is one JSON array, which need not have been closed."""
    try:
        elements = jsonio.loads(b"[%b]" % part.strip(b"[], \t\r\n"))
    except WireError:
        return part
    return sse.frame([(b"", jsonio.dumps(element)) for element in elements])


def _read(protocol: Protocol, fields: Json) -> _Piece:
    payload = {"model": "", WIRES[protocol].history_field: []} | fields
    try:
        conversation = read_conversation(protocol, payload, _CONTEXT)
        sections = list(_conversation(conversation))
        is_from_model = any(turn.role == "assistant" for turn in conversation.turns)
    except (Failure, WireError):
        sections = []
        is_from_model = False
    return _Piece(sections or [section("as sent", _fields(fields))], is_from_model)


def _conversation(conversation: Conversation) -> Iterator[str]:
    tools = [".".join(filter(None, (tool.namespace, tool.name))) for tool in conversation.tools]
    tools += conversation.lost_tools.values()
    if conversation.web_search:
        tools.append("web_search")
    if tools:
        yield section("tools", ", ".join(tools))
    yield from (section("system", text.text) for text in conversation.system if text.text)
    for turn in conversation.turns:
        yield from (_part(turn.role, part) for part in turn.parts if not isinstance(part, Text) or part.text)


def _part(role: str, part: Part) -> str:
    match part:
        case Reasoning():
            return section("reasoning", part.text or "[encrypted]")
        case Call():
            return section(f"call {part.name} ({part.id})", _fields(part.arguments))
        case Result():
            heading = f"result of {part.call_id}"
            if part.is_error:
                heading = f"error from {part.call_id}"
            return section(heading, "\n".join(filter(None, map(_content, part.content))))
    return section(role, _content(part))


def _content(part: Text | Media) -> str:
    if isinstance(part, Text):
        return part.text
    if part.is_inline:
        where = f"{max(len(part.as_base64()) * 3 // 4096, 1):,} KB"
    else:
        where = shorten(part.url, 500)
    return f"[{', '.join(filter(None, (part.name, part.media_type, where)))}]"


def _block(block: Block) -> str:
    text = block.text or "".join(block.pieces)
    if block.kind == "call":
        return section(_heading(block), _fields(block.arguments) or text)
    text = "\n".join([text, *(f"[{page.title}, {page.url}]" for page in block.citations)])
    return section(_heading(block), text or "[encrypted]")


def _heading(block: Block) -> str:
    if block.kind == "call":
        return f"call {block.tool.name} ({block.call_id})"
    if block.kind == "text":
        return "assistant"
    return block.kind


def _fields(fields: Json) -> str:
    return "\n".join(f"{name}: {_value(value)}" for name, value in fields.items())


def _value(value: Any) -> str:
    if isinstance(value, str):
        text = value.replace("\n", "\n  ")
    else:
        text = jsonio.dumps_text(value)
    return _BASE64.sub(lambda match: f"[{len(match[0]):,} characters of base64]", text)


def section(heading: str, text: str) -> str:
    return "\n    ".join([f"▶ {one_line(heading)}", *text.splitlines()])
