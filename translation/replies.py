"""A reply's way to the client: bytes in, bytes out, whichever of the two sides streams."""

from crosswire.protocol import Json, WireError, jsonio, sse
from crosswire.translation.blocks import Blocks
from crosswire.translation.conversation import Tool
from crosswire.translation.error_reader import read_error_body
from crosswire.translation.events import Progress, Reply, StreamWriter, Usage
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import BAD_TOOL_CALL, Failure, broken_reply
from crosswire.translation.relay import Relay, RelayedBlocks
from crosswire.translation.repair.gate import Gate
from crosswire.translation.repair.repairing_blocks import RelayedRepairingBlocks, RepairingBlocks
from crosswire.translation.rules import compaction, saved_reasoning

MAX_WHOLE_BYTES = 64 << 20
MAX_STREAM_BYTES = 256 << 20  # Framing makes a stream many times the size of what it says.

_BEFORE_BODY = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, or the blank lines with which providers stall.
_PINGS = ("ping", "keepalive")


class ReplyTranslator:
    """Whatever a method returns must reach the client.

    A failure is only recorded, since the caller may yet try another provider. `fail` puts it in the stream.
    """

    def __init__(self, exchange: ExchangeState, progress: Progress, *, stream: bool, may_relay: bool) -> None:
        self.reply = Reply(exchange.context.seed, exchange.context.now, exchange.model, exchange.payload)
        self.failure: Failure | None = None
        self.has_content = False  # The client has had some, so no other provider can take over.
        self.events_heard = 0  # Pings and comments do not count.
        self.stopped_early = False  # A stop sequence ended the reply, and the provider is still writing.
        self._exchange = exchange
        self._progress = progress
        self._frame = exchange.client.frame
        self._client_streams = stream
        self._may_relay = may_relay
        self._parser = sse.Parser()
        self._has_begun = False
        self._whole_body: list[bytes] | None = None  # None while the provider streams.
        self._room = MAX_STREAM_BYTES
        self._last_event = sse.KEEP_ALIVE
        self._rejected_text = ""  # What the model wrote, where the provider's error has it.
        self._set_up(relay=may_relay and stream)

    def _set_up(self, *, relay: bool) -> None:
        """Connects the provider's reader to the client's writer, through the blocks."""
        exchange = self._exchange
        silent = StreamWriter(self.reply, self._progress)
        self._relay: Relay | None = None
        self._writer = silent
        if relay:
            self._relay = exchange.client.relay(self.reply, self._progress, exchange)
            self._writer = self._relay
        elif self._client_streams:
            self._writer = exchange.client.stream_writer(self.reply, self._progress)
        self._blocks = self._new_blocks(silent)
        self._reader = exchange.provider.reply_reader(self._blocks)
        self._way_out: Gate | Relay | None = self._relay  # For the provider's own events.
        if self._relay and (self._relay.is_third_party or exchange.target.repairs_tool_calls):
            self._way_out = Gate(self._relay, self._blocks, self._reader)

    def _new_blocks(self, silent: StreamWriter) -> Blocks:
        exchange = self._exchange
        tools = self._tools_for_repair()
        if self._relay and tools:
            return RelayedRepairingBlocks(self.reply, self._relay, exchange, tools)
        if self._relay:
            return RelayedBlocks(self.reply, self._relay, exchange)
        if exchange.compact:
            return Blocks(self.reply, silent, exchange)  # A summary is not shown as it is written.
        if tools:
            return RepairingBlocks(self.reply, self._writer, exchange, tools)
        return Blocks(self.reply, self._writer, exchange)

    def _tools_for_repair(self) -> dict[str, Tool]:
        exchange = self._exchange
        if not exchange.target.repairs_tool_calls:
            return {}
        if not self._may_relay:
            return exchange.tools
        relay = self._relay or exchange.client.relay(self.reply, self._progress, exchange)
        return {tool.name: tool for tool in relay.declared_tools()}

    @property
    def is_over(self) -> bool:
        return bool(self.reply.ending or self.failure)

    @property
    def has_ending(self) -> bool:
        """The provider has said how the reply ends, though its usage may be yet to come."""
        return self._reader.has_ending

    @property
    def is_complete(self) -> bool:
        """The ending and the usage have come, though the stream is still open."""
        return self._reader.is_complete

    @property
    def content_pieces(self) -> int:
        """Rises with each piece of text, reasoning or arguments, and with each part of the reply that begins."""
        return self._blocks.content_pieces

    @property
    def argument_pieces(self) -> int:
        return self._blocks.argument_pieces

    @property
    def in_call(self) -> bool:
        return self._blocks.in_call

    @property
    def is_relayed(self) -> bool:
        return self._relay is not None

    def feed(self, chunk: bytes) -> bytes:
        if self.reply.ending or self.failure:
            return b""
        self._room -= len(chunk)
        if not self._has_begun:
            chunk = chunk.lstrip(_BEFORE_BODY)
            self._begin(chunk)
        try:
            if self._room < 0:
                raise self._too_large()
            if self._whole_body is not None:
                self._whole_body.append(chunk)
            else:
                self._read_frames(self._parser.feed(chunk))
        except (Failure, WireError) as error:
            if not self._ends_at_stop():
                self._record(error)
                self.recover()
        # `_take`, without the cost of a call for each token.
        events = self._writer.events
        if not events:
            return b""
        self.has_content = True
        self._last_event = events[-1]
        data = self._frame(events)
        events.clear()
        return data

    def end(self, *, still_open: bool = False) -> bytes:
        """The provider's reply ended cleanly. For a client that does not stream, this gives its whole body.

        A stream that is `still_open` may be ended once it `has_ending`, without waiting for its closing event.
        """
        relayed_body = b""
        try:
            if not self.is_over:
                relayed_body = self._read_to_end(still_open=still_open)
        except jsonio.UnfinishedJson:
            self._record(WireError("it ended early"))
        except (Failure, WireError) as error:
            self._record(error)
            self.recover()
        if self._client_streams:
            self.has_content |= bool(self._writer.events)
            return self._take()
        if self.failure:
            return b""
        return relayed_body or jsonio.dumps(self.response())

    def keep_alive(self) -> bytes:
        self._writer.keep_alive()
        return self._take()

    def fail(self, failure: Failure) -> bytes:
        self._writer.fail(failure)
        return self._take()

    def response(self) -> Json:
        """The finished reply, as the client has it."""
        if self._relay and self._relay.final:
            return self._relay.final
        response: Json = dict(self._exchange.client.write_reply(self.reply))
        if self._progress.id:
            response["id"] = self._progress.id
        return response

    def as_not_stored(self, last: bytes) -> bytes:
        """The reply's last bytes, now saying that it was not stored."""
        client = self._exchange.client
        if not self._client_streams:
            return jsonio.dumps(client.as_not_stored(jsonio.loads(last)))
        name, data = self._last_event
        corrected = jsonio.dumps(client.as_not_stored(jsonio.loads(data)))
        return last.removesuffix(self._frame([self._last_event])) + self._frame([(name, corrected)])

    def kept(self) -> dict[str, str]:
        """The reasoning that the client cannot carry, to give back as `Context.recalled` on later turns."""
        if self._exchange.client.carries_reasoning_state:
            return {}
        return saved_reasoning.to_save(self.reply, self._exchange)

    def read_error(self, body: bytes, status: int) -> Failure:
        """For a reply whose HTTP status says that it is an error."""
        return self._record(read_error_body(body, status))

    def recover(self) -> bool:
        """After a failure: if the error holds a tool call that can be repaired, that becomes the reply. Call `end`."""
        text = self._rejected_text
        self._rejected_text = ""
        if not text or (self._relay and self._relay.has_content):
            return False
        failed_relay = self._relay
        if failed_relay:
            self._set_up(relay=False)
        if not isinstance(self._blocks, RepairingBlocks) or not self._blocks.take_rejected_text(text):
            if failed_relay:
                self._relay = failed_relay
                self._writer = failed_relay
            return False
        self.failure = None
        self._blocks.finish("finished")
        return True

    def estimated_usage(self) -> Usage:
        """For a reply that was cut before the provider gave its counts."""
        return self._blocks.estimated_usage()

    def _begin(self, first_bytes: bytes) -> None:
        """Providers do not always answer in the way that was asked, nor label it, so the first byte decides."""
        self._has_begun = bool(first_bytes)
        if first_bytes.startswith((b"{", b"[", b"<")):
            self._whole_body = []
            self._room -= MAX_STREAM_BYTES - MAX_WHOLE_BYTES
            self.events_heard = 1
            if self._may_relay:
                self._set_up(relay=not self._client_streams)

    def _too_large(self) -> WireError:
        limit = MAX_STREAM_BYTES
        if self._whole_body is not None:
            limit = MAX_WHOLE_BYTES
        return WireError(f"it is larger than {limit >> 20} MiB")

    def _read_to_end(self, *, still_open: bool) -> bytes:
        if self._whole_body is not None:
            return self._read_whole(b"".join(self._whole_body))
        if still_open:
            self._close_stream(said_done=self.has_ending)
        else:
            self._read_frames([self._parser.end()])
            self._close_stream(said_done=False)
        return b""

    def _read_frames(self, frames: list[bytes]) -> None:
        reply = self.reply
        read = self._reader.event
        way_out = self._way_out
        for frame in frames:
            data = sse.data_of(frame).strip()
            if not data:
                _raise_unframed_error(frame)
                continue
            if data == b"[DONE]":
                self._close_stream(said_done=True)
                return
            try:
                payload = jsonio.loads(data)
            except WireError:
                if data.startswith(b":"):  # A comment that a gateway has framed once more.
                    continue
                raise
            if type(payload) is not dict:
                raise read_error_body(data, 200)
            if payload.get("type") not in _PINGS:
                self.events_heard += 1
            read(payload)
            if way_out:
                way_out.forward(payload, data.replace(b"\n", b" "))
            if reply.ending:
                self._finish_stream()
                return
        if reply.stop_sequence:
            self.stopped_early = True
            self._blocks.finish_early()

    def _ends_at_stop(self) -> bool:
        """A fault that comes after an enforced stop sequence, in the same read, is in text that nobody wants."""
        if self.reply.ending or not self.reply.stop_sequence:
            return False
        try:
            self._read_frames([])
        except (Failure, WireError):
            return False
        return True

    def _close_stream(self, *, said_done: bool) -> None:
        if self.reply.ending:
            return
        self._reader.end(said_done=said_done)
        if self.reply.ending:
            self._finish_stream()
        elif self.events_heard:
            raise WireError("it ended early")
        else:
            raise WireError("it holds neither JSON nor events")

    def _finish_stream(self) -> None:
        if self._way_out:
            self._way_out.finish()
        self._write_summary()

    def _read_whole(self, body: bytes) -> bytes:
        """Gives the client's body if it is relayed."""
        if body.startswith(b"[") and self._exchange.provider.has_array_streams:
            self._set_up(relay=self._may_relay and self._client_streams)
            self._read_frames([b"data: " + jsonio.dumps(event) for event in jsonio.loads(body)])
            self._close_stream(said_done=False)
            return b""
        if not body.startswith(b"{"):
            raise read_error_body(body, 200)
        payload = jsonio.loads(body)
        if self._exchange.same_protocol and self._exchange.provider.reply_needs_a_relay(payload):
            self._set_up(relay=True)
        self._reader.whole(payload)
        self._write_summary()
        if self._way_out:
            return self._way_out.whole(payload, body)
        return b""

    def _write_summary(self) -> None:
        if not self._exchange.compact:
            return
        block = compaction.summary_block(self.reply)
        self.reply.blocks = [block]
        self._writer.open(block)
        self._writer.close(block)
        self._writer.finish()

    def _record(self, error: Failure | WireError) -> Failure:
        if isinstance(error, WireError):
            error = broken_reply(error)
        if error.code == BAD_TOOL_CALL and error.original:
            self._rejected_text = str(error.original.get("failed_generation") or "")
        if not self._exchange.same_protocol:
            error.original = None
        if self._exchange.compact:
            self.reply.blocks = []
        self.reply.ending = None
        self.failure = error
        return error

    def _take(self) -> bytes:
        events = self._writer.events
        if not events:
            return b""
        self._last_event = events[-1]
        data = self._frame(events)
        events.clear()
        return data


def _raise_unframed_error(frame: bytes) -> None:
    """Some servers leave the framing behind when they fail."""
    bare = frame.lstrip().removeprefix(b"error:").lstrip()
    if bare.startswith((b"{", b"[")):
        raise read_error_body(bare, 200)
