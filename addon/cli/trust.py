"""CA bundles. Most programs take one file in place of their usual roots, so it must include those too."""

import hashlib
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import certifi

from crosswire.addon.store.files import data_folder, replace_file

VARIABLES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "CODEX_CA_CERTIFICATE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    bundle = _bundle([own_ca().read_bytes(), *_roots(environ)])
    return dict.fromkeys(VARIABLES, str(bundle))


def own_ca() -> Path:
    """mitmproxy's usual CA, made now if there is none yet."""
    from mitmproxy import options

    folder = Path(options.CONF_DIR).expanduser()
    if not (folder / f"{options.CONF_BASENAME}-ca.pem").exists():
        from mitmproxy import certs  # Slow to import, and needed on the first run only.

        certs.CertStore.create_store(folder, options.CONF_BASENAME, options.KEY_SIZE)
    return folder / f"{options.CONF_BASENAME}-ca-cert.pem"


def for_providers(environ: Mapping[str, str]) -> Path:
    """mitmproxy alone would trust only the public roots, and so not a company's proxy or gateway."""
    return _bundle(_roots(environ))


def _roots(environ: Mapping[str, str]) -> list[bytes]:
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    roots = [ssl.DER_cert_to_PEM_cert(each).encode() for each in system]
    for name in dict.fromkeys([certifi.where(), *filter(None, map(environ.get, VARIABLES))]):
        path = Path(name).expanduser()
        files = [path]
        if path.is_dir():
            files = sorted(path.iterdir())
        for file in files:
            with suppress(OSError):  # What cannot be read was not trusted before either.
                roots.append(file.read_bytes())
    return roots


def _bundle(texts: Iterable[bytes]) -> Path:
    """Write one file, named by its content so that runs with different roots do not disturb each other."""
    certificates = {found.replace(b"\r", b"") for text in texts for found in _CERTIFICATE.findall(text)}
    content = b"\n".join(sorted(certificates)) + b"\n"
    path = data_folder() / f"ca-bundle-{hashlib.sha256(content).hexdigest()[:12]}.pem"
    if not path.exists():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(path, content, 0o644)
    return path
