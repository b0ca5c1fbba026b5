"""The shortcuts around h2, held against a plain h2 peer."""

import h2.config
import h2.connection
import h2.events
import pytest
from mitmproxy import connection
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import Http2Server
from mitmproxy.test import taddons

from crosswire.addon.mitm import frames

REQUEST = [(":method", "POST"), (":scheme", "https"), (":authority", "a.example"), (":path", "/")]


def connected(kind):
    with taddons.context(Proxyserver()) as running:
        ours = kind(Context(connection.Client(peername=("a", 1), sockname=("b", 2)), running.options))
    peer = h2.connection.H2Connection(h2.config.H2Configuration(client_side=kind is Http2Server))
    ours.h2_conn.initiate_connection()
    peer.initiate_connection()
    exchange(ours, peer)
    return ours, peer


def exchange(ours, peer):
    for _ in range(2):
        peer.receive_data(ours.h2_conn.data_to_send())
        ours.h2_conn.receive_data(peer.data_to_send())


def content(events):
    return b"".join(event.data for event in events if isinstance(event, h2.events.DataReceived))


def replying(*headers):
    client, server = connected(frames.BatchingHttp2Client)
    client.h2_conn.send_headers(1, REQUEST, end_stream=True)
    exchange(client, server)
    server.send_headers(1, [(":status", "200"), *headers])
    return client, server


@pytest.mark.parametrize("size", [1, 5, 9, 12, 13, 30, 1000])
@pytest.mark.parametrize("headers", [(), [("content-length", "15")]])
def test_a_reply_is_the_same_however_its_frames_fall_into_reads(size, headers):
    client, server = replying(*headers)
    server.send_data(1, b"one")
    server.send_data(1, b"two")
    server.ping(b"12345678")
    server.send_data(1, b"three", pad_length=4)
    server.send_data(1, b"four", end_stream=True)
    sent, got = server.data_to_send(), b""
    for start in range(0, len(sent), size):
        taken, length = client.take_content(sent[start : start + size])
        got += taken + content(client.h2_conn.receive_data(sent[start + length : start + size]))
    assert got == b"onetwothreefour"
    assert client.h2_conn.open_outbound_streams == 0


def test_a_connection_is_retired_long_before_the_window_that_h2_does_not_refill(monkeypatch):
    monkeypatch.setattr(frames, "_MOST_UNACCOUNTED_BYTES", 20)
    client, server = replying()
    exchange(client, server)
    for is_spent in (False, True):
        server.send_data(1, b"token")
        assert client.take_content(server.data_to_send()) == (b"token", 14)
        assert client.is_spent == is_spent


def answering(stream_id, server, client):
    client.send_headers(stream_id, REQUEST, end_stream=True)
    server.h2_conn.receive_data(client.data_to_send())
    server.h2_conn.send_headers(stream_id, [(":status", "200")])
    client.receive_data(server.h2_conn.data_to_send())


def test_frames_are_made_only_while_the_clients_window_has_room():
    server, client = connected(Http2Server)
    answering(1, server, client)
    made = [frames.data_frame(server, 1, b"x" * 16_000) for _ in range(5)]
    assert made[4] is None and content(client.receive_data(b"".join(made[:4]))) == b"x" * 64_000
    assert server.h2_conn.local_flow_control_window(1) == 65_535 - 64_000


def test_no_frame_is_made_for_a_stream_that_the_client_reset():
    server, client = connected(Http2Server)
    answering(1, server, client)
    client.reset_stream(1)
    server.h2_conn.receive_data(client.data_to_send())
    assert frames.data_frame(server, 1, b"late") is None


def test_a_long_lived_connection_remembers_few_of_its_streams():
    server, client = connected(Http2Server)
    for stream_id in range(1, 800, 2):
        answering(stream_id, server, client)
        server.h2_conn.end_stream(stream_id)
        exchange(server, client)
        frames.forget_stream(server, stream_id)
    assert len(server.h2_conn._closed_streams) == 128
