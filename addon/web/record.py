"""What a flow keeps of its exchange. It is saved with the flow, so it is plain data and a stored format."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from mitmproxy.flow import Flow

from crosswire.addon.ingress import credentials
from crosswire.addon.telemetry import redaction
from crosswire.addon.telemetry.redaction import redact_text
from crosswire.addon.telemetry.transcript import FLOW_KEY, ProviderCall
from crosswire.addon.web.hiding import redact_body, redact_reply
from crosswire.protocol import Header, Protocol

REPAIR_PREFIX = "repaired."  # A loss whose path starts so is the repair of a tool call.


class SavedCall(TypedDict):
    provider: str
    model: str
    protocol: Protocol
    status: int  # 0 if the provider never answered.
    failure: str
    request: bytes
    reply: bytes
    # Older files lack these.
    key_number: NotRequired[int | None]
    request_head: NotRequired[str]  # The path, then a header a line.
    reply_head: NotRequired[str]


class Record(TypedDict, total=False):
    summary: str
    steps: list[str]  # What was passed over or failed on the way to the answer, in order.
    failure: str
    legs: list[SavedCall]  # The calls to providers. Saved flows spell it so.
    losses: list[list[str]]  # A path and a reason each.


def record_of(flow: Flow) -> Record:
    record: Record = flow.metadata.get(FLOW_KEY, {})
    return record


def unredacted(call: ProviderCall, *, with_reply: bool = True) -> SavedCall:
    """Its credential headers are hidden, but whatever quotes a key still does."""
    failure = ""
    if call.failure:
        failure = call.failure.message
    reply = b""
    if call.reply and with_reply:
        reply = b"".join(call.reply)
    path = credentials.hide_query(call.path.encode()).decode()
    return SavedCall(
        provider=call.provider,
        model=call.model,
        protocol=call.protocol,
        status=call.status,
        failure=failure,
        request=call.request,
        reply=reply,
        key_number=call.key_number,
        request_head=f"POST {path}\n{_header_lines(call.request_headers)}",
        reply_head=_header_lines(call.reply_headers),
    )


def redacted(call: SavedCall, secrets: Sequence[str]) -> SavedCall:
    shown = call.copy()
    shown["model"] = redact_text(call["model"], secrets)
    shown["failure"] = redact_text(call["failure"], secrets)
    shown["request_head"] = redact_text(call["request_head"], secrets)
    shown["reply_head"] = redact_text(call["reply_head"], secrets)
    shown["request"] = redact_body(call["request"], secrets)
    shown["reply"] = redact_reply(call["reply"], secrets)
    if call["failure"]:
        shown["reply"] = redaction.scrub_error(shown["reply"], ())
    return shown


def _header_lines(headers: Sequence[Header]) -> str:
    return b"\n".join([b"%b: %b" % header for header in credentials.hide_headers(headers)]).decode(errors="replace")
