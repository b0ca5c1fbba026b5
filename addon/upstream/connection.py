"""One connection to a provider. It carries one request at a time, which pauses or ends with it."""

import asyncio
import time
from enum import Enum, auto
from typing import Protocol

from crosswire.addon.upstream import delivery
from crosswire.addon.upstream.channel import Channel, describe
from crosswire.addon.upstream.delivery import Closure
from crosswire.addon.upstream.dialer import Dialer
from crosswire.addon.upstream.http1 import ReplyParser, Stage
from crosswire.addon.upstream.interface import Listener

_MOST_JOINED_BYTES = 1 << 16  # Up to here, copying a body to join it to its head is cheaper than a second write.


class Request(Listener, Protocol):
    head: bytes
    body: bytes

    def on_unread(self, reason: str) -> None:
        """Called in place of `on_error` if the provider cannot have read the request."""


class Owner(Protocol):
    def on_idle(self, connection: "Connection") -> None: ...

    def on_closed(self, connection: "Connection") -> None: ...


class State(Enum):
    OPENING = auto()
    IDLE = auto()
    WAITING = auto()  # The request is out, and no byte of a reply has come.
    READING_HEAD = auto()
    READING_BODY = auto()
    CLOSED = auto()


class Connection:
    _channel: Channel  # Once it is open.

    def __init__(self, dialer: Dialer, owner: Owner, *, seconds_to_open: float | None) -> None:
        self.state = State.OPENING
        self.request: Request | None = None
        self.opened_at: float | None = None
        self.was_used = False
        self._owner = owner
        self._parser = ReplyParser()
        self._is_from_pool = False  # It was there before its request was.
        self._opening = asyncio.create_task(self._open(dialer, seconds_to_open))

    def send(self, request: Request, *, is_from_pool: bool) -> None:
        self.request = request
        self._is_from_pool = is_from_pool
        if self.state is State.IDLE:
            self._write(request)

    def pause(self) -> None:
        if self.state is not State.OPENING:
            self._channel.transport.pause_reading()

    def resume(self) -> None:
        if self.state is not State.OPENING:
            self._channel.transport.resume_reading()

    def close(self) -> None:
        """A request that is under way hears no more."""
        self._end(None)

    def _end(self, reason: str | None, *, was_unread: bool = False) -> None:
        if self.state is State.CLOSED:
            return
        if self.state is State.OPENING:
            self._opening.cancel()
        else:
            self._channel.close()
        self.state = State.CLOSED
        request = self.request
        self.request = None
        if request and reason is not None:
            if was_unread:
                request.on_unread(reason)
            else:
                request.on_error(reason)
        self._owner.on_closed(self)

    async def _open(self, dialer: Dialer, seconds: float | None) -> None:
        try:
            async with asyncio.timeout(seconds):
                self._channel = await dialer.open()
        except (OSError, ValueError) as error:
            self._end(describe(error) or "Connection timed out", was_unread=self._is_from_pool)
            return
        self.opened_at = time.monotonic()
        self.state = State.IDLE
        self._channel.hand_over(self._on_data, self._on_channel_end)
        if self.request:
            self._write(self.request)
        elif self.state is State.IDLE:
            self._owner.on_idle(self)

    def _write(self, request: Request) -> None:
        self.state = State.WAITING
        self.was_used = True
        self._parser.expect_reply()
        request.on_connected()
        if len(request.body) <= _MOST_JOINED_BYTES:
            self._channel.write(request.head + request.body)
        else:
            self._channel.write(request.head)
            self._channel.write(request.body)

    def _on_data(self, data: bytes) -> None:
        if self.state is State.IDLE:
            self._end("the provider spoke before it was asked", was_unread=True)  # Some announce their closing so.
            return
        content = self._parser.feed(data)
        if self.state is not State.READING_BODY:
            self._read_head()
        if content and self.request:
            self.request.on_data(content)
        if self._parser.stage is Stage.BODY:
            return
        if self._parser.stage is Stage.DONE:
            self._finish()
        elif self._parser.stage is Stage.BROKEN:
            self._end(self._parser.error)

    def _read_head(self) -> None:
        status = self._parser.status
        if not status:
            self.state = State.READING_HEAD
        elif status == 408 and self._is_from_pool and not delivery.is_all_acknowledged(self._channel.tcp):
            # It was written before the request arrived, and so is about the idle connection.
            self._end("the provider timed the connection out", was_unread=True)
        elif self.request:
            self.state = State.READING_BODY
            self.request.on_head(status, self._parser.headers)

    def _finish(self) -> None:
        request = self.request
        if not request:
            return
        self.request = None
        channel = self._channel
        if self._parser.keeps_alive and not channel.is_sending and not channel.has_said_goodbye:
            self.state = State.IDLE
            self.resume()
            self._owner.on_idle(self)
        else:
            self.close()
        request.on_end()

    def _on_channel_end(self, closure: Closure, reason: str) -> None:
        if self.state is State.IDLE:
            self._end(reason, was_unread=True)
        elif self.state is State.WAITING:
            self._end(reason, was_unread=self._was_unread(closure))
        elif closure is Closure.CLOSED and self._parser.ends_by_closing():
            self._finish()
        else:
            self._end(reason)

    def _was_unread(self, closure: Closure) -> bool:
        channel = self._channel
        if channel.is_sending:
            return True
        return delivery.was_unread(
            closure,
            is_acknowledged=delivery.is_all_acknowledged(channel.tcp),
            had_been_idle=self._is_from_pool,
            seconds=channel.goodbye_at - channel.sent_at,
            round_trip=channel.round_trip,
        )
