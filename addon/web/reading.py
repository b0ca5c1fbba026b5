"""A body of any protocol as a conversation for people to read. What translation's readers refuse is shown as JSON.

Headings start at the margin and all content is indented, so that no prompt can pass for a heading.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from mitmproxy.contentviews import Metadata, registry

from crosswire.addon.telemetry.transcript import one_line
from crosswire.protocol import Json, Protocol, WireError, jsonio
from crosswire.translation import Context, Exchange, Failure
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text
from crosswire.translation.events import Block
from crosswire.translation.exchange import read_conversation
from crosswire.translation.failure import broken_reply, shorten
from crosswire.translation.registry import WIRES

_CONTEXT = Context("view", 0)
# Readers drop reasoning that is sealed for another provider. Without its label, it reads as the protocol's own.
_SEAL = re.compile(rb'("(?:signature|data|encrypted_content)":\s*")crosswire\.\d+\.(?!compaction)')
_BASE64 = re.compile(r"[A-Za-z0-9+/]{400,}=*")
_ROW = re.compile(r".{1,80}(?: |$)|.{80}")  # mitmweb does not wrap lines, and textwrap is slow on long ones.


def as_json(body: bytes) -> str:
    try:
        return registry["json"].prettify(body, Metadata())
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def request(protocol: Protocol, body: bytes) -> str:
    try:
        payload = jsonio.loads(_SEAL.sub(rb"\1", body.removeprefix(BOM_UTF8)))
    except WireError:
        payload = None
    if not isinstance(payload, dict):
        return section("unreadable", body.decode(errors="replace"))
    wire = WIRES[protocol]
    payload = wire.normalised(payload)
    history = wire.history_field
    # Read piece by piece, so that one which cannot be read hides no other.
    pieces = [{name: payload.pop(name)} for name in ("tools", wire.system_field) if name and payload.get(name)]
    items = payload.pop(history, [])
    if isinstance(items, list):
        pieces += [{history: [item]} for item in items]
    else:
        pieces.append({history: items})
    sections = [section("settings", _fields(payload))]
    for piece in pieces:
        sections += _read(protocol, {"model": "", history: []} | piece) or [section("as sent", _fields(piece))]
    return "\n\n".join(sections)


def reply(protocol: Protocol, body: bytes) -> str:
    # A reader that relays does not judge tool calls or guess at usage.
    reader = Exchange(protocol, protocol, None, _CONTEXT).reply(stream=not body.lstrip().startswith(b"{"))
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


def _read(protocol: Protocol, payload: Json) -> list[str]:
    try:
        return list(_conversation(read_conversation(protocol, payload, _CONTEXT)))
    except (Failure, WireError):
        return []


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
        return section(f"call {block.tool.name} ({block.call_id})", _fields(block.arguments) or text)
    text = "\n".join([text, *(f"[{page.title}, {page.url}]" for page in block.citations)])
    return section("assistant" if block.kind == "text" else block.kind, text or "[encrypted]")


def _fields(fields: Json) -> str:
    return "\n".join(f"{name}: {_value(value)}" for name, value in fields.items())


def _value(value: Any) -> str:
    if isinstance(value, str):
        text = value.replace("\n", "\n  ")
    else:
        text = jsonio.dumps_text(value)
    return _BASE64.sub(lambda match: f"[{len(match[0]):,} characters of base64]", text)


def section(heading: str, text: str) -> str:
    rows = [row.rstrip() for line in text.splitlines() for row in _ROW.findall(line) or [""]]
    return "\n    ".join([f"▶ {one_line(heading)}", *rows])
