"""A reply's way to the client: bytes in, bytes out, whichever of the two sides streams."""

from crosswire.protocol import CHAT, Json, WireError, jsonio, sse
from crosswire.translation.blocks import Blocks
from crosswire.translation.codec import Codec, Relay
from crosswire.translation.events import Progress, Reply, StreamWriter
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.failure import Failure, broken_reply, read_error_body
from crosswire.translation.rules import compaction, saved_reasoning

MAX_WHOLE_BYTES = 64 << 20
MAX_STREAM_BYTES = 256 << 20  # Framing makes a stream many times the size of what it says.

_BEFORE_BODY = b"\xef\xbb\xbf \t\r\n"  # A byte order mark, or the blank lines with which providers stall.
_PINGS = ("ping", "keepalive")


class ReplyTranslator:
    """Whatever a method returns must reach the client.

    A failure is only recorded, since the caller may yet try another provider. `fail` puts it in the stream.
    """

    def __init__(
        self, exchange: ExchangeState, client: Codec, provider: Codec, progress: Progress, *, stream: bool, relay: bool
    ) -> None:
        self._exchange, self._client, self._provider = exchange, client, provider
        self._progress, self._stream, self._may_relay = progress, stream, relay
        self.reply = Reply(
            exchange.context.seed, exchange.context.now, exchange.payload.get("model", ""), exchange.payload
        )
        self.failure: Failure | None = None
        self.heard = False  # The provider has sent an event.
        self.events_heard = 0  # Pings and comments do not count.
        self.stopped_early = False  # A stop sequence ended the reply, and the provider is still writing.
        self.has_content = False  # The client has had some, so there is no going back.
        self._parser = sse.Parser()
        self._body: list[bytes] | None = None  # Of a provider that answers whole.
        self._size = 0
        self._began = False
        self._connect(relay=relay and stream)

    def _connect(self, *, relay: bool) -> None:
        exchange, reply, progress = self._exchange, self.reply, self._progress
        self._relay: Relay | None = self._client.relay(reply, progress, exchange) if relay else None
        self._writer = self._relay or (self._client.stream_writer if self._stream else StreamWriter)(reply, progress)
        # A summary is not shown as it is written.
        self.blocks = Blocks(
            reply, StreamWriter(reply, progress) if exchange.compact else self._writer, exchange, watching=relay
        )
        self._reader = self._provider.reply_reader(self.blocks)

    @property
    def is_over(self) -> bool:
        return bool(self.reply.ending or self.failure)

    @property
    def has_ending(self) -> bool:
        """The provider has said how the reply ends, though its usage may be yet to come."""
        return self._reader.has_ending

    @property
    def is_complete(self) -> bool:
        """The ending and the usage have come, though the stream is still open. `end` will finish the reply."""
        return self._reader.is_complete

    @property
    def content_pieces(self) -> int:
        """Rises with each piece of text, reasoning or arguments, and with each part of the reply that begins."""
        return self.blocks.content_pieces

    @property
    def arguments_pieces(self) -> int:
        return self.blocks.argument_pieces

    @property
    def in_call(self) -> bool:
        return self.blocks.in_call

    @property
    def is_relayed(self) -> bool:
        return self._relay is not None

    def feed(self, chunk: bytes) -> bytes:
        if self.reply.ending or self.failure:
            return b""
        self._size += len(chunk)
        if not self._began and (chunk := chunk.lstrip(_BEFORE_BODY)):
            self._began = True
            if chunk.startswith((b"{", b"[", b"<")):
                self._body = []
                self.events_heard = 1
                self._connect(relay=self._may_relay and not self._stream)
        try:
            if self._size > (limit := MAX_STREAM_BYTES if self._body is None else MAX_WHOLE_BYTES):
                raise WireError(f"it is larger than {limit >> 20} MiB")
            if self._body is not None:
                self._body.append(chunk)
            else:
                self._frames(self._parser.feed(chunk))
                if self.reply.stop_sequence and not self.reply.ending:
                    self.stopped_early = True
                    self.blocks.finish_early()
        except (Failure, WireError) as error:
            self._record(error)
        return self._content()

    def end(self, *, still_open: bool = False) -> bytes:
        """The provider's reply ended cleanly. For a client that does not stream, this gives its whole body.

        A stream that is `still_open` may be ended once it `has_ending`, without waiting for its closing event.
        """
        whole = b""
        try:
            if self.is_over:
                pass
            elif still_open:
                self._close(said_done=self.has_ending)
            elif self._body is not None:
                whole = self._whole(b"".join(self._body))
            else:
                self._frames([self._parser.end()])
                self._close(said_done=False)
        except jsonio.UnfinishedJson:
            self._record(WireError("it ended early"))
        except (Failure, WireError) as error:
            self._record(error)
        if self._stream:
            return self._content()
        return b"" if self.failure else whole or jsonio.dumps(self.response())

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
        response = self._client.write_reply(self.reply)
        return response | {"id": self._progress.id} if self._progress.id else response

    def as_not_stored(self, last: bytes) -> bytes:
        """The reply's last bytes, now saying that it was not stored."""
        if not self._stream:
            return jsonio.dumps(jsonio.loads(last) | {"store": False})
        before, separator, frame = last.rstrip(b"\n").rpartition(b"\n\n")
        event = jsonio.loads(sse.data_of(frame))
        event["response"] = event.get("response", {}) | {"store": False}
        return before + separator + sse.event_frame(event)

    def kept(self) -> dict[str, str]:
        """What to give back as `Context.recalled` on later turns."""
        return saved_reasoning.keep(self.reply, self._exchange) if self._exchange.client == CHAT else {}

    def read_error(self, body: bytes, status: int) -> Failure:
        """For a reply whose HTTP status says that it is an error."""
        return self._record(read_error_body(body, status))

    def _frames(self, frames: list[bytes]) -> None:
        reply, read, relay = self.reply, self._reader.event, self._relay
        for frame in frames:
            data = sse.data_of(frame)
            if len(data) < 12:
                if not (data := data.strip()):
                    if (bare := frame.lstrip().removeprefix(b"error:").lstrip()).startswith((b"{", b"[")):
                        raise read_error_body(bare, 200)  # Some servers leave the framing behind when they fail.
                    continue
                if data == b"[DONE]":
                    return self._close(said_done=True)
            event = jsonio.loads(data)
            if type(event) is not dict:
                raise read_error_body(data, 200)
            self.heard = True
            if event.get("type") not in _PINGS:
                self.events_heard += 1
            read(event)
            if relay:
                relay.forward(event, frame.lstrip(b"\n") + b"\n\n")
            if reply.ending:
                return self._conclude()
        return None

    def _close(self, *, said_done: bool) -> None:
        if self.reply.ending:
            return
        self._reader.end(said_done=said_done)
        if not self.reply.ending:
            raise WireError("it ended early" if self.heard else "it holds neither JSON nor events")
        self._conclude()

    def _whole(self, body: bytes) -> bytes:
        payload = jsonio.loads(body) if body.startswith(b"{") else None
        if not isinstance(payload, dict):
            raise read_error_body(body, 200)
        if payload.get("object") == "response.compaction" and self._exchange.client == self._exchange.provider:
            self._connect(relay=True)  # Even of a lowered request: blocks have no place for the vendor's own.
        self._reader.whole(payload)
        self._conclude()
        return self._relay.whole(payload, body) if self._relay else b""

    def _conclude(self) -> None:
        if self._exchange.compact:
            block = compaction.summary_block(self.reply)
            self.reply.blocks = [block]
            self._writer.open(block)
            self._writer.close(block)
            self._writer.finish()

    def _record(self, error: Failure | WireError) -> Failure:
        self.failure = error if isinstance(error, Failure) else broken_reply(error)
        self.reply.ending = None
        if self._exchange.compact:
            self.reply.blocks = []
        if self._exchange.client != self._exchange.provider:
            self.failure.original = None
        return self.failure

    def _content(self) -> bytes:
        if not self._writer.frames:
            return b""
        self.has_content = True
        return self._take()

    def _take(self) -> bytes:
        frames = self._writer.frames
        data = b"".join(frames)
        frames.clear()
        return data
