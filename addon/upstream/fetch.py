"""A small request whose reply is wanted whole, such as a list of models or a token count."""

import asyncio
from typing import NamedTuple

from crosswire.addon.upstream.interface import Endpoint, Sender
from crosswire.protocol import Header, WireError
from crosswire.protocol.compression import Decoder, decoder_for


class Reply(NamedTuple):
    status: int
    headers: list[Header]
    body: bytes


class FetchError(Exception):
    """No whole reply came. The message says why, and `status` is the reply's if its head did come."""

    def __init__(self, reason: str, status: int | None) -> None:
        super().__init__(reason)
        self.status = status


async def fetch(
    send: Sender, endpoint: Endpoint, headers: list[Header], body: bytes = b"", *, seconds: float, max_bytes: int
) -> Reply:
    """Return the reply, whatever its status, with its body decompressed."""
    collector = _Collector(max_bytes)
    transfer = send(endpoint, headers, body, collector)
    try:
        async with asyncio.timeout(seconds):
            await collector.over.wait()
    except TimeoutError:
        collector.on_error(f"no whole reply came in {seconds:g} s")
    finally:
        transfer.close(finished=False)  # This cancels only a reply that is still under way.
    return collector.result()


class _Collector:
    def __init__(self, max_bytes: int) -> None:
        self.over = asyncio.Event()
        self._max_bytes = max_bytes
        self._status: int | None = None
        self._headers: list[Header] = []
        self._decoder: Decoder | None = None
        self._body = bytearray()
        self._error: str | None = None

    def result(self) -> Reply:
        if self._error is not None:
            raise FetchError(self._error, self._status)
        assert self._status is not None
        return Reply(self._status, self._headers, bytes(self._body))

    def on_connected(self) -> None:
        pass

    def on_head(self, status: int, headers: list[Header]) -> None:
        self._status = status
        self._headers = headers
        by_name = {name.lower(): value for name, value in headers}
        try:
            self._decoder = decoder_for(by_name.get(b"content-encoding"), self._max_bytes)
        except WireError as error:
            self.on_error(str(error))

    def on_data(self, data: bytes) -> None:
        if self.over.is_set():
            return
        if self._decoder:
            try:
                data = self._decoder.feed(data)
            except WireError as error:
                self.on_error(str(error))
                return
        self._body += data
        if len(self._body) > self._max_bytes:
            self.on_error(f"the reply is larger than {self._max_bytes:,} bytes")

    def on_end(self) -> None:
        self.over.set()

    def on_error(self, reason: str) -> None:
        if not self.over.is_set():
            self._error = reason
            self.over.set()
