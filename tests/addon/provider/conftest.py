import pytest

from crosswire.addon.config import load_config
from crosswire.addon.routing.routes import plan


@pytest.fixture
def route(tmp_path):
    """The destination for a model at a provider that is written as in routes.yaml."""

    def route(provider, model="m", client=None):
        (tmp_path / "routes.yaml").write_text(f"providers:\n  p: {{{provider}}}\ndefault_provider: p")
        config = load_config(tmp_path / "routes.yaml", {})
        return plan(config, model, client or config.providers["p"].protocol, None).destinations[0]

    return route
