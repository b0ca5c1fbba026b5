"""Writes an exchange into its flow. The record is saved with the flow, so it is plain data and a stored format."""

from collections.abc import Sequence
from typing import TypedDict

from mitmproxy import ctx, http
from mitmproxy.flow import Flow

from crosswire.addon.config import Config
from crosswire.addon.ingress import credentials
from crosswire.addon.telemetry import redaction, usage
from crosswire.addon.telemetry.transcript import FLOW_KEY, ProviderCall, Transcript, one_line
from crosswire.addon.web.hiding import redact_body, without_keys
from crosswire.protocol import Protocol
from crosswire.translation.failure import shorten

FAILED = ":x:"
RETRIED = ":repeat:"


class SavedCall(TypedDict):
    provider: str
    model: str
    protocol: Protocol
    status: int  # 0 if the provider never answered.
    failure: str
    request: bytes
    reply: bytes


class Record(TypedDict, total=False):
    summary: str
    legs: list[SavedCall]  # The calls to providers. Saved flows spell it so.
    losses: list[list[str]]  # A path and a reason each.


def keeps_flows() -> bool:
    """Plain mitmdump keeps nothing, so nothing is recorded for it."""
    return "view" in ctx.master.addons.lookup or bool(ctx.options.save_stream_file or ctx.options.hardump)


def record_of(flow: Flow) -> Record:
    record: Record = flow.metadata.get(FLOW_KEY, {})
    return record


async def annotate(flow: http.HTTPFlow, transcript: Transcript, config: Config) -> None:
    """Never yields: clients hang up at a stream's last event, which would cancel it before the flow is saved."""
    secrets = (*config.secrets, *credentials.secrets_of(flow))
    record = Record(
        summary=one_line(redact_text(_summary(transcript), secrets)),
        legs=[_saved(call, secrets) for call in transcript.calls],
        losses=[[redact_text(loss.path, secrets), redact_text(loss.reason, secrets)] for loss in transcript.losses],
    )
    forget(flow)
    flow.metadata[FLOW_KEY] = record
    flow.comment = flow.comment or record["summary"]
    flow.marked = flow.marked or _marker(transcript)


def forget(flow: Flow) -> None:
    """Clears what an earlier run of a replayed flow left. The user's own comment and marker stay."""
    if flow.comment == record_of(flow).get("summary"):
        flow.comment = ""
    if flow.marked in (FAILED, RETRIED):
        flow.marked = ""
    if record_of(flow):
        flow.metadata[FLOW_KEY] = {}


def redact_text(text: str, secrets: Sequence[str]) -> str:
    return redaction.scrub_error(text.encode(errors="replace"), secrets).decode()


def _saved(call: ProviderCall, secrets: Sequence[str]) -> SavedCall:
    reply = without_keys(b"".join(call.reply or ()), secrets)
    failure = ""
    if call.failure:
        failure = redact_text(call.failure.message, secrets)
        reply = redaction.scrub_error(reply, ())
    return SavedCall(
        provider=call.provider,
        model=redact_text(call.model, secrets),
        protocol=call.protocol,
        status=call.status,
        failure=failure,
        request=redact_body(call.request, secrets),
        reply=reply,
    )


def _marker(transcript: Transcript) -> str:
    if transcript.failure:
        return FAILED
    if len(transcript.calls) > 1:
        return RETRIED
    return ""


def _summary(transcript: Transcript) -> str:
    """A column shows only its start, so what differs most from flow to flow comes first."""
    models = transcript.model or "no model"
    protocols = transcript.protocol
    if transcript.calls:
        last = transcript.calls[-1]
        models += f" → {last.provider}/{last.model}"
        protocols += f" → {last.protocol}"

    parts = [models]
    if transcript.action != "generate":
        parts.append(transcript.action)
    failure = transcript.failure
    if failure:
        parts.append(f"failed with {failure.status} {shorten(failure.code or '', 40)}".rstrip())
    earlier = [f"{call.provider} {call.failure.status}" for call in transcript.calls[:-1] if call.failure]
    if earlier:
        parts.append(f"after {', '.join(earlier)}")
    tokens = transcript.usage
    if tokens.input or tokens.output:
        parts.append(f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out")
        parts.append(_price(usage.cost(transcript.outcome())))
    if len(transcript.losses) == 1:
        parts.append("1 loss")
    else:
        parts.append(f"{len(transcript.losses)} losses")
    if transcript.route:
        parts.append(f"route {transcript.route}")
    parts.append(protocols)
    return " · ".join(parts)


def _price(dollars: float | None) -> str:
    if dollars is None:
        return "no known price"
    if dollars < 0.001:
        return f"${dollars:.6f}"
    return f"${dollars:.4f}"
