import os

import pytest


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """The developer's own proxy, CAs, keys and base URLs must not steer a test's clients."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "SSL_CERT_")
        ):
            monkeypatch.delenv(name)
    return monkeypatch
