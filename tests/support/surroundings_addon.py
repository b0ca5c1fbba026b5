"""Loaded into a proxy beside Crosswire, to stand in for the world around it. See `surroundings.py`."""

import asyncio
import os
import socket

_resolve, _socket_info = socket.getaddrinfo, asyncio.StreamWriter.get_extra_info
_PEERS = dict(pair.split("=") for pair in os.environ["PEERS"].split())


def resolve(host, port, *options, **named):
    """Every name leads to the stand-in, so no outside host is ever dialled."""
    if host not in ("127.0.0.1", "localhost"):
        host, port = "127.0.0.1", int(os.environ["VENDOR_PORT"])
    return _resolve(host, port, *options, **named)


def socket_info(writer, name, default=None):
    value = _socket_info(writer, name, default)
    return (_PEERS.get(value[0], value[0]), *value[1:]) if name == "peername" and value else value


socket.getaddrinfo, asyncio.StreamWriter.get_extra_info = resolve, socket_info
