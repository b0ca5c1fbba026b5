import pytest


@pytest.fixture(autouse=True)
def _fresh_provider():
    """Overrides the suite's: in this folder `provider` is a protocol's name, and there is no server to reset."""
