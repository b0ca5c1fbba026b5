"""Content encodings, undone piece by piece and never past a limit."""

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
_STARTERS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("gzip", "x-gzip", "deflate"), lambda: zlib.decompressobj(_GZIP_OR_ZLIB)),
    "zstd": zstd.ZstdDecompressor,
    "br": brotli.Decompressor,
}


class TooLarge(WireError):
    pass


class Decoder:
    def __init__(self, encoding: str, limit: int) -> None:
        if encoding not in _STARTERS:
            raise WireError(f"the content encoding {encoding[:40]!r} is not one of {', '.join(_STARTERS)}")
        self._encoding, self._limit = encoding, limit
        self._stream = _STARTERS[encoding]()

    def feed(self, data: bytes) -> bytes:
        """Gives at most `limit` bytes a call."""
        pieces, room = [], self._limit
        try:
            while data:
                if self._encoding == "br":
                    piece, data = self._stream.process(data, output_buffer_limit=room + 1), b""
                else:
                    piece, data = self._stream.decompress(data, room + 1), b""
                    if self._stream.eof:  # Another member may follow.
                        data, self._stream = self._stream.unused_data, _STARTERS[self._encoding]()
                pieces.append(piece)
                room -= len(piece) + len(data)  # What is left over is copied each time, so it counts too.
                if room < 0:
                    raise TooLarge(f"it is larger than {self._limit >> 20} MiB once decompressed")
        except (zlib.error, zstd.ZstdError, brotli.error):
            raise WireError(f"it is not valid {self._encoding} data") from None
        return b"".join(pieces)


def decoder_for(content_encoding: bytes | None, limit: int) -> Decoder | None:
    encoding = (content_encoding or b"").strip().lower().decode("latin-1")
    return None if encoding in ("", "identity") else Decoder(encoding, limit)
