"""What each spelling in routes.yaml means."""

import json
from pathlib import Path
from typing import get_type_hints

import jsonschema
import pytest
import yaml

from crosswire.addon.config import ConfigError, json_schema, load_config
from crosswire.addon.config.models import ProviderSection, Settings, TimeoutsSection
from crosswire.addon.provider.destination import Timeouts


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "routes.yaml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "routes.yaml", {})

    return load


@pytest.fixture
def setting(load):
    def setting(key, text):
        config = load(f"routes:\n- model: m\n  provider: demo\n  {key}: {text}")
        return config.routes[0].choices[0].settings[key]

    return setting


@pytest.mark.parametrize(
    ("text", "size"),
    [
        *[(text, 128_000) for text in ("128000", "128k", "128K", "128 k", "128,000", "'128,000'", "128_000")],
        *[("1M", 1_000_000), ("1,048,576", 1_048_576), ("1.05m", 1_050_000), ("32.7k", 32_700)],
    ],
)
def test_a_size_may_be_written_as_vendors_write_it(setting, text, size):
    assert setting("context_window", text) == setting("max_output_tokens", text) == size


@pytest.mark.parametrize("text", ["128.000", "1,5M", "12,80", "0k", "-1k", "1000M", "128kb", "k", "1.0485765M"])
def test_an_ambiguous_or_impossible_size_is_not_guessed_at(setting, text):
    with pytest.raises(ConfigError, match=r"line 4: `context_window` must be .* such as 128000, 128k or 1M"):
        setting("context_window", text)


def test_a_size_that_a_comma_cuts_in_two_is_explained(load):
    with pytest.raises(ConfigError, match=r"line 1: inside \{ \} a comma ends the value"):
        load("routes: [{model: m, provider: demo, context_window: 128,000}]")


@pytest.mark.parametrize("name", ["no", "on", "1.10", "010", "1:30", "2027-01-02", "gpt-?", "qwen3:8b", ":free", "="])
def test_a_name_stays_as_typed(load, name):
    assert load(f"routes: [{{model: {name}, provider: demo}}]").routes[0].label == name


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("no", False), ("Yes", True), ("'no'", "no"), ("on", "on"), ("off", "off"), ("~", None), ("", None)],
        *[("1.10", 1.1), ("1e3", 1000.0), ("-.5", -0.5), ("12", 12), ("'12'", "12"), ("010", "010"), ("0x1F", "0x1F")],
        *[("1:30", "1:30"), ("1_000", "1_000"), (".inf", ".inf"), ("[::1]", ["::1"]), ('{"a":1}', {"a": 1})],
        *[
            ("[&a.b 1, *a.b, &a.b 2, *a.b]", [1, 1, 2, 2]),
            ("{<<: [{a: 1}, {a: 2, b: 2}], c: 3}", {"c": 3, "a": 1, "b": 2}),
        ],
    ],
)
def test_a_free_value_is_typed_by_its_spelling(setting, text, value):
    assert repr(setting("extra_body", f"\n    free: {text}")) == repr({"free": value})


def test_json_indented_with_tabs_is_read(load):
    assert load(json.dumps({"routes": [{"model": "m", "provider": "demo"}]}, indent="\t")).routes[0].label == "m"


def test_a_merged_key_yields_to_the_mappings_own_in_any_spelling(load):
    config = load("providers:\n  a: &a {preset: groq, API-Key: one, images: off}\n  b: {<<: *a, api_key: two}")
    assert (config.providers["b"].api_keys, config.providers["b"].settings) == (("two",), {"images": False})


def test_a_second_merge_key_is_an_error(load):
    with pytest.raises(ConfigError, match="line 6: `<<` is given twice"):
        load("providers:\n  a: &a {preset: ollama}\n  b: &b {images: off}\n  c:\n    <<: *a\n    <<: *b")


def test_a_value_that_contains_itself_is_an_error(load):
    with pytest.raises(ConfigError, match="contains itself"):
        load("routes: &all [*all]")


def test_a_section_can_be_built_by_code():
    section = ProviderSection(preset="groq", images=False, context_window=8000, efforts=["low"])
    assert section.given_settings() == {"images": False, "context_window": 8000, "efforts": ["low"]}


def test_the_json_schema_takes_the_short_forms_and_no_unknown_key():
    jsonschema.Draft202012Validator.check_schema(json_schema())
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.validate(yaml.safe_load((Path(__file__).parents[3] / "routes.yaml").read_text()))
    route = {"model": "m", "provider": "a", "context_window": "128k", "efforts": "low", "fallback": {"provider": "b"}}
    validator.validate({"routes": [route], "default_provider": "a"})
    for mistake in {"modle": "m"}, {"efforts": "hihg"}, {"context_window": "big"}, {"images": "maybe"}:
        assert not validator.is_valid({"routes": [route | mistake]})
    assert not validator.is_valid({"store_days": 0})


def test_the_docs_list_every_word_that_a_setting_takes():
    rows = (Path(__file__).parents[3] / "docs/configuration.md").read_text().splitlines()
    properties = Settings.model_json_schema()["properties"]
    words = {name: each["anyOf"][0]["enum"] for name, each in properties.items() if "enum" in each["anyOf"][0]}
    assert words["limit_field"] == ["max_tokens", "max_completion_tokens"]
    for name, choices in words.items():
        [row] = [row for row in rows if row.startswith(f"| `{name}` |")]
        assert [word for word in choices if f"`{word}`" not in row] == [], name


def test_every_timeout_can_be_set():
    assert TimeoutsSection.model_fields.keys() == get_type_hints(Timeouts).keys()
