"""Opens channels to one address: directly or through the upstream proxy, with TLS or without."""

import asyncio
import ipaddress
import ssl
import time
from typing import cast
from urllib.request import proxy_bypass

from crosswire.addon.upstream import http1
from crosswire.addon.upstream.channel import Channel, describe
from crosswire.addon.upstream.interface import Endpoint
from crosswire.addon.upstream.settings import Address, Settings
from crosswire.addon.upstream.tls import Contexts
from crosswire.protocol import Header

# The time to connect stands for the round trip, but it includes the name lookup, which may take seconds.
_LONGEST_ROUND_TRIP_SECONDS = 0.2


class Dialer:
    def __init__(self, address: Address, settings: Settings, contexts: Contexts) -> None:
        self._address = address
        self._settings = settings
        self._contexts = contexts
        self._latest_tls: dict[Address, ssl.SSLObject] = {}  # For their sessions.
        self._round_trip = _LONGEST_ROUND_TRIP_SECONDS
        self._proxy: Address | None = None
        if settings.proxy and not proxy_bypass(address.host):
            self._proxy = settings.proxy
        self._proxy_headers: list[Header] = []
        if settings.proxy_login:
            self._proxy_headers.append((b"proxy-authorization", settings.proxy_login))

    def request_head(self, endpoint: Endpoint, headers: list[Header], length: int) -> bytes:
        """A proxy reads a plain request itself. Any other goes through a tunnel, where its login must not."""
        if self._proxy and not endpoint.tls:
            return http1.request_head(endpoint, headers + self._proxy_headers, length, to_proxy=True)
        return http1.request_head(endpoint, headers, length, to_proxy=False)

    async def open(self) -> Channel:
        """Raises OSError or ValueError."""
        first_hop = self._proxy or self._address
        channel = await self._connect(first_hop)
        try:
            if _is_own(channel, self._settings.listening):
                raise ConnectionError("its address is Crosswire's own; give one of them another port")
            if first_hop.tls:
                await self._start_tls(channel, first_hop)
            if self._proxy and self._address.tls:
                await self._open_tunnel(channel)
                await self._start_tls(channel, self._address)
        except BaseException:
            channel.close()
            raise
        return channel

    async def _connect(self, address: Address) -> Channel:
        source = None
        if self._settings.source_host:
            source = (self._settings.source_host, 0)
        loop = cast(asyncio.BaseEventLoop, asyncio.get_running_loop())  # The abstract class lacks `all_errors`.
        started_at = time.monotonic()
        try:
            _, channel = await loop.create_connection(
                Channel, address.host, address.port, local_addr=source, all_errors=True
            )
        except* (OSError, ValueError) as failures:  # One for each address that the name has.
            reasons = " or ".join(dict.fromkeys(map(describe, failures.exceptions)))
            raise ConnectionError(f"{reasons} ({address.host}:{address.port})") from failures
        self._round_trip = min(self._round_trip, time.monotonic() - started_at)
        channel.round_trip = self._round_trip
        return channel

    async def _start_tls(self, channel: Channel, address: Address) -> None:
        context = await self._contexts.get(address.host)
        self._latest_tls[address] = await channel.start_tls(context, address.host, self._latest_tls.get(address))

    async def _open_tunnel(self, channel: Channel) -> None:
        channel.write(http1.tunnel_request(self._address, self._proxy_headers))
        reply = http1.ReplyParser()
        while reply.stage is http1.Stage.HEAD:
            reply.feed(await channel.read())
        if not reply.status:
            raise ConnectionError(f"the upstream proxy did not open a tunnel: {reply.error}")
        if reply.status == 407:
            raise ConnectionError("the upstream proxy answered HTTP 407: check `upstream_auth`")
        if reply.status >= 300:
            raise ConnectionError(f"the upstream proxy answered HTTP {reply.status}")


def _is_own(channel: Channel, listening: tuple[tuple[str, int], ...]) -> bool:
    """Goes by the address that was reached, since any name may lead here."""
    peer = channel.transport.get_extra_info("peername")
    for host, port in listening:
        if not peer or peer[1] != port:
            continue
        reached = ipaddress.ip_address(peer[0])
        own = ipaddress.ip_address(host)
        is_this_machine = reached.is_loopback or peer[0] == channel.transport.get_extra_info("sockname")[0]
        if reached == own or (own.is_unspecified and own.version == reached.version and is_this_machine):
            return True
    return False
