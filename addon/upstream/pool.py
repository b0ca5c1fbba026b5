"""Connections to providers, kept open and shared by all clients."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from crosswire.addon.upstream.dialer import Dialer
from crosswire.addon.upstream.host import Host
from crosswire.addon.upstream.interface import Endpoint, Listener, Transfer
from crosswire.addon.upstream.settings import Address, Settings
from crosswire.addon.upstream.tls import Contexts
from crosswire.addon.upstream.transfer import PooledTransfer, UnsentTransfer
from crosswire.protocol import Header

TEND_EVERY_SECONDS = 1.0
_MOST_IDLE = 200  # Each holds buffers, and bursts to different providers would add up.


class Pool:
    def __init__(self, read_settings: Callable[[], Settings]) -> None:
        """The settings are read again every second, since they can be changed while the proxy runs."""
        self._read_settings = read_settings
        self._settings = Settings()
        self._contexts = Contexts(self._settings.tls)
        self._hosts: dict[Address, Host] = {}
        self._chores: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._refresh_settings()
        self._chores = asyncio.create_task(self._do_chores())

    def close(self) -> None:
        if self._chores:
            self._chores.cancel()
        self.forget_hosts()

    def send(self, endpoint: Endpoint, headers: list[Header], body: bytes, listener: Listener) -> Transfer:
        host = self._host(endpoint)
        try:
            head = host.dialer.request_head(endpoint, headers, len(body))
        except ValueError as error:
            return UnsentTransfer(listener, str(error))
        # Listing every provider's models does not put them all in use.
        return PooledTransfer(host, head, body, listener, counts_as_use=endpoint.method != "GET")

    def warm(self, endpoint: Endpoint) -> None:
        """Have a connection ready for requests that are expected soon. Nothing is sent on it."""
        host = self._host(endpoint)
        host.note_use()
        host.tend()

    def forget_hosts(self) -> None:
        """Contact no provider until it is used again. Requests that are under way go on."""
        for host in self._hosts.values():
            host.retire()
        self._hosts.clear()

    def _host(self, endpoint: Endpoint) -> Host:
        address = Address(endpoint.tls, endpoint.host, endpoint.port)
        if address not in self._hosts:
            self._refresh_settings()
            self._hosts[address] = Host(Dialer(address, self._settings, self._contexts), self._limit_idle)
        return self._hosts[address]

    def _refresh_settings(self) -> None:
        settings = self._read_settings()
        if settings == self._settings:
            return
        self.forget_hosts()
        self._settings = settings
        if settings.tls != self._contexts.settings:
            self._contexts = Contexts(settings.tls)

    def _limit_idle(self) -> None:
        idle_by_host = [host.idle for host in self._hosts.values()]
        if sum(map(len, idle_by_host)) <= _MOST_IDLE:
            return
        fullest = max(idle_by_host, key=len)
        if len(fullest) > 1:  # A host's last one would only be opened again.
            next(iter(fullest)).close()

    async def _do_chores(self) -> None:
        with suppress(OSError, ValueError):  # A request that needs the context will say what is wrong with it.
            await self._contexts.get("")  # Built now, so that the first request does not wait for it.
        while True:
            await asyncio.sleep(TEND_EVERY_SECONDS)
            self._refresh_settings()
            for address, host in list(self._hosts.items()):
                host.tend()
                if host.is_forgotten():
                    del self._hosts[address]
