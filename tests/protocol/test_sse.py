import pytest

from crosswire.protocol import WireError, sse


def data_in(*reads):
    parser = sse.Parser()
    frames = [*(frame for read in reads for frame in parser.feed(read)), parser.end()]
    return [data for frame in frames if (data := sse.data_of(frame).strip())]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_every_line_ending_works_wherever_the_read_ends(newline):
    wire = b"event: a\ndata: 1\n\n\n: comment\n\ndata:2\nid: 7\n\ndata: 3\ndata: 4\n\n".replace(b"\n", newline)
    for cut in range(len(wire)):
        assert data_in(wire[:cut], b"", wire[cut:]) == [b"1", b"2", b"3\n4"]


def test_only_cr_and_lf_end_a_line():
    text = "a\u2028\u2028b\x85\x0b\x0cc".encode()
    assert data_in(b"data: %b\n\n" % text) == [text]


def test_data_is_a_field_only_at_the_start_of_a_line():
    assert data_in(b": data: no\n\nevent: data:no\ndata: yes\n\n") == [b"yes"]


def test_a_last_frame_needs_no_blank_line():
    assert data_in(b"data: 1\n\ndata: 2\n") == [b"1", b"2"]


def test_a_frame_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_FRAME_BYTES", 100)
    assert len(data_in(b"da", b"ta: 1\n\n" + b"data: 1\n\n" * 100)) == 101
    with pytest.raises(WireError, match="one event is larger"):
        data_in(b"data: ", b"x" * 100)


def test_an_event_name_cannot_start_another_line():
    assert sse.frame([sse.named({"type": "a\n\nb"})]) == b'event: ab\ndata: {"type":"a\\n\\nb"}\n\n'
