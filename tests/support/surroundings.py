"""Vendors and other machines, all on loopback, and clients that reach a proxy in each way."""

import http.client
import json
import socket
from pathlib import Path

import httpx2
import pytest

from tests.support.provider import Provider, greet
from tests.support.server import Raw

# A client that binds one of these is seen by the proxy as a machine of the local network, or of the internet.
NEIGHBOUR, STRANGER = "127.0.0.2", "127.0.0.3"
_SEEN_AS = {NEIGHBOUR: "10.0.0.2", STRANGER: "100.128.0.1"}


def surrounded(vendor, *args):
    """Options for `start_proxy`, under which every host's name leads to `vendor`."""
    peers = " ".join(f"{real}={seen}" for real, seen in _SEEN_AS.items())
    addon = Path(__file__).with_name("surroundings_addon.py")
    return {"args": ["-s", addon, "--ssl-insecure", *args], "env": {"VENDOR_PORT": str(vendor.port), "PEERS": peers}}


def vendor_script(request):
    return greet(request) if request.protocol else Raw.json({"from": "vendor"})


@pytest.fixture(scope="module")
def vendor_server(authority):
    with Provider(vendor_script, rules=None, tls=authority) as running:
        yield running


@pytest.fixture
def vendor(vendor_server):
    vendor_server.reset(vendor_script)
    return vendor_server


def can_bind(source):
    with socket.socket() as probe:
        try:
            probe.bind((source, 0))
        except OSError:
            pytest.skip(f"this system has no loopback address {source}")
    return source


def through(proxy, headers=()):
    """A client that has the proxy as its HTTPS_PROXY."""
    return httpx2.Client(proxy=proxy.url, verify=proxy.ssl_context(), headers=dict(headers), timeout=30)


def direct(proxy, headers=()):
    """A client that has the proxy as its base URL."""
    return httpx2.Client(base_url=proxy.url, verify=False, headers=dict(headers), timeout=30)


def connect(proxy, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", proxy.port), 30, (can_bind(source), 0))


def exchange(connection, line, headers=(), body=None):
    """One request on a socket. Gives the response, with its body as `text`."""
    content = b"" if body is None else json.dumps(body).encode()
    fields = {"Host": "127.0.0.1", "Content-Length": len(content), **dict(headers)}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    connection.sendall(f"{line} HTTP/1.1\r\n{head}\r\n".encode() + content)
    response = http.client.HTTPResponse(connection)
    if line.startswith("CONNECT"):
        response.fp = connection.makefile("rb", buffering=0)  # What follows the head belongs to the tunnel.
    response.begin()
    response.text = "" if line.startswith("CONNECT") else response.read().decode()
    return response


def events(reply):
    return [json.loads(line[5:]) for line in reply.text.split("\n") if line.startswith("data: {")]


def said(reply):
    """The text of a reply in any protocol, whole or streamed."""
    assert reply.status_code == 200, reply.text
    pieces = []
    for each in events(reply) or [reply.json()]:
        match each:
            case {"choices": [{"delta": {"content": str(text)}} | {"message": {"content": str(text)}}]}:
                pieces.append(text)
            case {"type": "response.output_text.delta", "delta": text} | {"delta": {"text": text}}:
                pieces.append(text)
            case {"type": "message", "content": blocks}:
                pieces += [block.get("text", "") for block in blocks]
            case {"object": "response", "output": items}:
                pieces += [part["text"] for item in items if item["type"] == "message" for part in item["content"]]
    return "".join(pieces)


def error_of(reply, protocol, status):
    """The error object, once the status and the protocol's envelope are checked."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json"), reply.text
    body = reply.json()
    if protocol == "anthropic_messages":
        assert body["type"] == "error" and body["error"].keys() >= {"type", "message"}
    else:
        assert "type" not in body and body["error"].keys() >= {"type", "message", "param", "code"}
    return body["error"]
