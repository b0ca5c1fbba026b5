"""What is on the wire: the protocols' models, SSE framing and JSON."""

from typing import Any

type Json = dict[str, Any]
type Header = tuple[bytes, bytes]
type Protocol = str  # A protocol's name. `translation/registry.py` lists them.


class WireError(ValueError):
    """Bytes or a payload that break their protocol. The message never quotes the input, which may be a prompt."""

    def __init__(self, message: str, path: str | None = None) -> None:
        if path:
            message = f"{path}: {message}"
        super().__init__(message)
        self.path = path
