"""The shortcut over chunked bodies gives what was sent, wherever the reads fall."""

from itertools import combinations

import h11
import pytest
from h11._receivebuffer import ReceiveBuffer

from crosswire.addon.mitm.chunks import BatchReader, whole_chunks

# Content that looks like framing, upper-case and padded sizes, an extension, and a trailer.
CONTENT = b"a" + b"1\r\nb\r\n0\r\n\r\n" + b"cd" + b"\r\n" + b"e"
BODY = b"1\r\na\r\nB\r\n1\r\nb\r\n0\r\n\r\n\r\n002\r\ncd\r\n2;x=y\r\n\r\n\r\n1\r\ne\r\n0\r\nlate: header\r\n\r\n"


def read(reads, *, shortcut):
    """With `shortcut`, whole chunks go round the reader whenever they may, as on a plain connection."""
    reader, buffer, content = BatchReader(), ReceiveBuffer(), b""
    for data in reads:
        if shortcut and reader.is_between_chunks and not buffer:
            taken, length = whole_chunks(data)
            content, data = content + taken, data[length:]
        buffer += data
        while (event := reader(buffer)) is not None:
            if event == h11.EndOfMessage():
                return content
            content += event.data
    return None


@pytest.mark.parametrize("shortcut", [False, True])
def test_a_body_may_be_split_at_any_two_bytes(shortcut):
    for first, second in combinations(range(len(BODY)), 2):
        assert read([BODY[:first], BODY[first:second], BODY[second:]], shortcut=shortcut) == CONTENT, (first, second)


@pytest.mark.parametrize("shortcut", [False, True])
def test_a_body_may_come_byte_by_byte_and_ends_only_with_its_last(shortcut):
    reads = [bytes([byte]) for byte in BODY]
    assert read(reads, shortcut=shortcut) == CONTENT
    assert read(reads[:-1], shortcut=shortcut) is None


@pytest.mark.parametrize("bad", [b"1\r\nab\r\n", b"-1\r\na\r\n", b"0x1\r\na\r\n", b"1_0\r\n", b"\r\n"])
def test_malformed_framing_is_an_error_wherever_it_is_split(bad):
    body = b"1\r\na\r\n" + bad + b"0\r\n\r\n"
    for place in range(len(body)):
        with pytest.raises(h11.ProtocolError):
            read([body[:place], body[place:]], shortcut=True)


def test_the_chunks_of_one_read_are_one_piece():
    assert whole_chunks(b"1\r\na\r\n2\r\nbc\r\n3\r\nde") == (b"abc", 13)
