"""Where another machine may not go through the proxy.

Services on loopback trust whoever can reach them, link-local addresses hold a cloud machine's own credentials, and the
store holds everyone's conversations. A name can lead anywhere, so these rules judge addresses.
"""

import asyncio
import socket
from collections.abc import Collection
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from crosswire.translation import Failure

type IpAddress = IPv4Address | IPv6Address

_DEFAULT_REDIS_PORT = 6379


def forbidden() -> Failure:
    return Failure(403, "Other machines may not reach this one's loopback, link-local addresses or store.")


def parse_address(text: str) -> IpAddress:
    """An IPv4 address is the same address when IPv6 wraps it, and a zone such as `%eth0` does not change one."""
    address = ip_address(text.partition("%")[0])
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def is_reserved_for_this_machine(address: IpAddress) -> bool:
    # Dialling 0.0.0.0 or :: reaches loopback.
    return address.is_loopback or address.is_unspecified or address.is_link_local


async def resolve(host: str) -> set[IpAddress]:
    """Empty for a name that is not known here. An upstream proxy may know it; otherwise dialling it fails."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return set()
    return {parse_address(str(socket_address[0])) for *_, socket_address in found}


@dataclass(frozen=True, kw_only=True)
class Guard:
    store: str | None  # As configured: a file's path, or a Redis URL.
    proxy_ports: Collection[int]

    async def allows(self, address: IpAddress, port: int, *, own_address: IpAddress) -> bool:
        if is_reserved_for_this_machine(address):
            return False
        is_this_machine = address == own_address
        if is_this_machine and port in self.proxy_ports:
            return False  # The proxy would take its own connection for a local client's.
        store = _store_server(self.store)
        if store is None:
            return True
        store_host, store_port = store
        if port != store_port:
            return True
        # A store that is configured as `localhost` may listen on this machine's other addresses too.
        return not is_this_machine and address not in await resolve(store_host)


def _store_server(location: str | None) -> tuple[str, int] | None:
    if location is None or "://" not in location:
        return None
    try:
        url = urlsplit(location.strip())
        return url.hostname or "localhost", url.port or _DEFAULT_REDIS_PORT
    except ValueError:
        return None  # The store cannot open it either.
