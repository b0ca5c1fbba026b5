import asyncio

import pytest

from crosswire.addon.config import load_config
from crosswire.addon.gateway.services import Services
from crosswire.addon.gateway.warm_up import first_endpoint, warm_up
from crosswire.protocol import validation
from crosswire.translation import translate_request, translate_response, translate_stream
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, question


@pytest.fixture
def config(tmp_path):
    routes = tmp_path / "routes.yaml"
    routes.write_text(f"""
store: {tmp_path / "store"}
providers:
  near: {{protocol: {CHAT}, base_url: "http://127.0.0.1:9/v1"}}
routes:
  - {{model: m, provider: near}}
""")
    return load_config(routes)


def test_no_validator_is_left_for_the_first_request_to_build(config):
    async def start():
        services = Services(config, None, bool)
        await warm_up(services)
        await services.close()

    validation._validator.cache_clear()
    asyncio.run(start())
    built = validation._validator.cache_info().misses
    answer = replies.Answer("Hello")
    for client in PROTOCOLS:
        for provider in PROTOCOLS:
            translate_request(client, provider, question(client, "m"))
            translate_response(client, provider, replies.whole(provider, answer))
            list(translate_stream(client, provider, replies.frames(provider, answer)))
    assert validation._validator.cache_info().misses == built


def test_only_a_model_with_a_real_provider_has_an_endpoint_to_warm(config):
    assert first_endpoint(config, MESSAGES, "m").port == 9
    for client, model in (MESSAGES, "demo"), (MESSAGES, "unrouted"), ("", ""):
        assert first_endpoint(config, client, model) is None
