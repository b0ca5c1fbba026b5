"""The built-in provider `demo`: a wiring check that needs no key and no network. It is not a model."""

import asyncio
from collections.abc import Iterator

from crosswire.addon.upstream.interface import Endpoint, Listener
from crosswire.protocol import Header, Json, jsonio
from crosswire.translation import new_context, registry
from crosswire.translation.blocks import Blocks
from crosswire.translation.events import Progress, Reply, Usage
from crosswire.translation.exchange_state import ExchangeState
from crosswire.translation.wire import Wire

_PACE_SECONDS = 0.01


class _Playback:
    def __init__(self, reads: Iterator[bytes], listener: Listener) -> None:
        self._reads = reads
        self._listener = listener
        listener.on_connected()
        listener.on_head(200, [])
        self.resume()

    def _play(self) -> None:
        data = next(self._reads, None)
        if data is None:
            self._listener.on_end()
        else:
            self.resume()
            self._listener.on_data(data)

    def pause(self) -> None:
        self._timer.cancel()

    def resume(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_PACE_SECONDS, self._play)

    def close(self, *, finished: bool) -> None:
        self.pause()


def send(endpoint: Endpoint, headers: list[Header], body: bytes, listener: Listener) -> _Playback:
    wire = registry.find_endpoints(endpoint.method, endpoint.path)[0].wire
    return _Playback(_stream(wire, jsonio.loads(body)), listener)


def _stream(wire: Wire, request: Json) -> Iterator[bytes]:
    """The reply as a provider of that protocol would send it, a word at a time."""
    words = (
        f"This is Crosswire's wiring check, not a model. Your request reached it as {wire.name}, with "
        f"{len(wire.history(request))} message(s) and {len(request.get('tools', ()))} tool(s), and this reply was "
        "translated back. Name a real model to go on."
    ).split()
    context = new_context()
    usage = Usage(wire.estimate_tokens(request), len(words))
    reply = Reply(context.seed, context.now, "demo", wire.assumed_request(), usage=usage)
    writer = wire.stream_writer(reply, Progress())
    blocks = Blocks(reply, writer, ExchangeState(wire, wire, request, context))
    for word in words:
        blocks.delta("text", 0, f"{word} ")
        yield wire.frame(writer.events)
        writer.events.clear()
    blocks.finish("finished")
    yield wire.frame(writer.events)
