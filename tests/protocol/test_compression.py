import gzip
import random
import zlib

import brotli
import pytest

from crosswire.protocol import WireError
from crosswire.protocol.compression import Decoder, TooLarge, decoder_for, zstd

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstd.compress}
TEXT = random.Random(0).randbytes(40_000).hex().encode()

each_encoding = pytest.mark.parametrize("encoding", COMPRESSORS)
with_members = pytest.mark.parametrize("encoding", ["gzip", "zstd"])


@each_encoding
@pytest.mark.parametrize("step", [1, 7, 20_000, 100_000])
def test_reads_of_any_size_give_the_same_text(encoding, step):
    packed, decoder = COMPRESSORS[encoding](TEXT), Decoder(encoding, 1 << 20)
    assert b"".join(decoder.feed(packed[start : start + step]) for start in range(0, len(packed), step)) == TEXT


@each_encoding
@pytest.mark.parametrize("text", [TEXT, b"a" * 3_000_000], ids=["noise", "runs"])
def test_the_limit_is_exact(encoding, text):
    packed = COMPRESSORS[encoding](text)
    assert Decoder(encoding, len(text)).feed(packed) == text
    with pytest.raises(TooLarge):
        Decoder(encoding, len(text) - 1).feed(packed)


@with_members
def test_many_members_are_one_text(encoding):
    assert Decoder(encoding, 101 * len(TEXT)).feed(COMPRESSORS[encoding](TEXT) * 100) == TEXT * 100


@with_members
def test_endless_empty_members_are_refused(encoding):
    with pytest.raises(TooLarge):
        Decoder(encoding, 1 << 20).feed(COMPRESSORS[encoding](b"") * 10_000)


@each_encoding
def test_garbage_is_an_error_that_names_the_encoding(encoding):
    with pytest.raises(WireError, match=f"not valid {encoding}"):
        Decoder(encoding, 1 << 20).feed(b"\xff" * 100)


def test_the_header_may_have_any_case_and_stray_spaces():
    assert decoder_for(b" GZip ", 100).feed(gzip.compress(b"text")) == b"text"
    assert [decoder_for(value, 100) for value in (None, b"", b"Identity")] == [None] * 3


def test_an_unknown_encoding_is_an_error_that_lists_the_known_ones():
    with pytest.raises(WireError, match=r"'lzma' is not one of gzip, .*zstd"):
        decoder_for(b"lzma", 100)
