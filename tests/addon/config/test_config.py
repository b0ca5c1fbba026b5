from dataclasses import fields
from pathlib import Path

import pytest

from crosswire.addon.config import PLACEHOLDER_KEY, ConfigError, json_schema, load_config
from crosswire.addon.config.models import Settings
from crosswire.addon.provider.profile import Profile
from crosswire.translation import Target
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

KEY = "sk-very-secret-0123456789"
CLEAN = "providers:\n  mine:\n    preset: deepseek\n    api_key: ${KEY}\noffline: true\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **environ):
        path = tmp_path / "routes.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(path, environ)

    return load


def test_the_shipped_file_loads_with_no_keys_set():
    config = load_config(Path(__file__).parents[3] / "routes.yaml", {})
    missing = {name: provider.missing_variable for name, provider in config.presets.items()}
    assert missing.items() >= {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "ollama": None}.items()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "  \r\n"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("preset: deepseek", "Preset: ' DeepSeek '").replace("api_key", "API-Key").replace("true", "Yes"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, text):
    config = load(text, KEY=f"{KEY}\n")
    assert config.providers == load(CLEAN, KEY=KEY).providers
    assert (config.providers["mine"].api_keys, config.offline) == ((KEY,), True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing yet.\n", "the file is empty"),
        ("access_keys: Off", "line 1: `access_keys` is not a switch"),
        ("store: false", "line 1: `store` is not a switch"),
        ("store_megabytes: 1e308", "line 1: `store_megabytes` must be a positive number"),
        ("routes:\n- model: \u201cgpt-*\u201d\n  provider: demo", "line 2: `model` is in curly quotes"),
        ("routes: [{model: 'a*', provider: demo, upstream_model: $1}]", "`upstream_model` takes no variable"),
        ("providers: {a: {preset: azure, base_url: 'https://<name>.example'}}", "not a valid name or address"),
        ("providers: {a: {preset: vllm, base_url: 'http://127.0.0..1:8000'}}", "not a valid name or address"),
        ("offline: true\nrouts: []", "line 2: unknown key `routs`; did you mean `routes`?"),
        ("providers:\n  a: {protocol: anthropic}", "did you mean `anthropic_messages`?"),
        (CLEAN + "default_provider: mime", "line 6: unknown provider `mime`; did you mean `mine`?"),
        ("offline: true\nOffline: false", "line 2: this key is already set at line 1"),
        (f"providers:\n\ta: {KEY}", "line 2: invalid YAML: indent with spaces"),
        (f"providers:\n  a: {{api_key:{KEY}}}", "line 2: unknown key;"),
        (f"providers:\n  a:\n    api_key: *{KEY}", "line 3: invalid YAML"),
        (f'providers:\n  a:\n    api_key: "{KEY}', "invalid YAML"),
        (f'providers:\n  a: {{preset: groq, api_key: "{KEY}\\r\\nx: y"}}', "holds a line break"),
        ('providers:\n  a: {preset: groq, headers: {x-a: "1\\nx: y"}}', "holds a line break"),
        ("providers:\n  a: {preset: groq, headers: {Content-Length: 1}}", "not the name of a header"),
        (f"providers:\n  a: {{preset: groq, base_url: 'https://me:{KEY}@a.example'}}", "no credentials"),
        ("providers:\n  a: {preset: groq, base_url: a.example}", "starts with https://"),
        ("providers:\n  a: {preset: groq, api_key: $GROQ}", "write a variable as ${NAME}"),
        ("providers:\n  a: {preset: azure}", "add `base_url`"),
        ("providers:\n  demo: {preset: groq}", "built-in provider"),
        ("routes:\n- {model: a, provider: demo, upstream_model: '\\1'}", "line 2: `upstream_model` does not fit"),
        ("routes:\n- {provider: demo}", "either `model` or `model_regex`"),
        ("access_keys:\n- ${UNSET}", "needs the environment variable UNSET"),
        ("routes:\n- model: m\n", "line 2: `provider` is missing"),
        ("routes:\n- model: *\n", "line 2: invalid YAML: put a value that starts with * in quotes"),
        ("providers:\n  a:\n    headers:\n      x-a: 1\n      x-b:\n", "line 5: `headers` needs one value"),
        ("providers:\n  a:\n    efforts:\n    - low\n    - hihg\n", "line 5: unknown efforts `hihg`; did you mean"),
        ("providers:\n  a:\n    timeouts:\n      idle: 5s\n", "line 4: `idle` must be a positive number"),
        ("providers:\n  a:\n    extra_body:\n      x: 1\n      x: 2\n", "line 5: this key is already set at line 4"),
        ("offline: no\ndefault_provider: dmo\n", "line 2: unknown provider `dmo`"),
        ("store_days: -1", "a positive number"),
        ("```yaml\noffline: true\n```", "line 1: invalid YAML: remove the ```"),
    ],
)
def test_an_error_names_the_place_and_the_cause_but_no_key(load, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert "routes.yaml, line" in str(caught.value)
    assert message in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "protocol", "base_url"),
    [
        ("https://A.example/v1/chat/completions/", CHAT, "https://a.example/v1"),
        ("https://api.deepseek.com/anthropic/", MESSAGES, "https://api.deepseek.com/anthropic"),
        ("https://api.openai.com/v1/", RESPONSES, "https://api.openai.com/v1"),
    ],
)
def test_the_address_can_tell_the_protocol(load, url, protocol, base_url):
    provider = load(f"providers:\n  a:\n    base_url: {url}").providers["a"]
    assert (provider.protocol, provider.base_url) == (protocol, base_url)


def test_a_vendors_key_never_goes_unasked_to_another_host(load):
    config = load("providers:\n  a: {preset: openai, base_url: 'https://a.example'}", OPENAI_API_KEY=KEY)
    assert config.providers["a"].api_keys == ()


def test_values_are_typed_by_their_key(load):
    config = load("routes:\n- {model: 3.10, provider: demo, extra_body: {a: no, b: 'no', c: [.5, 2027-01-02]}}")
    assert config.routes[0].label == "3.10"
    assert config.routes[0].choices[0].settings == {"extra_body": {"a": False, "b": "no", "c": [0.5, "2027-01-02"]}}


def test_every_secret_is_listed_and_none_is_in_the_repr(load):
    text = CLEAN + "access_keys: door-key\nstore: redis://:hunter2@db\n"
    config = load(text + "routes:\n- {model: a, provider: mine, headers: {x-team: 'of ${TEAM}'}}", KEY=KEY, TEAM="blue")
    assert config.secrets == (KEY, "door-key", "hunter2", "blue")
    assert not any(secret in repr(config) for secret in config.secrets)


def test_only_known_hosts_are_decrypted(load):
    config = load("providers:\n  a: {preset: ollama}\nintercept: [LLM.example]\ndefault_provider: a")
    assert config.decrypts("api.deepseek.com", 443) and config.decrypts("llm.example", 8443)
    assert config.decrypts("127.0.0.1", 11434)
    assert not config.decrypts("127.0.0.1", 22) and not config.decrypts("github.com", 443)
    assert config.sends_to("127.0.0.1") and not config.sends_to("api.openai.com")


def test_original_counts_as_used_wherever_it_is_chosen(load):
    assert not load(CLEAN).uses_original
    for text in ("default_provider: original", "routes: {model: a, provider: demo, fallback: {provider: original}}"):
        assert load(text).uses_original and load(text).sends_to("api.openai.com")


def test_the_clients_placeholder_is_no_key(load):
    config = load("providers: {a: {preset: openai}}", OPENAI_API_KEY=PLACEHOLDER_KEY)
    assert config.providers["a"].missing_variable == "OPENAI_API_KEY"


def test_the_store_is_found_beside_the_file(load, tmp_path):
    config = load("store: data/s.db\nstore_megabytes: 2")
    assert (config.store, config.store_bytes) == (str(tmp_path / "data/s.db"), 2 * 2**20)


def test_each_setting_is_a_profile_field_and_is_documented():
    assert Settings.model_fields.keys() - {each.name for each in (*fields(Profile), *fields(Target))} == {"dialect"}
    docs = (Path(__file__).parents[3] / "docs/configuration.md").read_text()
    assert [name for name in (*Settings.model_fields, *json_schema()["properties"]) if f"`{name}`" not in docs] == []


def test_a_key_in_an_addresss_query_is_a_secret(load):
    text = "providers: {a: {preset: vllm, base_url: 'http://[::1]:8000/v1?api-version=2026&key=${KEY}'}}"
    assert load(text, KEY=KEY).secrets == (KEY,)
