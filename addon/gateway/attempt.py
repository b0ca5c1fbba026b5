"""One request to one provider, from sending it to the end of its reply.

A read from the provider is translated and written to the client in the same callback, which keeps a token cheap. The
coroutine wakes only to open the client's stream, to send a keep-alive, at a deadline, and at the end.
"""

import asyncio
from collections.abc import Awaitable, Iterable

from crosswire.addon.gateway.clocks import Clocks, Deadline, Phase
from crosswire.addon.gateway.downstream import Downstream, StreamState
from crosswire.addon.gateway.faults import as_failure, proxy_login_failure
from crosswire.addon.gateway.pipeline import Outgoing
from crosswire.addon.provider.server_window import WindowCheck
from crosswire.addon.routing import failover
from crosswire.addon.telemetry import redaction
from crosswire.addon.upstream.interface import Transfer
from crosswire.protocol import Header, WireError
from crosswire.protocol.compression import Decoder, decoder_for
from crosswire.translation import Failure
from crosswire.translation.failure import broken_reply
from crosswire.translation.replies import MAX_WHOLE_BYTES, ReplyTranslator

_SLOW_CLIENT_POLL_SECONDS = 0.02
_MAX_ERROR_BYTES = 1 << 20

# OpenCode retries an error in a Messages stream only if it knows the phrase, so each of these opens with one.
_UNREACHABLE = "Connection error: could not connect to `{provider}`: {reason}"
_DROPPED = "Connection lost before the reply from `{provider}` was whole: {reason}"


class Attempt:
    """Listens to the provider's connection: the `on_` methods are those of `upstream.interface.Listener`."""

    def __init__(
        self, outgoing: Outgoing, reply: ReplyTranslator, downstream: Downstream, secrets: Iterable[str]
    ) -> None:
        self.reply = reply
        self.failure: Failure | None = None
        self.overflowed_window = False  # The failure is our own finding, not the provider's rejection.
        self.headers: list[Header] = []  # Those of the provider's that the client may see.
        # What the client has yet to get. The reply's end is left here, for the caller to send once it is stored.
        self.unsent = b""
        self._outgoing = outgoing
        self._record = outgoing.record
        self._downstream = downstream
        self._secrets = secrets
        self._loop = asyncio.get_running_loop()
        self._clocks = Clocks(outgoing.destination.provider.timeouts, self._loop.time())
        self._transfer: Transfer | None = None
        self._decoder: Decoder | None = None
        self._error_body = bytearray()
        self._retry_after: float | None = None
        self._provider_finished = False  # If it has not when the attempt is over, its request is cancelled.
        self._wakeup: asyncio.Future[None] | None = None
        self._wakeup_at = 0.0

    async def run(self, check: WindowCheck | None) -> None:
        """Returns when the reply is over, with `failure` set if it failed.

        `check` is for a server that would cut a long prompt and answer as if all were well.
        """
        if check is None:
            await self._send_and_read()
            return
        overflow = await self._wait_with_keep_alives(check.before(self.reply.reply))
        if not overflow:
            await self._send_and_read()
            if not self.failure:
                overflow = await check.after(self.reply.reply.usage)
        if overflow:
            self.overflowed_window = True
            self.unsent = b""  # It holds the ending of a successful reply.
            self._finish(overflow)

    async def _wait_with_keep_alives[T](self, work: Awaitable[T]) -> T:
        """A local server may have to load the model first, which can take minutes."""
        task = asyncio.ensure_future(work)
        try:
            while True:
                keep_alive_at = self._keep_alive_at()
                if keep_alive_at is None:
                    return await task
                await asyncio.wait([task], timeout=keep_alive_at - self._loop.time())
                if task.done():
                    return task.result()
                await self._downstream.send(self.reply.keep_alive(), self.headers)
        finally:
            task.cancel()

    async def _send_and_read(self) -> None:
        self._clocks.enter(Phase.CONNECTING, self._loop.time())
        self._transfer = self._outgoing.send(self)
        try:
            while self._clocks.phase is not Phase.OVER:
                await self._step()
        finally:
            self._transfer.close(finished=self._provider_finished)
            self._transfer = None  # It points back here, and a cycle would hold the bodies until the collector runs.

    async def _step(self) -> None:
        now = self._loop.time()
        if self._clocks.paused_at is not None and self._downstream.client.is_keeping_up():
            self._resume(now)
        deadline = self._clocks.deadline()
        keep_alive_at = self._keep_alive_at()
        if now >= deadline.at:
            self._time_out(deadline)
        elif self.unsent:
            data = self.unsent
            self.unsent = b""
            await self._send(data)
        elif keep_alive_at is None:
            await self._sleep(until=deadline.at)
        elif now >= keep_alive_at:
            await self._send(self.reply.keep_alive())
        else:
            await self._sleep(until=min(deadline.at, keep_alive_at))

    def _time_out(self, deadline: Deadline) -> None:
        if self._clocks.phase is Phase.AWAITING_USAGE and self.reply.has_ending:
            self._end_reply(still_open=True)  # The answer is whole, and its usage can be estimated.
        else:
            self._break_off(deadline.failure(self._record.provider))

    def _keep_alive_at(self) -> float | None:
        if self._clocks.paused_at is not None:
            return None
        return self._downstream.keep_alive_at(self._clocks.first_event_at)

    async def _send(self, data: bytes) -> None:
        if not await self._downstream.send(data, self.headers):
            self._pause()

    async def _sleep(self, *, until: float) -> None:
        if self._clocks.paused_at is not None:
            until = min(until, self._loop.time() + _SLOW_CLIENT_POLL_SECONDS)
        self._wakeup = self._loop.create_future()
        self._wakeup_at = until
        timer = self._loop.call_at(until, self._wake)
        try:
            await self._wakeup
        finally:
            timer.cancel()

    def _wake(self) -> None:
        if self._wakeup and not self._wakeup.done():
            self._wakeup.set_result(None)

    def on_connected(self) -> None:
        if self._clocks.phase is Phase.OVER:
            return
        self._clocks.enter(Phase.AWAITING_REPLY, self._loop.time())
        if self._clocks.deadline().at < self._wakeup_at:
            self._wake()

    def on_head(self, status: int, headers: list[Header]) -> None:
        if self._clocks.phase is Phase.OVER:
            return
        self._record.status = status
        self._record.reply_headers = headers
        self.headers = self._outgoing.headers_for_client(headers)
        named = {name.lower(): value for name, value in headers}
        if b"retry-after" in named or b"retry-after-ms" in named:
            self._retry_after = failover.retry_after(named)
        max_bytes = MAX_WHOLE_BYTES
        if not 200 <= status < 300:
            max_bytes = _MAX_ERROR_BYTES
            self._clocks.enter(Phase.READING_ERROR, self._loop.time())
            self._wake()
        try:
            self._decoder = decoder_for(named.get(b"content-encoding"), max_bytes)
        except WireError as error:
            self._break_off(broken_reply(error))

    def on_data(self, data: bytes) -> None:
        """This runs for every token."""
        phase = self._clocks.phase
        if phase is Phase.OVER:
            return
        try:
            if self._decoder:
                data = self._decoder.feed(data)
            if self._record.reply is not None:
                self._record.reply.append(data)
            if phase is Phase.READING_ERROR:
                self._collect_error(data)
                return
            output = self.reply.feed(data)
        except WireError as error:
            self._break_off(broken_reply(error))
            return
        except Exception as error:
            self._break_off(as_failure(error))
            return

        if self.reply.is_over:
            self.unsent += output
            self._provider_finished = not (self.reply.failure or self.reply.stopped_early)
            self._end_reply()
            return
        now = self._loop.time()
        if output:
            downstream = self._downstream
            if downstream.state is StreamState.OPEN and not self.unsent:
                downstream.quiet_since = now
                if not downstream.client.write(output):
                    self._pause()
            else:
                self.unsent += output
                self._wake()
        if self._clocks.note_read(self.reply, now):
            self._wake()

    def on_end(self) -> None:
        phase = self._clocks.phase
        if phase is Phase.READING_ERROR:
            self._end_error(bytes(self._error_body))
        elif phase is not Phase.OVER:
            self._provider_finished = True
            self._end_reply(still_open=phase is Phase.CLOSING)

    def on_error(self, reason: str) -> None:
        wording = _DROPPED
        if self._clocks.phase is Phase.CONNECTING:
            wording = _UNREACHABLE
        self._break_off(Failure(502, wording.format(provider=self._record.provider, reason=reason)))

    def _collect_error(self, data: bytes) -> None:
        self._error_body += data
        if len(self._error_body) > _MAX_ERROR_BYTES:
            self._end_error(bytes(self._error_body))

    def _break_off(self, failure: Failure) -> None:
        """Nothing more will be read. That is a `failure` only if the outcome was still open."""
        phase = self._clocks.phase
        if phase is Phase.READING_ERROR:
            self._end_error(bytes(self._error_body))
        elif phase is Phase.CLOSING:
            self._end_reply(still_open=True)
        elif phase is not Phase.OVER:
            self._finish(failure)

    def _end_reply(self, *, still_open: bool = False) -> None:
        try:
            self.unsent += self.reply.end(still_open=still_open)
        except Exception as error:
            self._finish(as_failure(error))
        else:
            self._finish(self.reply.failure)

    def _end_error(self, body: bytes) -> None:
        try:
            failure = self._read_error(body)
            if self.reply.recover():  # The rejection held a tool call that could be repaired.
                self._end_reply()
                return
        except Exception as error:
            failure = as_failure(error)
        self._finish(failure)

    def _read_error(self, body: bytes) -> Failure:
        name = self._record.provider
        status = self._record.status
        if status == 407:
            return proxy_login_failure(name)
        if status < 400:
            return Failure(502, f"`{name}` answered HTTP {status}, and redirects are not followed: check `base_url`.")
        # Reading shortens a long message, and half a key could no longer be recognised.
        return self.reply.read_error(redaction.scrub(body, self._secrets), status)

    def _finish(self, failure: Failure | None) -> None:
        if failure:
            if self._retry_after is not None:  # Else the error's body may have named a wait.
                failure.retry_after = self._retry_after
            failure.__traceback__ = None  # Its frames hold the bodies, in a cycle.
        self.failure = failure
        self._record.failure = failure
        self._clocks.phase = Phase.OVER
        self._wake()

    def _pause(self) -> None:
        """Stops reading from the provider until the client has caught up."""
        if self._transfer and self._clocks.paused_at is None:
            self._transfer.pause()
            self._clocks.paused_at = self._loop.time()
            self._wake()

    def _resume(self, now: float) -> None:
        self._clocks.resume(now)
        if self._transfer:
            self._transfer.resume()
