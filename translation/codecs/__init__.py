"""Each codec reads and writes one protocol."""
