"""One request to one provider, with its clocks.

A read from the provider is translated and written to the client in the same callback. The coroutine wakes only to
open the client's stream, to look at the clocks, and at the end.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from crosswire.addon.gateway.client import Client
from crosswire.addon.gateway.faults import as_failure
from crosswire.addon.provider.destination import Timeouts
from crosswire.addon.routing import failover
from crosswire.addon.telemetry.transcript import ProviderCall
from crosswire.addon.upstream.interface import Listener, Transfer
from crosswire.protocol import Header, WireError
from crosswire.protocol.compression import Decoder, decoder_for
from crosswire.translation import Failure
from crosswire.translation.events import Progress
from crosswire.translation.failure import broken_reply
from crosswire.translation.replies import MAX_WHOLE_BYTES, ReplyTranslator

# A stream's headers wait, so that an early failure gets a real status. Providers often open a stream and fail at once.
HEADERS_WAIT_SECONDS = 30.0
HEADERS_WAIT_AFTER_EVENT_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 10.0
_SLOW_CLIENT_POLL_SECONDS = 0.02
STOPPED_CLIENT_SECONDS = 600.0
ERROR_BODY_SECONDS = 5.0
_MAX_ERROR_BYTES = 1 << 20

# OpenCode retries an error in a Messages stream only if it knows the phrase, so each of these opens with one.
_UNREACHABLE = "Connection error: could not connect to `{name}`: {reason}"
_DROPPED = "Connection lost before the reply from `{name}` was whole: {reason}"
_NO_CONNECTION = "Connection timed out: could not connect to `{name}` in {after.connect:g} s."
_NO_REPLY = "Response timed out: `{name}` sent nothing for {after.first_byte:g} s."
_SILENT = "Response timed out: `{name}` fell silent for {after.idle:g} s."
_STALLED = "Response timed out: a tool call from `{name}` stalled for {after.tool_call:g} s."


@dataclass(slots=True)
class Downstream:
    """The client's side, which outlives an attempt."""

    client: Client
    wants_stream: bool
    written_at: float  # Or when the request came, before anything is written.
    begun: bool = False
    progress: Progress = field(default_factory=Progress)

    async def send(self, data: bytes, headers: list[Header]) -> bool:
        if not self.begun:
            self.begun = True
            await self.client.begin(headers)
        self.written_at = asyncio.get_running_loop().time()
        return self.client.write(data)


class Attempt:
    def __init__(
        self,
        leg: ProviderCall,
        reply: ReplyTranslator,
        downstream: Downstream,
        timeouts: Timeouts,
        allowed: Callable[[list[Header]], list[Header]],
    ) -> None:
        self.headers: list[Header] = []  # Those of the provider's that the client may see.
        self.unsent = b""  # The end of the reply waits here until its state is stored.
        self._leg, self._reply, self._downstream = leg, reply, downstream
        self._timeouts, self._allowed = timeouts, allowed
        self._loop = asyncio.get_running_loop()
        self._wakeup: asyncio.Future[None] | None = None
        self._transfer: Transfer | None = None
        self._decoder: Decoder | None = None
        self._error_body: bytearray | None = None
        self._retry_after: float | None = None
        self._over = self._connected = self._has_bytes = self._flowing = False
        self._read_at = self._loop.time()
        self._first_event_at = self._paused_at = self._argument_at = inf
        self._argument_pieces = -1

    async def run(self, send: Callable[[Listener], Transfer]) -> Failure | None:
        self._transfer = send(self)
        try:
            while not self._over:
                await self._step()
        finally:
            self._transfer.close(finished=self._reply.reply.ending is not None)
            self._transfer = None  # It points back here, and a cycle would hold the bodies until the collector runs.
        if failure := self._leg.failure:
            failure.retry_after, failure.__traceback__ = self._retry_after, None
        return failure

    async def _step(self) -> None:
        now, downstream = self._loop.time(), self._downstream
        if self._paused_at < inf and downstream.client.is_keeping_up():
            self._resume(now)
        deadline, excuse = self._deadline()
        keep_alive_at = self._keep_alive_at()
        if now >= deadline:
            message = excuse.format(name=self._leg.provider, after=self._timeouts)
            self._break_off(Failure(504 if self._paused_at == inf else 499, message))
        elif self.unsent or now >= keep_alive_at:
            data, self.unsent = self.unsent or self._reply.keep_alive(), b""
            if not await downstream.send(data, self.headers):
                self._pause(now)
        else:
            self._flowing, self._wakeup = downstream.begun, self._loop.create_future()
            poll_at = now + _SLOW_CLIENT_POLL_SECONDS if self._paused_at < inf else inf
            timer = self._loop.call_at(min(deadline, keep_alive_at, poll_at), self._wake)
            try:
                await self._wakeup
            finally:
                timer.cancel()
                self._flowing = False

    def _deadline(self) -> tuple[float, str]:
        timeouts = self._timeouts
        if self._paused_at < inf:
            return self._paused_at + STOPPED_CLIENT_SECONDS, "The client stopped reading."
        if self._error_body is not None:
            return self._read_at + min(ERROR_BODY_SECONDS, timeouts.idle), ""
        if not self._connected:
            return self._read_at + timeouts.connect, _NO_CONNECTION
        if not self._has_bytes:
            return self._read_at + timeouts.first_byte, _NO_REPLY
        return min((self._read_at + timeouts.idle, _SILENT), (self._argument_at + timeouts.tool_call, _STALLED))

    def _keep_alive_at(self) -> float:
        downstream = self._downstream
        if not downstream.wants_stream or self._paused_at < inf:
            return inf
        if downstream.begun:
            return downstream.written_at + KEEP_ALIVE_SECONDS
        return min(
            downstream.written_at + HEADERS_WAIT_SECONDS, self._first_event_at + HEADERS_WAIT_AFTER_EVENT_SECONDS
        )

    def on_connected(self) -> None:
        self._connected, self._read_at = True, self._loop.time()
        self._wake()

    def on_head(self, status: int, headers: list[Header]) -> None:
        named = {name.lower(): value for name, value in headers}
        self._leg.status, self.headers = status, self._allowed(headers)
        limit = MAX_WHOLE_BYTES
        if not 200 <= status < 300:
            self._error_body, self._read_at, limit = bytearray(), self._loop.time(), _MAX_ERROR_BYTES
            self._wake()
        if b"retry-after" in named or b"retry-after-ms" in named:
            self._retry_after = failover.retry_after(named)
        try:
            self._decoder = decoder_for(named.get(b"content-encoding"), limit)
        except WireError as error:
            self._break_off(broken_reply(error))

    def on_data(self, data: bytes) -> None:
        if self._over:
            return None
        reply, now = self._reply, self._loop.time()
        try:
            if self._decoder:
                data = self._decoder.feed(data)
            if self._leg.reply is not None:
                self._leg.reply.append(data)
            if self._error_body is not None:
                return self._collect_error(self._error_body, data)
            self._read_at = now
            output = reply.feed(data)
            if reply.is_over:
                self.unsent += output + reply.end()
                return self._stop(reply.failure)
        except Exception as error:
            return self._break_off(broken_reply(error) if isinstance(error, WireError) else as_failure(error))
        if not self._flowing:
            self.unsent += output
        elif output:
            self._downstream.written_at = now
            if not self._downstream.client.write(output):
                self._pause(now)
        if self._first_event_at == inf or self._argument_at < inf or self.unsent or reply.blocks.in_call:
            self._wind_clocks(now)
        return None

    def on_end(self) -> None:
        if self._over:
            return None
        try:
            if self._error_body is not None:
                return self._stop(self._refusal(bytes(self._error_body)))
            self.unsent += self._reply.end()
        except Exception as error:
            return self._stop(as_failure(error))
        return self._stop(self._reply.failure)

    def on_error(self, reason: str) -> None:
        wording = _DROPPED if self._connected else _UNREACHABLE
        self._break_off(Failure(502, wording.format(name=self._leg.provider, reason=reason)))

    def _break_off(self, failure: Failure) -> None:
        if self._error_body is None:
            self._stop(failure)
        else:
            self.on_end()  # The provider's status says more than whatever went wrong with its body.

    def _refusal(self, body: bytes) -> Failure:
        name, status = self._leg.provider, self._leg.status
        if status == 407:  # The client would take it for Crosswire's own.
            return Failure(502, f"The proxy on the way to `{name}` answered HTTP 407: check `upstream_auth`.")
        if status < 400:
            return Failure(502, f"`{name}` answered HTTP {status}, and redirects are not followed: check `base_url`.")
        return self._reply.read_error(body, status)

    def _collect_error(self, body: bytearray, data: bytes) -> None:
        body += data
        if len(body) > _MAX_ERROR_BYTES:
            self.on_end()

    def _wind_clocks(self, now: float) -> None:
        """Wakes the coroutine if it has something to send, or if a deadline may have come nearer."""
        blocks, news = self._reply.blocks, bool(self.unsent) or not self._has_bytes
        self._has_bytes = True
        if self._first_event_at == inf and self._reply.heard:
            self._first_event_at, news = now, True
        if not blocks.in_call:
            self._argument_at = inf
        elif self._argument_at == inf or blocks.argument_pieces != self._argument_pieces:
            news |= self._argument_at == inf
            self._argument_at, self._argument_pieces = now, blocks.argument_pieces
        if news:
            self._wake()

    def _pause(self, now: float) -> None:
        if self._transfer and self._paused_at == inf:
            self._transfer.pause()
            self._paused_at = now
            self._wake()

    def _resume(self, now: float) -> None:
        """The time that the client took is not the provider's silence."""
        self._paused_at, self._read_at = inf, now
        self._argument_at = now if self._argument_at < inf else inf
        if self._transfer:
            self._transfer.resume()

    def _stop(self, failure: Failure | None) -> None:
        if not self._over:
            self._over, self._leg.failure = True, failure
            self._wake()

    def _wake(self) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)
