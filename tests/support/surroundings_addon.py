"""Loaded into a proxy beside Crosswire, to stand in for the world around it. See `surroundings.py`."""

import asyncio
import os
import socket

_resolve, _socket_info = socket.getaddrinfo, asyncio.StreamWriter.get_extra_info
_PEERS = dict(pair.split("=") for pair in os.environ["PEERS"].split())
_VENDOR_PORT = int(os.environ["VENDOR_PORT"])
_VENDOR_SEEN_AS = "203.0.113.5"


def resolve(host, port, *options, **named):
    """Every name leads to the stand-in, so no outside host is ever dialled."""
    if host in ("127.0.0.1", "localhost"):
        return _resolve(host, port, *options, **named)
    if port is None:  # A look-up that only judges the address: with no port, it cannot be dialled.
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (_VENDOR_SEEN_AS, 0))]
    return _resolve("127.0.0.1", _VENDOR_PORT, *options, **named)


def socket_info(writer, name, default=None):
    value = _socket_info(writer, name, default)
    if name == "peername" and value == ("127.0.0.1", _VENDOR_PORT):
        return _VENDOR_SEEN_AS, _VENDOR_PORT
    return (_PEERS.get(value[0], value[0]), *value[1:]) if name == "peername" and value else value


socket.getaddrinfo, asyncio.StreamWriter.get_extra_info = resolve, socket_info
