"""Decompresses a body piece by piece, and never past a limit."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli

from crosswire.protocol import WireError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_SLICE_BYTES = 16 << 10  # What follows a member is copied, so the input is taken a little at a time.
_MEMBER_COST = 256  # Counts against the limit, so that millions of empty members are refused too.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), lambda: zlib.decompressobj(_GZIP_OR_ZLIB)),
    "zstd": zstd.ZstdDecompressor,
    "br": brotli.Decompressor,
}


class TooLarge(WireError):
    pass


class Decoder:
    def __init__(self, encoding: str, limit: int) -> None:
        if encoding not in _DECOMPRESSORS:
            if len(encoding) > 40:
                encoding = "..."
            raise WireError(f"the content encoding {encoding!r} is not one of {', '.join(_DECOMPRESSORS)}")
        self._encoding = encoding
        self._limit = limit
        self._stream = _DECOMPRESSORS[encoding]()

    def feed(self, data: bytes) -> bytes:
        """Gives at most `limit` bytes a call."""
        pieces = []
        room = self._limit
        try:
            for start in range(0, len(data), _SLICE_BYTES):
                rest = data[start : start + _SLICE_BYTES]
                while rest:
                    piece, rest = self._decompress(rest, room + 1)
                    pieces.append(piece)
                    room -= len(piece)
                    if rest:
                        room -= _MEMBER_COST
                    if room < 0:
                        raise TooLarge(f"it is larger than {self._limit >> 20} MiB once decompressed")
        except (zlib.error, zstd.ZstdError, brotli.error):
            raise WireError(f"it is not valid {self._encoding} data") from None
        return b"".join(pieces)

    def _decompress(self, data: bytes, max_bytes: int) -> tuple[bytes, bytes]:
        """The output, and the input that belongs to the next gzip member or zstd frame."""
        stream = self._stream
        if self._encoding == "br":
            return stream.process(data, output_buffer_limit=max_bytes), b""
        piece = stream.decompress(data, max_bytes)
        if not stream.eof:
            return piece, b""
        self._stream = _DECOMPRESSORS[self._encoding]()
        return piece, stream.unused_data


def decoder_for(content_encoding: bytes | None, limit: int) -> Decoder | None:
    encoding = (content_encoding or b"").strip().lower().decode("latin-1")
    if encoding in ("", "identity"):
        return None
    return Decoder(encoding, limit)
