"""PRESET/MODEL, presets named as providers, and advice for a mistyped model."""

import pytest

from crosswire.addon.config import ConfigError, load_config
from crosswire.addon.config.routes_file import SHIPPED
from crosswire.addon.provider.presets import PRESETS
from crosswire.addon.routing.routes import plan
from crosswire.translation import Failure
from tests.support.protocols import CHAT

KEYED = [preset for preset in PRESETS.values() if preset.key_variable and all(preset.urls.values())]


@pytest.fixture
def load(tmp_path):
    def load(text, **environ):
        (tmp_path / "routes.yaml").write_text(text)
        return load_config(tmp_path / "routes.yaml", environ)

    return load


def targets(config, model):
    return [(each.provider.name, each.model) for each in plan(config, model, CHAT, None).destinations]


@pytest.mark.parametrize("preset", KEYED, ids=lambda preset: preset.name)
def test_the_shipped_file_reaches_each_preset_with_its_own_key(preset):
    config = load_config(SHIPPED, {preset.key_variable: "sk-its-own"})
    (destination,) = plan(config, f"{preset.name.upper()}/org/Model", CHAT, None).destinations
    assert (destination.model, destination.provider.api_keys) == ("org/Model", ("sk-its-own",))
    assert destination.provider.base_url in preset.urls.values()
    assert config.secrets == ("sk-its-own",)


def test_a_file_that_does_not_ask_for_presets_keeps_its_meaning(load):
    config = load("default_provider: openrouter", DEEPSEEK_API_KEY="sk-deep")
    assert targets(config, "deepseek/v4") == [("openrouter", "deepseek/v4")]
    with pytest.raises(Failure, match="no route"):
        targets(load("routes: []", DEEPSEEK_API_KEY="sk-deep"), "deepseek/v4")


def test_a_preset_comes_after_the_routes_and_before_a_catch_all(load):
    config = load("presets: true\nroutes: [{model: 'groq/*', provider: xai}, {model: '*', provider: ollama}]")
    assert targets(config, "groq/m") == [("xai", "groq/m")]
    assert targets(config, "deepseek/m") == [("deepseek", "m")]
    assert targets(config, "org/m") == [("ollama", "org/m")]


def test_a_provider_with_a_presets_name_takes_its_place(load):
    config = load("presets: true\nproviders: {Groq: {preset: groq, base_url: 'http://gpu:1'}}", GROQ_API_KEY="sk-g")
    provider = plan(config, "groq/m", CHAT, None).destinations[0].provider
    assert (provider.base_url, provider.api_keys) == ("http://gpu:1", ())


def test_a_route_and_its_fallback_may_name_presets(load):
    config = load("routes: {model: m, provider: DeepSeek, fallback: {provider: groq, upstream_model: g}}")
    assert targets(config, "m") == [("deepseek", "m"), ("groq", "g")]
    with pytest.raises(ConfigError, match=r"line 1.*did you mean `deepseek`"):
        load("routes: {model: m, provider: deepsek}")


def test_an_unusable_key_of_an_unused_preset_does_not_stop_the_start(load):
    assert load("presets: true", GROQ_API_KEY="k\u00e9y").presets["groq"].missing_variable == "GROQ_API_KEY"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("deepsek/deepseek-v4-pro", "deepseek/deepseek-v4-pro"),
        ("deepseek-v4-pro", "deepseek/deepseek-v4-pro"),
        ("groq:llama", "groq/llama"),
        ("my-codr", "my-coder"),
        ("cluade-opus-5", "claude-opus-5"),
    ],
)
def test_a_mistyped_model_gets_the_nearest_name(load, typed, meant):
    config = load("presets: true\nroutes: [{model: my-coder, provider: groq}, {model: 'claude-*', provider: groq}]")
    with pytest.raises(Failure, match=f"Did you mean `{meant}`"):
        targets(config, typed)


def test_the_default_model_takes_the_clients_own_names_unless_one_has_an_exact_route(load):
    routes = "routes: [{model: 'claude-*', provider: xai}, {model: gpt-5.5, provider: openai}]"
    config = load(f"presets: true\ndefault_model: groq/big\nfast_model: groq/small\n{routes}")
    assert targets(config, "claude-opus-5") == [("groq", "big")]
    assert targets(config, "claude-haiku-5") == [("groq", "small")]
    assert targets(config, "gpt-5.5") == [("openai", "gpt-5.5")]
    assert targets(config, "openai/gpt-5.4-mini") == [("openai", "gpt-5.4-mini")]
