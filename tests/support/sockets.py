"""Clients that read, stop reading and leave exactly when a test says, and a provider scripted below HTTP."""

import json
import re
import socket
import socketserver
import threading
from collections import defaultdict
from contextlib import suppress

import h2.connection
import h2.events
import h2.exceptions
import h11

from tests.support.outcomes import read_outcome
from tests.support.protocols import PATHS


def connect(proxy):
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)  # Or the kernel reads megabytes for a slow client.
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    raw.settimeout(60)
    raw.connect(("127.0.0.1", proxy.port))
    return raw


class Http1Client:
    """Sends requests to the proxy's own address, one after another, each as stream 0."""

    def __init__(self, proxy):
        self.socket, self._port = connect(proxy), proxy.port
        self._http = h11.Connection(h11.CLIENT)
        self.content = defaultdict(bytearray)
        self.heads, self.ended = {}, set()

    def post(self, protocol, body):
        if self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        content = json.dumps(body).encode()
        headers = [("host", f"127.0.0.1:{self._port}"), ("content-length", str(len(content)))]
        events = h11.Request(method="POST", target=PATHS[protocol], headers=headers), h11.Data(content)
        self.socket.sendall(b"".join(map(self._http.send, (*events, h11.EndOfMessage()))))
        return 0

    def read_until(self, condition):
        while not condition():
            event = self._http.next_event()
            if event is h11.NEED_DATA:
                self._http.receive_data(self.socket.recv(1 << 16))
            elif isinstance(event, h11.Response):
                self.heads[0] = event.status_code, event.headers
            elif isinstance(event, h11.Data):
                self.content[0] += event.data
            elif isinstance(event, h11.EndOfMessage):
                self.ended.add(0)

    def outcome(self, protocol, stream):
        """Reads the reply to its end, and forgets it."""
        self.read_until(lambda: stream in self.ended)
        self.ended.remove(stream)
        status, headers = self.heads.pop(stream)
        named = {name.decode(): value.decode() for name, value in headers}
        return read_outcome(protocol, status, named, self.content.pop(stream))

    def leave(self, stream):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class Http2Client(Http1Client):
    """One connection, through CONNECT and TLS, to a host that the proxy intercepts."""

    HOST = "api.openai.com"

    def __init__(self, proxy):
        super().__init__(proxy)
        self.socket.sendall(f"CONNECT {self.HOST}:443 HTTP/1.1\r\nhost: {self.HOST}:443\r\n\r\n".encode())
        assert self.socket.recv(4096).startswith(b"HTTP/1.1 200")
        context = proxy.ssl_context()
        context.set_alpn_protocols(["h2"])
        self.socket = context.wrap_socket(self.socket, server_hostname=self.HOST)
        assert self.socket.selected_alpn_protocol() == "h2"
        self._http = h2.connection.H2Connection()
        self._http.initiate_connection()

    def post(self, protocol, body, *, flush=True):
        stream = self._http.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "https", ":authority": self.HOST, ":path": PATHS[protocol]}
        self._http.send_headers(stream, list(head.items()))
        self._http.send_data(stream, json.dumps(body).encode(), end_stream=True)
        if flush:
            self._flush()
        return stream

    def read_until(self, condition):
        while not condition():
            data = self.socket.recv(1 << 16)
            assert data, "The proxy closed the connection"
            for event in self._http.receive_data(data):
                assert not isinstance(event, h2.events.StreamReset | h2.events.ConnectionTerminated), event
                if isinstance(event, h2.events.ResponseReceived):
                    self.heads[event.stream_id] = int(dict(event.headers)[b":status"]), event.headers
                elif isinstance(event, h2.events.DataReceived):
                    self.content[event.stream_id] += event.data
                    self._http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, h2.events.StreamEnded):
                    self.ended.add(event.stream_id)
            self._flush()

    def leave(self, stream):
        with suppress(h2.exceptions.StreamClosedError):
            self._http.reset_stream(stream)
        self._flush()

    def _flush(self):
        self.socket.sendall(self._http.data_to_send())


class SocketServer(socketserver.ThreadingTCPServer):
    """Calls `script(socket)` for each connection, and then closes it."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, script=None):
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.script, self.port = script, self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, peer, address):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(20)
        with suppress(OSError):
            if peer.recv(1, socket.MSG_PEEK):  # A connection that is opened ahead of need waits for its test.
                self.script(peer)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def read_request(peer):
    """The head and the body of one HTTP/1.1 request."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := peer.recv(1)):
            raise ConnectionError("The peer left")
        head += byte
    length = re.search(rb"(?i)content-length: (\d+)", head)
    with peer.makefile("rb") as file:
        return head, file.read(int(length[1])) if length else b""
