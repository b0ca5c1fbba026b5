"""A body of any protocol as a conversation for people to read. What translation's readers refuse is shown as JSON.

Headings start at the margin and all content is indented, so that no prompt can pass for a heading.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from mitmproxy.contentviews import Metadata, registry

from crosswire.addon.inspection.record import one_line
from crosswire.protocol import ANTHROPIC, RESPONSES, Json, Protocol, WireError, jsonio
from crosswire.protocol.validation import validate_request
from crosswire.translation import Context, Exchange, Failure
from crosswire.translation.conversation import Call, Conversation, Media, Part, Reasoning, Result, Text
from crosswire.translation.events import Block
from crosswire.translation.exchange import CODECS
from crosswire.translation.job import Job

_CONTEXT = Context("view", 0)
# Readers drop reasoning that is sealed for another provider. Without its label, it reads as the protocol's own.
_SEAL = re.compile(rb'("(?:signature|data|encrypted_content)":\s*")crosswire\.\d+\.(?!compaction)')
_BASE64 = re.compile(r"[A-Za-z0-9+/]{400,}=*")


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
        return _section("unreadable", body.decode(errors="replace"))
    history = "input" if protocol == RESPONSES else "messages"
    system = "system" if protocol == ANTHROPIC else "instructions" if protocol == RESPONSES else None
    # Read piece by piece, so that one which is refused hides no other.
    pieces = [{name: payload.pop(name)} for name in ("tools", system) if name and payload.get(name)]
    items = payload.pop(history, [])
    pieces += [{history: [item]} for item in items] if isinstance(items, list) else [{history: items}]
    sections = [_section("settings", _fields(payload))]
    for piece in pieces:
        try:
            sections += _conversation(_read(protocol, {"model": "", history: []} | piece))
        except (Failure, WireError):
            sections.append(_section("as sent", _fields(piece)))
    return "\n\n".join(sections)


def reply(protocol: Protocol, body: bytes) -> str:
    # A reader that relays does not judge tool calls or guess at usage.
    reader = Exchange(protocol, protocol, None, _CONTEXT).reply(stream=not body.lstrip().startswith(b"{"))
    reader.feed(body)
    reader.end()
    said, tokens = reader.reply, reader.reply.usage
    sections = [_block(block) for block in said.blocks]
    if reader.failure:
        sections.append(_section("error", reader.failure.message))
        return "\n\n".join(sections if said.blocks else [*sections, _section("as sent", as_json(body))])
    counts = f" · {tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out" if any(tokens) else ""
    return "\n\n".join([*sections, f"■ end: {said.ending}{counts}"])


def _read(protocol: Protocol, payload: Json) -> Conversation:
    codec, job = CODECS[protocol], Job(protocol, protocol, payload, _CONTEXT)
    conversation = codec.read_request(validate_request(codec.request_model, payload)[0], job)
    if not (conversation.turns or conversation.tools or any(text.text for text in conversation.system)):
        raise WireError("it is no part of a conversation")
    return conversation


def _conversation(conversation: Conversation) -> Iterator[str]:
    tools = [f"{tool.namespace}.{tool.name}" if tool.namespace else tool.name for tool in conversation.tools]
    if tools := [*tools, *conversation.lost_tools.values(), *(["web_search"] if conversation.web_search else [])]:
        yield _section("tools", ", ".join(tools))
    yield from (_section("system", text.text) for text in conversation.system if text.text)
    for turn in conversation.turns:
        yield from (_part(turn.role, part) for part in turn.parts if not isinstance(part, Text) or part.text)


def _part(role: str, part: Part) -> str:
    match part:
        case Reasoning():
            return _section("reasoning", part.text or "[encrypted]")
        case Call():
            return _section(f"call {part.name} ({part.id})", _fields(part.arguments))
        case Result():
            heading = f"{'error from' if part.is_error else 'result of'} {part.call_id}"
            return _section(heading, "\n".join(filter(None, map(_content, part.content))))
    return _section(role, _content(part))


def _content(part: Text | Media) -> str:
    if isinstance(part, Text):
        return part.text
    where = f"{max(len(part.as_base64()) * 3 // 4096, 1):,} KB" if part.is_inline else part.url[:200]
    return f"[{', '.join(filter(None, (part.name, part.media_type, where)))}]"


def _block(block: Block) -> str:
    text = block.text or "".join(block.pieces)
    if block.kind == "call":
        return _section(f"call {block.tool.name} ({block.call_id})", _fields(block.arguments) or text)
    text = "\n".join([text, *(f"[{page.title}, {page.url}]" for page in block.citations)])
    return _section("assistant" if block.kind == "text" else block.kind, text or "[encrypted]")


def _fields(fields: Json) -> str:
    return "\n".join(f"{name}: {_value(value)}" for name, value in fields.items())


def _value(value: Any) -> str:
    text = value.replace("\n", "\n  ") if isinstance(value, str) else jsonio.dumps_text(value)
    return _BASE64.sub(lambda match: f"[{len(match[0]):,} characters of base64]", text)


def _section(heading: str, text: str) -> str:
    return "\n    ".join([f"▶ {one_line(heading)}", *text.splitlines()])
