"""What mitmproxy's options say about reaching servers, as plain values."""

import ssl
from dataclasses import dataclass, field
from typing import NamedTuple


class Address(NamedTuple):
    tls: bool
    host: str
    port: int


@dataclass(frozen=True, slots=True)
class TlsSettings:
    verify: bool = True
    ca_file: str | None = None  # With neither a file nor a folder, certifi's roots are trusted.
    ca_folder: str | None = None
    client_certificates: str | None = None  # One file for all hosts, or a folder of HOST.pem files.
    min_version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_2
    max_version: ssl.TLSVersion = ssl.TLSVersion.MAXIMUM_SUPPORTED
    ciphers: str | None = None
    curve: str | None = None
    key_log_file: str | None = None


@dataclass(frozen=True, slots=True)
class Settings:
    tls: TlsSettings = TlsSettings()
    proxy: Address | None = None  # For every host that NO_PROXY does not name.
    proxy_login: bytes | None = field(default=None, repr=False)  # The value of Proxy-Authorization.
    source_host: str | None = None  # The local address to connect from.
    listening: tuple[tuple[str, int], ...] = ()  # Our own addresses. A request sent there would go round for ever.
