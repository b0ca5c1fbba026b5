"""Who may use the proxy. It spends the user's keys, so other machines and web pages may not."""

from base64 import b64decode
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest
from ipaddress import IPv6Address, ip_address

from crosswire.addon.config import Config
from crosswire.addon.ingress import credentials
from crosswire.addon.ingress.request import Incoming
from crosswire.translation import Failure


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost", "::1"):
        return True
    try:
        address = ip_address(host)
    except ValueError:
        return False
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback


def names_this_machine(host: str, local_address: str) -> bool:
    return is_loopback(host.lower()) or host in (local_address.removeprefix("::ffff:"), "0.0.0.0")


def check_machine(request: Incoming, config: Config) -> None:
    if request.is_local or _access_key(request, config):
        return
    if request.is_own_address and request.method != "CONNECT":
        raise Failure(401, "From another machine, Crosswire needs one of its access_keys as the API key.")
    raise Failure(407, "From another machine, Crosswire needs one of its access_keys as Proxy-Authorization.")


def check_not_a_web_page(request: Incoming, config: Config) -> None:
    """A page can reach loopback directly, which shows in Origin, or by rebinding its own name, which shows in Host."""
    own = request.is_own_address
    origin = request.named.get(b"origin")
    if origin is not None and not (own and origin.partition(b"://")[2] == request.named.get(b"host")):
        raise Failure(403, "Crosswire refuses requests from web pages (this one has a foreign Origin header).")
    if own and not names_this_machine(request.host, request.local_address) and not _access_key(request, config):
        raise Failure(403, "The Host header does not name this machine. Use 127.0.0.1, or present an access key.")


def scope(request: Incoming, config: Config) -> str:
    """Stands for the caller in the store. Through a tunnel, many callers may use the same dummy API key."""
    key = next(filter(None, credentials.api_keys(request)), b"")
    return sha256(b"%b\n%b" % (_access_key(request, config) or key, key)).hexdigest()[:32]


def _access_key(request: Incoming, config: Config) -> bytes | None:
    if not config.access_keys:
        return None
    scheme, _, token = request.proxy_credentials.strip().rpartition(b" ")
    shown = [token, *(credentials.api_keys(request) if request.is_own_address else ())]
    if scheme.strip().lower() == b"basic":
        with suppress(ValueError):
            shown += b64decode(token).split(b":", 1)  # As the user's name, or as the password.
    keys = [key.encode() for key in config.access_keys]
    return next((key for key in keys for each in shown if each and compare_digest(key, each)), None)
