import json

import pytest

from crosswire.addon.config import load_config


@pytest.fixture
def configured(tmp_path):
    def load(**settings):
        provider = {
            "protocol": "openai_chat_completions",
            "base_url": "https://llm.corp.example",
            "context_window": 128_000,
        }
        providers = {"mine": provider, "keyless": provider | {"api_key": "${ABSENT_KEY}"}}
        (tmp_path / "routes.yaml").write_text(json.dumps({"providers": providers, **settings}))
        return load_config(tmp_path / "routes.yaml", {})

    return load
