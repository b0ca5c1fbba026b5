"""Writes an exchange into its flow: about once a second while it is under way, and in full at its end."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from mitmproxy import ctx, http
from mitmproxy.flow import Error

from crosswire.addon.config import Config
from crosswire.addon.ingress import credentials
from crosswire.addon.telemetry.redaction import redact_text
from crosswire.addon.telemetry.transcript import Transcript, one_line
from crosswire.addon.web import comment, record
from crosswire.addon.web.kept_flow import KeptFlow, UnderWay
from crosswire.addon.web.reading import GrowingReply
from crosswire.addon.web.record import Record

_FIRST_REFRESH_SECONDS = 0.1  # By then the provider has been chosen.
_REFRESH_SECONDS = 1
# mitmweb hashes the whole body for every update, so a live flow holds only this much of its stream's end.
_LIVE_BYTES = 64 << 10
_REPLAYING = "replaying…"


@cache
def keeps_flows() -> bool:
    """Plain mitmdump keeps nothing, so nothing is recorded for it. `Inspector` clears the cached answer."""
    return "view" in ctx.master.addons.lookup or bool(ctx.options.save_stream_file or ctx.options.hardump)


def follow(flow: http.HTTPFlow, transcript: Transcript, config: Config, abort: Callable[[], object]) -> None:
    """Shows the exchange from now until `annotate`. `abort` is called if the user ends it."""
    kept = KeptFlow.adopt(flow)
    transcript.flow_id = flow.id  # For the status page's link.
    kept.under_way = UnderWay(transcript, config, abort)
    _refresh_after(_FIRST_REFRESH_SECONDS, kept)


def show_stream(flow: http.HTTPFlow, data: bytearray) -> None:
    """The flow's response is a stream that has just begun. The caller goes on adding to `data`."""
    if isinstance(flow, KeptFlow) and flow.under_way and flow.response:
        flow.under_way.reply = GrowingReply(flow.under_way.transcript.protocol, data)
        flow.response.data.content = b""
        _show_state(flow, flow.under_way)


def annotate(flow: http.HTTPFlow, transcript: Transcript, config: Config) -> None:
    kept = KeptFlow.adopt(flow)
    _stop_following(kept)
    kept.add_secrets((*config.secrets, *credentials.secrets_of(flow)))
    if transcript.failure and flow.error and flow.error.msg == Error.KILLED_MESSAGE:
        aborted = replace(transcript.failure, message="It was aborted at the proxy.", code="aborted")
        transcript = replace(transcript, failure=aborted)
    new = _new_record(kept, transcript, comment.finished(transcript))
    new["losses"] = [[redact_text(text, kept.secrets) for text in loss] for loss in transcript.losses]
    if transcript.failure:
        new["failure"] = redact_text(transcript.failure.message, kept.secrets)
    kept.unredacted_calls = [record.unredacted(call) for call in transcript.calls]
    kept.show(new, comment.marker(transcript))


def start_over(flow: KeptFlow) -> None:
    """Clears what the earlier run of a replayed flow left."""
    flow.unredacted_calls = ()
    flow.show(Record(summary=_REPLAYING), marker="")


def conclude(flow: KeptFlow) -> None:
    """For every flow's end, even if it never got as far as an exchange."""
    _stop_following(flow)
    known = record.record_of(flow)
    if known.get("summary") == _REPLAYING:
        flow.show(Record(), marker="")
    if flow.error or (flow.response and flow.response.status_code >= 400):
        flow.mark(comment.FAILED)


def redraw(flow: KeptFlow) -> None:
    view = ctx.master.addons.get("view")
    if view is not None:
        view.update([flow])


def _refresh_after(seconds: float, flow: KeptFlow) -> None:
    assert flow.under_way
    flow.under_way.refresh = asyncio.get_running_loop().call_later(seconds, _refresh, flow, flow.under_way)


def _stop_following(flow: KeptFlow) -> None:
    if flow.under_way and flow.under_way.refresh:
        flow.under_way.refresh.cancel()
    flow.under_way = None


def _refresh(flow: KeptFlow, under_way: UnderWay) -> None:
    before = _appearance(flow)
    _show_state(flow, under_way)
    if under_way.reply and flow.response:
        flow.response.data.content = _latest_lines(under_way.reply.data)
    if _appearance(flow) != before:
        redraw(flow)
    _refresh_after(_REFRESH_SECONDS, flow)


def _appearance(flow: KeptFlow) -> tuple[object, ...]:
    return flow.comment, flow.marked, flow.response and flow.response.raw_content


def _latest_lines(data: bytearray) -> bytes:
    if len(data) <= _LIVE_BYTES:
        return bytes(data)
    # With its length, the page takes it for new even if the same events go on repeating.
    note = b": The end of %d bytes so far.\n" % len(data)
    return note + bytes(data[-_LIVE_BYTES:]).partition(b"\n")[2]


def _show_state(flow: KeptFlow, under_way: UnderWay) -> None:
    flow.add_secrets(under_way.config.secrets)
    state = comment.WAITING
    if under_way.reply:
        state = comment.STREAMING
    transcript = under_way.transcript
    flow.show(_new_record(flow, transcript, comment.under_way(transcript, state)), comment.UNDER_WAY)


def _new_record(flow: KeptFlow, transcript: Transcript, summary: str) -> Record:
    steps = [one_line(redact_text(step, flow.secrets)) for step in comment.steps(transcript)]
    return Record(summary=one_line(redact_text(summary, flow.secrets)), steps=steps)
