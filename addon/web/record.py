"""Writes an exchange into its flow. The record is saved with the flow, so it is plain data and a stored format."""

from typing import TypedDict

from mitmproxy import ctx, http
from mitmproxy.flow import Flow

from crosswire.addon.config import Config
from crosswire.addon.telemetry import redaction, usage
from crosswire.addon.telemetry.transcript import FLOW_KEY, ProviderCall, Transcript, one_line
from crosswire.addon.web.hiding import without_keys
from crosswire.protocol import Protocol

FAILED, RETRIED = ":x:", ":repeat:"


class SavedLeg(TypedDict):
    provider: str
    model: str
    protocol: Protocol
    status: int  # 0 if the provider never answered.
    failure: str
    request: bytes
    reply: bytes


class Record(TypedDict, total=False):
    summary: str
    legs: list[SavedLeg]
    losses: list[list[str]]  # A path and a reason each.


def keeps_flows() -> bool:
    """Plain mitmdump keeps nothing, so nothing is recorded for it."""
    return "view" in ctx.master.addons.lookup or bool(ctx.options.save_stream_file or ctx.options.hardump)


def record_of(flow: Flow) -> Record:
    record: Record = flow.metadata.get(FLOW_KEY, {})
    return record


async def annotate(flow: http.HTTPFlow, transcript: Transcript, config: Config) -> None:
    """Never yields: clients hang up at a stream's last event, which would cancel it before the flow is saved."""

    def clean(text: str) -> str:
        return redaction.scrub_error(text.encode(errors="replace"), config.secrets).decode()

    def saved(leg: ProviderCall) -> SavedLeg:
        reply = without_keys(b"".join(leg.reply or ()), config.secrets)
        return SavedLeg(
            provider=leg.provider,
            model=clean(leg.model),
            protocol=leg.protocol,
            status=leg.status,
            failure=clean(leg.failure.message) if leg.failure else "",
            request=redaction.scrub(leg.request, config.secrets),
            reply=redaction.scrub_error(reply, ()) if leg.failure else reply,
        )

    forget(flow)
    record = flow.metadata[FLOW_KEY] = Record(
        summary=one_line(clean(_summary(transcript))),
        legs=[saved(leg) for leg in transcript.calls],
        losses=[[clean(loss.path), clean(loss.reason)] for loss in transcript.losses],
    )
    flow.comment = flow.comment or record["summary"]
    flow.marked = flow.marked or (FAILED if transcript.failure else RETRIED if len(transcript.calls) > 1 else "")


def forget(flow: Flow) -> None:
    """Clears what an earlier run of a replayed flow left. The user's own comment and marker stay."""
    if flow.comment == record_of(flow).get("summary"):
        flow.comment = ""
    if flow.marked in (FAILED, RETRIED):
        flow.marked = ""
    if record_of(flow):
        flow.metadata[FLOW_KEY] = {}


def _summary(transcript: Transcript) -> str:
    """A column shows only its start, so what differs most from flow to flow comes first."""
    legs, tokens, losses = transcript.calls, transcript.usage, len(transcript.losses)
    parts = [(transcript.model or "no model") + (f" → {legs[-1].provider}/{legs[-1].model}" if legs else "")]
    if transcript.action != "generate":
        parts.append(transcript.action)
    if failure := transcript.failure:
        parts.append(f"failed with {failure.status} {failure.code or '':.40}".rstrip())
    if earlier := [f"{leg.provider} {leg.failure.status}" for leg in legs[:-1] if leg.failure]:
        parts.append(f"after {', '.join(earlier)}")
    if tokens.input or tokens.output:
        dollars = usage.cost(transcript.outcome())
        parts.append(f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out")
        parts.append("no known price" if dollars is None else f"${dollars:.{4 if dollars >= 0.001 else 6}f}")
    parts.append("1 loss" if losses == 1 else f"{losses} losses")
    if transcript.route:
        parts.append(f"route {transcript.route}")
    parts.append(transcript.protocol + (f" → {legs[-1].protocol}" if legs else ""))
    return " · ".join(parts)
