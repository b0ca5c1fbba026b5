"""The built-in provider `demo`: a wiring check that needs no key and no network. It is not a model."""

import asyncio
from collections.abc import Iterator

from crosswire.addon.upstream.interface import Endpoint, Listener
from crosswire.protocol import ANTHROPIC, CHAT, Header, Json, jsonio, sse
from crosswire.translation.rules import tokens

_PACE_SECONDS = 0.01


class _Playback:
    def __init__(self, frames: Iterator[bytes], listener: Listener) -> None:
        self._frames, self._listener = frames, listener
        listener.on_connected()
        listener.on_head(200, [])
        self.resume()

    def _play(self) -> None:
        if frame := next(self._frames, None):
            self.resume()
            self._listener.on_data(frame)
        else:
            self._listener.on_end()

    def pause(self) -> None:
        self._timer.cancel()

    def resume(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_PACE_SECONDS, self._play)

    def close(self, *, finished: bool) -> None:
        self.pause()


def send(endpoint: Endpoint, headers: list[Header], body: bytes, listener: Listener) -> _Playback:
    request, protocol = jsonio.loads(body), ANTHROPIC if endpoint.path.endswith("/messages") else CHAT
    text = (
        f"This is Crosswire's wiring check, not a model. Your request reached it as {protocol}, with "
        f"{len(request['messages'])} message(s) and {len(request.get('tools', ()))} tool(s), and this reply was "
        "translated back. Name a real model to go on."
    )
    words = [f"{word} " for word in text.split()]
    counts = tokens.estimate_request(request), len(words)
    return _Playback(_anthropic(words, *counts) if protocol == ANTHROPIC else _chat(words, *counts), listener)


def _chat(words: list[str], tokens_in: int, tokens_out: int) -> Iterator[bytes]:
    for word in words:
        yield sse.data_frame({"model": "demo", "choices": [{"index": 0, "delta": {"content": word}}]})
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
    yield sse.data_frame({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}) + sse.DONE


def _anthropic(words: list[str], tokens_in: int, tokens_out: int) -> Iterator[bytes]:
    events: list[Json] = [
        {"type": "message_start", "message": {"model": "demo", "usage": {"input_tokens": tokens_in}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in words),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": tokens_out}},
        {"type": "message_stop"},
    ]
    return map(sse.event_frame, events)
