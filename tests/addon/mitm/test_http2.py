"""Our shortcuts around h2, held against a plain h2 client."""

import h2.connection
import h2.events
from mitmproxy import connection
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy.context import Context
from mitmproxy.test import taddons

from crosswire.addon.mitm.http2 import Http2Server

REQUEST = [(":method", "POST"), (":scheme", "https"), (":authority", "a.example"), (":path", "/")]


def connected():
    with taddons.context(Proxyserver()) as running:
        server = Http2Server(Context(connection.Client(peername=("a", 1), sockname=("b", 2)), running.options))
    client = h2.connection.H2Connection()
    server.h2_conn.initiate_connection()
    client.initiate_connection()
    exchange(server, client)
    return server, client


def exchange(server, client):
    for _ in range(2):
        client.receive_data(server.h2_conn.data_to_send())
        server.h2_conn.receive_data(client.data_to_send())


def content(events):
    return b"".join(event.data for event in events if isinstance(event, h2.events.DataReceived))


def answering(stream_id, server, client):
    client.send_headers(stream_id, REQUEST, end_stream=True)
    server.h2_conn.receive_data(client.data_to_send())
    server.h2_conn.send_headers(stream_id, [(":status", "200")])
    client.receive_data(server.h2_conn.data_to_send())


def test_frames_are_made_only_while_the_clients_window_has_room():
    server, client = connected()
    answering(1, server, client)
    made = [server.data_frame(1, b"x" * 16_000) for _ in range(5)]
    assert made[4] is None and content(client.receive_data(b"".join(made[:4]))) == b"x" * 64_000
    assert server.h2_conn.local_flow_control_window(1) == 65_535 - 64_000


def test_no_frame_is_made_for_a_stream_that_the_client_reset():
    server, client = connected()
    answering(1, server, client)
    client.reset_stream(1)
    server.h2_conn.receive_data(client.data_to_send())
    assert server.data_frame(1, b"late") is None


def test_a_long_lived_connection_remembers_few_of_its_streams():
    server, client = connected()
    for stream_id in range(1, 800, 2):
        answering(stream_id, server, client)
        server.h2_conn.end_stream(stream_id)
        exchange(server, client)
        server.forget_stream(stream_id)
    assert len(server.h2_conn._closed_streams) == 128
