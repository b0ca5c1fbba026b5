import json

import pytest

from crosswire.addon.cli import probing
from crosswire.addon.config import load_config


def probed_routes(config, model, environ):
    """The routes that the probe's own proxy reads."""
    path = config.path.with_name("probe.yaml")
    path.write_bytes(probing.routes_file(config, probing.choices_to_try(config, model)))
    return load_config(path, environ).routes


def names(config, model):
    return [(choice.provider_name, choice.upstream_model) for choice in probing.choices_to_try(config, model)]


def test_a_preset_is_probed_from_a_file_with_no_providers(tmp_path):
    path = tmp_path / "routes.yaml"
    path.write_text("presets: true")
    [route] = probed_routes(load_config(path, {}), "deepseek/small", {})
    assert (route.choices[0].provider_name, route.choices[0].upstream_model) == ("deepseek", "small")


@pytest.mark.parametrize("model", ["m", None])
def test_a_route_is_probed_with_its_own_settings(configured, model):
    settings = {"price": {"input": 1, "output": 2}, "context_window": "32k", "extra_body": {"a": "no"}, "efforts": []}
    config = configured(presets=True, routes=[{"model": "m", "provider": "mine", **settings}])
    [route] = probed_routes(config, model, {})
    assert route.choices[0].settings == config.routes[0].choices[0].settings


def test_a_variable_in_a_fallbacks_header_is_not_written_out(tmp_path):
    fallback = {"provider": "groq", "headers": {"x-team": "${TEAM}"}}
    path = tmp_path / "routes.yaml"
    path.write_text(json.dumps({"routes": [{"model": "m", "provider": "ollama", "fallback": [fallback]}]}))
    environ = {"TEAM": "a-secret-value"}
    _, second = probed_routes(load_config(path, environ), "m", environ)
    assert second.choices[0].settings == {"headers": {"x-team": "a-secret-value"}}
    assert "a-secret-value" not in (tmp_path / "probe.yaml").read_text()


def test_a_clients_own_name_is_probed_as_the_default_model(configured):
    config = configured(default_model="m", routes=[{"model": "m", "provider": "mine"}])
    assert names(config, "claude-sonnet-5") == [("mine", "m")]


def test_the_route_of_each_client_protocol_is_probed(configured):
    routes = [
        {"model": "m", "provider": "mine", "upstream_model": "long", "when": {"min_input_tokens": 9000}},
        {"model": "m", "provider": "mine", "upstream_model": "a", "request_protocol": "anthropic_messages"},
        {"model": "m", "provider": "mine", "upstream_model": "b"},
    ]
    assert sorted(names(configured(routes=routes), "m")) == [("mine", "a"), ("mine", "b"), ("mine", "long")]


def test_the_demo_model_is_not_sent_to_the_default_provider(configured):
    config = configured(default_provider="mine")
    assert names(config, "demo") == []
    assert names(config, "other") == [("mine", "other")]
