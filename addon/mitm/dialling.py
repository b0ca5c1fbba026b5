"""Keeps other machines from the addresses in `ingress/destinations.py`.

A name is looked up and judged before it is dialled. It may lead elsewhere the second time, so the connection is judged
again once it is open, before a byte crosses it.
"""

import asyncio
from dataclasses import dataclass
from typing import cast

from mitmproxy import ctx, http
from mitmproxy.connection import Client, Server
from mitmproxy.proxy import commands
from mitmproxy.proxy.mode_specs import UpstreamMode

from crosswire.addon.config import Config
from crosswire.addon.ingress import destinations
from crosswire.addon.ingress.destinations import Guard, parse_address


@dataclass
class RequestedHost:
    """Where a client asks to go. `judge_name` fills in whether it may."""

    client: Client
    host: str
    port: int
    is_allowed: bool = False

    @classmethod
    def of(cls, flow: http.HTTPFlow) -> "RequestedHost":
        return cls(flow.client_conn, flow.request.host, flow.request.port)


@dataclass
class CrosswireDestinationHook(commands.StartHook):
    """A layer cannot wait for a look-up itself, so it asks the addon through this hook."""

    destination: RequestedHost


async def judge_name(destination: RequestedHost, config: Config) -> None:
    guard = _guard(config)
    own_address = parse_address(destination.client.sockname[0])
    for address in await destinations.resolve(destination.host):
        if not await guard.allows(address, destination.port, own_address=own_address):
            return
    destination.is_allowed = True


async def judge_connection(client: Client, server: Server, config: Config) -> None:
    mode = client.proxy_mode
    if isinstance(mode, UpstreamMode) and server.address == mode.address:
        return  # The user's own upstream proxy, which may well be on loopback.
    handler = ctx.master.addons.get("proxyserver").connections.get(client.id)
    if handler is None or server not in handler.transports:
        return  # The client has left, or the flow is a replay.

    assert server.peername and server.sockname
    writer = cast(asyncio.StreamWriter, handler.transports[server].writer)
    transport = cast(asyncio.Transport, writer.transport)
    transport.pause_reading()
    address = parse_address(server.peername[0])
    if await _guard(config).allows(address, server.peername[1], own_address=parse_address(server.sockname[0])):
        transport.resume_reading()
    else:
        server.error = destinations.forbidden().message
        transport.abort()


def _guard(config: Config) -> Guard:
    listening = ctx.master.addons.get("proxyserver").listen_addrs()
    return Guard(store=config.store, proxy_ports={address[1] for address in listening})
