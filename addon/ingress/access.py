"""Who may use the proxy. It spends the user's keys, so other machines and web pages may not."""

from hashlib import sha256
from hmac import compare_digest

from crosswire.addon.config import Config
from crosswire.addon.ingress import credentials, origins
from crosswire.addon.ingress.destinations import parse_address
from crosswire.addon.ingress.request import Incoming
from crosswire.translation import Failure


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost", "::1"):
        return True
    try:
        return parse_address(host).is_loopback
    except ValueError:
        return False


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
    if _has_foreign_origin(request) and not origins.is_allowed(request, config):
        raise Failure(403, "Crosswire refuses requests from web pages (this one has a foreign Origin header).")
    if not request.is_own_address or names_this_machine(request.host, request.local_address):
        return
    if not _access_key(request, config):
        raise Failure(403, "The Host header does not name this machine. Use 127.0.0.1, or present an access key.")


def scope(request: Incoming, config: Config) -> str:
    """Stands for the caller in the store. Through a tunnel, many callers may use the same dummy API key."""
    api_key = next(filter(None, credentials.api_keys(request)), b"")
    caller = _access_key(request, config) or api_key
    return sha256(b"%b\n%b" % (caller, api_key)).hexdigest()[:32]


def key_name(request: Incoming, config: Config) -> str:
    """The name of the access key that the request presents, or "" if it presents none."""
    key = _access_key(request, config)
    if key is None:
        return ""
    return config.access_keys[key.decode()]


def _has_foreign_origin(request: Incoming) -> bool:
    origin = request.named.get(b"origin")
    if origin is None:
        return False
    origin_host = origin.partition(b"://")[2]
    return not request.is_own_address or origin_host != request.named.get(b"host")


def _access_key(request: Incoming, config: Config) -> bytes | None:
    """The configured access key that the request presents, if any."""
    if not config.access_keys:
        return None
    presented = credentials.keys_in_authorization(request.proxy_credentials)
    if request.is_own_address:
        presented += credentials.api_keys(request)
    for configured in config.access_keys:
        key = configured.encode()
        if any(candidate and compare_digest(key, candidate) for candidate in presented):
            return key
    return None
