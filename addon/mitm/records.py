"""TLS on an established connection. mitmproxy reads until OpenSSL raises, which for one token is most of the cost."""

from OpenSSL import SSL

_MOST_PLAINTEXT = 1 << 14  # In one record.
_HEAD_BYTES = 5
_APPLICATION_DATA = b"\x17\x03\x03"
_READ_BYTES = 1 << 16


def decrypt(tls: SSL.Connection, data: bytes) -> tuple[bytes, bool]:
    """The plaintext, and whether that is all: if not, the TLS layer should see to the rest, such as an alert."""
    tls.bio_write(data)
    is_one_record = data.startswith(_APPLICATION_DATA) and int.from_bytes(data[3:5]) + _HEAD_BYTES == len(data)
    pieces = []
    try:
        while True:
            pieces.append(tls.recv(_MOST_PLAINTEXT))
            if is_one_record:
                return pieces[0], True
    except SSL.Error:
        return b"".join(pieces), False


def encrypt(tls: SSL.Connection, data: bytes) -> bytes:
    pieces = []
    try:
        for start in range(0, len(data), _MOST_PLAINTEXT):
            tls.sendall(data[start : start + _MOST_PLAINTEXT])  # Little enough that one read takes it all.
            pieces.append(tls.bio_read(_READ_BYTES))
    except SSL.Error:
        pass  # The client has closed its side. The layers learn of that themselves.
    return b"".join(pieces)
