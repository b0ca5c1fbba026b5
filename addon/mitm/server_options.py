"""mitmproxy's options for reaching servers, which hold for our own connections to providers too."""

import base64
import os
import ssl

from mitmproxy import ctx
from mitmproxy.proxy.mode_specs import ProxyMode, UpstreamMode

from crosswire.addon.upstream.settings import Address, Settings, TlsSettings

_TLS_VERSIONS = {
    "SSL3": ssl.TLSVersion.SSLv3,
    "TLS1": ssl.TLSVersion.TLSv1,
    "TLS1_1": ssl.TLSVersion.TLSv1_1,
    "TLS1_2": ssl.TLSVersion.TLSv1_2,
    "TLS1_3": ssl.TLSVersion.TLSv1_3,
}


def read() -> Settings:
    listening = ctx.master.addons.get("proxyserver").listen_addrs()
    return Settings(
        tls=_tls(),
        proxy=_upstream_proxy(),
        proxy_login=_upstream_login(),
        source_host=ctx.options.connect_addr,
        listening=tuple((host, port) for host, port, *_ in listening),
    )


def _tls() -> TlsSettings:
    options = ctx.options
    return TlsSettings(
        verify=not options.ssl_insecure,
        ca_file=options.ssl_verify_upstream_trusted_ca,
        ca_folder=options.ssl_verify_upstream_trusted_confdir,
        client_certificates=options.client_certs,
        min_version=_TLS_VERSIONS.get(options.tls_version_server_min, ssl.TLSVersion.MINIMUM_SUPPORTED),
        max_version=_TLS_VERSIONS.get(options.tls_version_server_max, ssl.TLSVersion.MAXIMUM_SUPPORTED),
        ciphers=options.ciphers_server,
        curve=options.tls_ecdh_curve_server,
        key_log_file=os.getenv("MITMPROXY_SSLKEYLOGFILE") or os.getenv("SSLKEYLOGFILE"),
    )


def _upstream_proxy() -> Address | None:
    for mode in map(ProxyMode.parse, ctx.options.mode):
        if isinstance(mode, UpstreamMode):
            host, port = mode.address
            return Address(mode.scheme == "https", host, port)
    return None


def _upstream_login() -> bytes | None:
    if not ctx.options.upstream_auth:
        return None
    return b"Basic " + base64.b64encode(ctx.options.upstream_auth.encode())
