"""The phases of one request to a provider, and how long each may last. The caller supplies the time."""

from enum import Enum, auto
from typing import NamedTuple

from crosswire.addon.provider.destination import Timeouts
from crosswire.translation import Failure
from crosswire.translation.replies import ReplyTranslator

ERROR_BODY_SECONDS = 5.0
USAGE_SECONDS = 10.0
# The stream's closing event usually follows the usage at once, and waiting for it lets the connection be used again.
CLOSING_SECONDS = 0.5
STOPPED_CLIENT_SECONDS = 600.0

# OpenCode retries an error in a Messages stream only if it knows the phrase, so each of these opens with one.
_NO_CONNECTION = "Connection timed out: could not connect to `{provider}` in {seconds:g} s."
_NO_REPLY = "Response timed out: `{provider}` sent nothing for {seconds:g} s (pings do not count)."
_SILENT = "Response timed out: `{provider}` fell silent for {seconds:g} s."
_NO_CONTENT = "Response timed out: `{provider}` sent no content for {seconds:g} s."
_STALLED_CALL = "Response timed out: a tool call from `{provider}` stalled for {seconds:g} s."
_NO_END = "Response timed out: `{provider}` did not end its reply in {seconds:g} s."
_STOPPED_CLIENT = "The client stopped reading."


class Phase(Enum):
    CONNECTING = auto()
    AWAITING_REPLY = auto()  # The request is sent. At most headers, pings and comments have come.
    READING_REPLY = auto()
    AWAITING_USAGE = auto()  # The provider has said how the reply ends.
    CLOSING = auto()  # The reply's ending and usage have come, but the provider's stream is still open.
    READING_ERROR = auto()  # The status was not 2xx, and the body should say why.
    OVER = auto()


class Deadline(NamedTuple):
    at: float
    seconds: float
    wording: str
    status: int

    def failure(self, provider: str) -> Failure:
        return Failure(self.status, self.wording.format(provider=provider, seconds=self.seconds))


class Clocks:
    def __init__(self, timeouts: Timeouts, now: float) -> None:
        self._timeouts = timeouts
        self.phase = Phase.CONNECTING
        self._phase_began_at = now
        self.first_event_at: float | None = None
        self.paused_at: float | None = None  # Set while a slow client keeps us from reading.
        self._last_read_at = now
        self._content_pieces = 0
        self._last_content_at = now
        self._argument_pieces = 0
        self._last_argument_at: float | None = None  # Set while a tool call is open.

    def enter(self, phase: Phase, now: float) -> None:
        self.phase = phase
        self._phase_began_at = now

    def note_read(self, reply: ReplyTranslator, now: float) -> bool:
        """Restarts the clocks that a read has earned. True if a deadline may have come nearer.

        This runs for every token.
        """
        self._last_read_at = now
        content_pieces = reply.content_pieces
        if content_pieces != self._content_pieces:
            self._content_pieces = content_pieces
            self._last_content_at = now
        if self.first_event_at is None:
            return self._note_first_event(reply, now)
        if reply.has_ending:
            return self._note_ending(reply, now)
        if reply.in_call:
            return self._note_arguments(reply, now)
        self._last_argument_at = None
        return False

    def _note_first_event(self, reply: ReplyTranslator, now: float) -> bool:
        if not reply.events_heard:
            return False
        self.enter(Phase.READING_REPLY, now)
        self.first_event_at = now
        self._last_content_at = now
        self.note_read(reply, now)  # The same read may have opened a call, or ended the reply.
        return True

    def _note_ending(self, reply: ReplyTranslator, now: float) -> bool:
        phase = Phase.AWAITING_USAGE
        if reply.is_complete:
            phase = Phase.CLOSING
        if phase is self.phase:
            return False
        self.enter(phase, now)
        return True

    def _note_arguments(self, reply: ReplyTranslator, now: float) -> bool:
        call_is_new = self._last_argument_at is None
        if call_is_new or reply.argument_pieces != self._argument_pieces:
            self._argument_pieces = reply.argument_pieces
            self._last_argument_at = now
        return call_is_new

    def resume(self, now: float) -> None:
        """The time that the client took to catch up is not held against the provider."""
        self.paused_at = None
        self._phase_began_at = now
        self._last_read_at = now
        self._last_content_at = now
        if self._last_argument_at is not None:
            self._last_argument_at = now

    def deadline(self) -> Deadline:
        timeouts = self._timeouts
        if self.paused_at is not None:
            return _after(self.paused_at, STOPPED_CLIENT_SECONDS, _STOPPED_CLIENT, status=499)
        if self.phase is Phase.CONNECTING:
            return _after(self._phase_began_at, timeouts.connect, _NO_CONNECTION)
        if self.phase is Phase.AWAITING_REPLY:
            return _after(self._phase_began_at, timeouts.first_byte, _NO_REPLY)
        if self.phase is Phase.READING_ERROR:
            return _after(self._phase_began_at, min(ERROR_BODY_SECONDS, timeouts.idle), _NO_END)
        # Some providers say that the reply ends and then send more of it, so content extends the next two.
        ended_at = max(self._phase_began_at, self._last_content_at)
        if self.phase is Phase.AWAITING_USAGE:
            return _after(ended_at, min(USAGE_SECONDS, timeouts.idle), _NO_END)
        if self.phase is Phase.CLOSING:
            return _after(ended_at, CLOSING_SECONDS, _NO_END)
        running = [
            _after(self._last_read_at, timeouts.idle, _SILENT),
            _after(self._last_content_at, timeouts.content, _NO_CONTENT),
        ]
        if self._last_argument_at is not None:
            running.append(_after(self._last_argument_at, timeouts.tool_call, _STALLED_CALL))
        return min(running)


def _after(start: float, seconds: float, wording: str, status: int = 504) -> Deadline:
    return Deadline(start + seconds, seconds, wording, status)
