"""A test CA, and a loopback server's certificate from it."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Authority:
    """`ca` is the file that clients trust."""

    def __init__(self, folder):
        ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        ca_name = f"Test CA {folder.name}"
        now = datetime.datetime.now(datetime.UTC)

        def certify(name, subject_key, *extensions):
            builder = x509.CertificateBuilder(
                issuer_name=x509.Name.from_rfc4514_string(f"CN={ca_name}"),
                subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
                public_key=subject_key.public_key(),
                serial_number=x509.random_serial_number(),
                not_valid_before=now - datetime.timedelta(days=1),
                not_valid_after=now + datetime.timedelta(days=7),
            )
            for extension in extensions:
                builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
            return builder.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM)

        # Python's default verification is strict: it wants the key identifiers and the CA's key usage.
        signs_certificates = x509.KeyUsage(*[False] * 5, True, True, False, False)
        own_id = x509.SubjectKeyIdentifier.from_public_key(ca_key.public_key())
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
        hosts = x509.SubjectAlternativeName(
            [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        )
        self.ca = folder / "ca.pem"
        self.ca.write_bytes(certify(ca_name, ca_key, x509.BasicConstraints(True, None), signs_certificates, own_id))
        self._server = folder / "server.pem"
        private_key = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        self._server.write_bytes(certify("localhost", key, hosts, issuer_id) + private_key)

    def server_context(self, alpn):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._server)
        context.set_alpn_protocols([alpn])
        return context
