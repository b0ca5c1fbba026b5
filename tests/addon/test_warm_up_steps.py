import asyncio

import pytest

from crosswire.addon.config import load_config
from crosswire.addon.gateway.services import Services
from crosswire.addon.gateway.warm_up import first_endpoint, warm_up
from crosswire.addon.provider import auth
from crosswire.protocol import validation
from crosswire.translation import envelope, translate_request, translate_response, translate_stream
from tests.support import replies
from tests.support.protocols import ALL_PROTOCOLS, CHAT, MESSAGES, question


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


async def start(config):
    services = Services(config, None, bool)
    await warm_up(services)
    await services.close()


def test_no_validator_is_left_for_the_first_request_to_build(config):
    validation._validator.cache_clear()
    asyncio.run(start(config))
    built = validation._validator.cache_info().misses
    answer = replies.Answer("Hello")
    for client in ALL_PROTOCOLS:
        for provider in ALL_PROTOCOLS:
            translate_request(client, provider, question(client, "m"))
            translate_response(client, provider, replies.whole(provider, answer))
            list(translate_stream(client, provider, replies.frames(provider, answer)))
    assert envelope.unseal(envelope.seal(CHAT, "issuer", {"field": "reasoning"}), CHAT, "issuer")
    assert validation._validator.cache_info().misses == built


def test_the_providers_login_is_loaded(config):
    auth._scheme_class.cache_clear()
    asyncio.run(start(config))
    assert auth._scheme_class.cache_info().currsize == 1


def test_only_a_model_with_a_real_provider_has_an_endpoint_to_warm(config):
    assert first_endpoint(config, MESSAGES, "m").port == 9
    for client, model in (MESSAGES, "demo"), (MESSAGES, "unrouted"), ("", ""):
        assert first_endpoint(config, client, model) is None
