"""Our requests, responses and headers are mitmproxy's own in all but the time that they take to make."""

import pytest
from mitmproxy import http
from mitmproxy.net.http import http1

from crosswire.addon.mitm import messages

FIELDS = [(b"Host", b"a"), (b"X-Twice", b"1"), (b"x-twice", b"2"), (b"empty", b""), (b"odd", b"\xff\xc3\xa9")]


def state_of(message):
    return message.get_state() | {"timestamp_start": None}


@pytest.mark.parametrize(
    "head",
    [
        b"POST /v1/messages?beta=true HTTP/1.1\nHost: a\nContent-Length: 2",
        b"GET HTTP://example.com:81/a HTTP/1.0\nFolded: one\n two",
        b"CONNECT example.com:443 HTTP/1.1",
        b"OPTIONS * HTTP/1.1",
    ],
)
def test_a_request_is_read_as_mitmproxy_reads_it(head):
    lines = head.split(b"\n")
    assert state_of(messages.read_request(lines)) == state_of(http1.read_request_head(lines))


def test_a_response_survives_the_type_checks_of_being_saved_and_loaded():
    response = messages.make_response(404, FIELDS, b"Gone")
    loaded = http.Response.from_state(response.get_state())
    assert (loaded.status_code, loaded.reason, loaded.headers, loaded.content) == (
        404,
        "Not Found",
        http.Headers(FIELDS),
        b"Gone",
    )


@pytest.mark.parametrize("name", ["host", "HOST", b"Host", "x-twice", "empty", "odd", "absent", "é"])
def test_a_header_is_looked_up_as_mitmproxy_does(name):
    ours = messages.Headers(FIELDS)
    theirs = http.Headers(FIELDS)
    assert ours.get(name, "default") == theirs.get(name, "default")
    assert (name in ours) == (name in theirs)
    assert ours.copy() == theirs
