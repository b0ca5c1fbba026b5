"""A flow that mitmproxy keeps. It must hold the real bodies while under way, yet can be saved or edited at any time."""

import asyncio
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mitmproxy import http
from mitmproxy.flow import Error, Flow

from crosswire.addon.config import Config
from crosswire.addon.telemetry.redaction import redact_text
from crosswire.addon.telemetry.transcript import FLOW_KEY, Transcript
from crosswire.addon.web import comment, record
from crosswire.addon.web.hiding import hidden_copy, login_secrets, redact_body
from crosswire.addon.web.reading import GrowingReply
from crosswire.addon.web.record import Record, SavedCall

_SAVED_UNDER_WAY = "saved while under way"


@dataclass(slots=True)
class UnderWay:
    """An exchange that the gateway is still working on."""

    transcript: Transcript
    config: Config
    abort: Callable[[], object]
    reply: GrowingReply | None = None  # Once a stream has begun.
    refresh: asyncio.TimerHandle | None = None


class _BeforeEdits(NamedTuple):
    """All that the user can change in a flow that is under way."""

    request: http.Request
    response: http.Response | None  # Only if it was whole.
    comment: str
    marked: str


class KeptFlow(http.HTTPFlow):
    secrets: Sequence[str] = ()
    under_way: UnderWay | None = None
    # Searching long bodies for keys is slow, so the calls join the record only when they are looked at or saved.
    unredacted_calls: Sequence[SavedCall] = ()
    _summaries: tuple[str, ...] = ()  # The user may save a comment that was opened for editing several updates ago.
    _own_marker = ""
    _before_edits: _BeforeEdits | None = None

    @classmethod
    def adopt(cls, flow: http.HTTPFlow) -> "KeptFlow":
        flow.__class__ = cls
        assert isinstance(flow, KeptFlow)
        return flow

    def add_secrets(self, secrets: Sequence[str]) -> None:
        self.secrets = tuple(dict.fromkeys((*self.secrets, *secrets)))

    def show(self, new: Record, marker: str) -> None:
        """Replaces the record, and what the comment and the marker say of it. The user's own note and marker stay."""
        self._summaries = tuple({*self._summaries, record.record_of(self).get("summary", "")})
        self.metadata[FLOW_KEY] = new
        self._set_comment(self.comment)
        self.mark(marker)

    def mark(self, marker: str) -> None:
        self._own_marker = marker
        if self.marked in ("", *comment.MARKERS):
            self.marked = marker

    def _set_comment(self, text: str) -> None:
        summary = record.record_of(self).get("summary", "")
        self.comment = comment.with_summary(text, summary, (*self._summaries, summary))

    def calls(self, *, with_unfinished_reply: bool = False) -> list[SavedCall]:
        calls = self.unredacted_calls
        if self.under_way:
            self.add_secrets(self.under_way.config.secrets)  # A login may have brought a new token.
            calls = [
                record.unredacted(call, with_reply=with_unfinished_reply or call.failure is not None)
                for call in self.under_way.transcript.calls
            ]
        return [record.redacted(call, self.secrets) for call in calls] or record.record_of(self).get("legs", [])

    def hide_keys(self) -> None:
        if not record.record_of(self):
            self.add_secrets(login_secrets(self.request))
            if self.response:
                self.add_secrets(login_secrets(self.response))
        self.request = hidden_copy(self.request, self.secrets)
        if self.response:
            self.response = hidden_copy(self.response, self.secrets)
        self.comment = redact_text(self.comment, self.secrets)
        if self.error:
            self.error = Error(redact_text(self.error.msg, self.secrets), self.error.timestamp)
        if self.websocket:
            self.websocket = self.websocket.copy()
            for message in self.websocket.messages:
                message.content = redact_body(message.content, self.secrets)

    def get_state(self) -> Any:
        saved = copy.copy(self)
        saved.metadata = dict(self.metadata)
        if record.record_of(self) or self.under_way:
            saved.metadata[FLOW_KEY] = record.record_of(self) | {"legs": self.calls(with_unfinished_reply=True)}
            saved.secrets = self.secrets
        if self.under_way:
            saved._cut_short(self.under_way)
        saved.hide_keys()
        return http.HTTPFlow.get_state(saved)

    def _cut_short(self, under_way: UnderWay) -> None:
        """For a copy, which will get no more of the exchange."""
        summary = redact_text(comment.under_way(under_way.transcript, _SAVED_UNDER_WAY), self.secrets)
        self.show(record.record_of(self) | {"summary": summary}, comment.marker(under_way.transcript))
        if self.response and under_way.reply:
            self.response = self.response.copy()
            self.response.data.content = bytes(under_way.reply.data)

    def set_state(self, state: Any) -> None:
        self.unredacted_calls = ()
        super().set_state(state)

    def kill(self) -> None:
        Flow.resume(self)  # mitmproxy would leave an intercepted flow's client waiting.
        Flow.kill(self)
        if self.under_way:
            self.under_way.abort()  # The provider may be silent for minutes.

    # mitmproxy undoes a user's edits from a saved copy of the flow. That copy has its keys hidden and may lack the
    # reply, so reverting a live flow to it would damage the exchange. Until the end, `_before_edits` is used instead.

    def backup(self, force: bool = False) -> None:
        if not self.live:
            self.finish_backup()
            Flow.backup(self, force)
        elif self._before_edits is None:
            self._before_edits = _BeforeEdits(self.request.copy(), self._whole_response(), self.comment, self.marked)
        elif self._before_edits.response is None:
            self._before_edits = self._before_edits._replace(response=self._whole_response())

    def modified(self) -> bool:
        if self._before_edits:
            return True
        return self._backup is not None and not self.live

    def revert(self) -> None:
        if self._before_edits:
            self._undo(self._before_edits)
            self._before_edits = None
        else:
            Flow.revert(self)

    def finish_backup(self) -> None:
        """Once the flow is over, mitmproxy's own backup takes over: the finished flow, less the user's edits."""
        if self._before_edits and not self._backup:
            unedited = copy.copy(self)
            unedited._undo(self._before_edits)
            self._backup = unedited.get_state()
        self._before_edits = None

    def _whole_response(self) -> http.Response | None:
        if self.response and self.response.timestamp_end and not self.under_way:
            return self.response.copy()
        return None

    def _undo(self, before: _BeforeEdits) -> None:
        if before.request.raw_content is None:  # It was still being uploaded.
            before.request.raw_content = self.request.raw_content
        self.request = before.request
        self.response = before.response or self.response
        self._set_comment(before.comment)
        self.marked = before.marked
        self.mark(self._own_marker)


KeptFlow.type = http.HTTPFlow.type  # It is saved as any other.


def calls_of(flow: Flow) -> list[SavedCall]:
    if isinstance(flow, KeptFlow):
        return flow.calls()
    return record.record_of(flow).get("legs", [])
