"""TLS by `ssl.SSLObject`, driven directly: asyncio's own TLS layer adds a third to the cost of a streamed event."""

import asyncio
import ssl
from collections.abc import Callable
from pathlib import Path

import certifi

from crosswire.addon.upstream.settings import TlsSettings

_RECORD_BYTES = 1 << 14  # The most plaintext in one record.
_WRITE_BYTES = 1 << 16  # A memory buffer never shrinks, so a large request passes through in pieces.
_OPENSSL_CURVE_NAMES = {"secp192r1": "prime192v1", "secp256r1": "prime256v1"}


class Contexts:
    """The SSL contexts for one set of settings. Loading the trusted roots is slow, so it is done in a thread."""

    def __init__(self, settings: TlsSettings) -> None:
        self.settings = settings
        self._by_certificate: dict[Path | None, ssl.SSLContext] = {}
        self._building = asyncio.Lock()

    async def get(self, host: str) -> ssl.SSLContext:
        certificate = self._client_certificate(host)
        async with self._building:
            if certificate not in self._by_certificate:
                self._by_certificate[certificate] = await asyncio.to_thread(_build_context, self.settings, certificate)
        return self._by_certificate[certificate]

    def _client_certificate(self, host: str) -> Path | None:
        if not self.settings.client_certificates:
            return None
        path = Path(self.settings.client_certificates).expanduser()
        for candidate in (path, path / f"{host}.pem"):
            if candidate.is_file():
                return candidate
        return None


def _build_context(settings: TlsSettings, client_certificate: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    context.minimum_version = settings.min_version
    context.maximum_version = settings.max_version
    if settings.ciphers:
        context.set_ciphers(settings.ciphers)
    elif settings.min_version < ssl.TLSVersion.TLSv1_2:
        context.set_ciphers("DEFAULT:@SECLEVEL=0")  # OpenSSL allows the old versions at no other level.
    else:
        context.set_ciphers("DEFAULT")  # Python's own list lacks some that mitmproxy offers.
    if settings.curve:
        context.set_ecdh_curve(_OPENSSL_CURVE_NAMES.get(settings.curve, settings.curve))
    if settings.key_log_file:
        key_log = Path(settings.key_log_file).expanduser()
        key_log.parent.mkdir(parents=True, exist_ok=True)
        context.keylog_filename = str(key_log)
    _set_trust(context, settings)
    if client_certificate:
        try:
            context.load_cert_chain(client_certificate, password="")  # With none, OpenSSL would ask the terminal.
        except OSError as error:
            raise ValueError("the client certificate in `client_certs` cannot be loaded") from error
        context.post_handshake_auth = True
    return context


def _set_trust(context: ssl.SSLContext, settings: TlsSettings) -> None:
    context.hostname_checks_common_name = False
    if not settings.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.options |= ssl.OP_LEGACY_SERVER_CONNECT
    elif settings.ca_file or settings.ca_folder:
        try:
            context.load_verify_locations(settings.ca_file, settings.ca_folder)
        except OSError as error:
            raise ValueError("the certificates in `ssl_verify_upstream_trusted_ca` cannot be loaded") from error
    else:
        context.load_verify_locations(certifi.where())


class Tls:
    """The client's side of one TLS connection. What it has for the server goes to `send`."""

    def __init__(
        self, context: ssl.SSLContext, host: str, send: Callable[[bytes], None], earlier: ssl.SSLObject | None
    ) -> None:
        """The session of an `earlier` connection to the same server is resumed, if the server still knows it."""
        session = None
        if earlier and earlier.context is context:
            session = earlier.session
        self._send = send
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self.ssl_object = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host, session=session)
        self.is_closed = False  # The server has said that it will send no more.

    def shake_hands(self, received: bytes) -> bool:
        """Take the handshake as far as it can go, and return whether it is done."""
        self._incoming.write(received)
        try:
            self.ssl_object.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            self._flush()
        return True

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        for start in range(0, len(view), _WRITE_BYTES):
            self.ssl_object.write(view[start : start + _WRITE_BYTES])
            self._flush()

    def decrypt(self, received: bytes) -> bytes:
        self._incoming.write(received)
        records = []
        try:
            while self._incoming.pending:  # Reading on until OpenSSL raises would double the cost of one token.
                record = self.ssl_object.read(_RECORD_BYTES)
                if not record:
                    self.is_closed = True
                    break
                records.append(record)
        except ssl.SSLWantReadError:
            self._flush()  # The server may have asked for new keys or for our certificate.
        return b"".join(records)

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._send(self._outgoing.read())
