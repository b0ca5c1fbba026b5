import anthropic.types
import openai.types
import pytest

from crosswire.addon.config import load_config
from crosswire.addon.gateway import codex_catalogue
from crosswire.addon.gateway.catalogue import Catalogue
from crosswire.addon.provider.profile import issuer
from crosswire.addon.routing.routes import plan
from crosswire.translation import Failure
from crosswire.translation.registry import WIRES
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

ROUTES = r"""
providers: {claude: {preset: anthropic}, local: {preset: ollama, context_window: 32768}}
routes:
  - {model: "anthropic/*", provider: claude, upstream_model: '\1'}
  - {model: "small[1m]", provider: local, upstream_model: qwen3, max_output_tokens: 99}
  - {model: "o3", request_protocol: openai_responses, provider: claude}
  - {model: "own", provider: original, fallback: [{provider: local, upstream_model: qwen3}]}
  - {model: "only-own", provider: original}
"""


def catalogue(config, protocol, loaded_window=None):
    return Catalogue(config, WIRES[protocol], lambda _: loaded_window)


def list_models(config, protocol):
    return WIRES[protocol].write_model_list(catalogue(config, protocol).models())


@pytest.fixture
def load(tmp_path):
    def load(more=""):
        (tmp_path / "routes.yaml").write_text(ROUTES + more)
        return load_config(tmp_path / "routes.yaml", {})

    return load


def targets(config, model, protocol=CHAT, addressed=None):
    return [(each.provider.name, each.model) for each in plan(config, model, protocol, addressed).destinations]


def test_names_match_in_any_case_and_brackets_are_literal(load):
    assert targets(load(), "Anthropic/Claude-X") == [("claude", "Claude-X")]
    assert targets(load(), "SMALL[1m]") == [("local", "qwen3")]


def test_a_protocol_mismatch_names_the_route_and_never_falls_to_the_default(load):
    with pytest.raises(Failure, match="route `o3`") as caught:
        targets(load("default_provider: local"), "o3")
    assert caught.value.status == 400


def test_an_unrouted_model_is_refused_with_the_list_of_routes(load):
    config = load("default_provider: {anthropic_messages: local}")
    assert targets(config, "other", MESSAGES) == [("local", "other")]
    with pytest.raises(Failure, match=r"anthropic/\*, small") as caught:
        targets(config, "other")
    assert caught.value.status == 404


def test_demo_beats_every_pattern_but_not_its_own_name(load):
    assert targets(load("  - {model: '*', provider: claude}"), "demo") == [("demo", "demo")]
    assert targets(load("  - {model: demo, provider: claude}"), "demo") == [("claude", "demo")]


def test_original_needs_an_address_and_a_network(load):
    vendor = "https://api.openai.com/v1"
    assert targets(load(), "own", addressed=vendor) == [("original", "own"), ("local", "qwen3")]
    assert targets(load(), "own") == [("local", "qwen3")]
    with pytest.raises(Failure, match="offline"):
        targets(load("offline: true"), "only-own", RESPONSES, vendor)


def test_the_issuer_tag_is_a_stored_format():
    assert issuer("https://API.openai.com:443/v1") == "934d38a3" != issuer("https://api.openai.com:8443")


def test_model_lists_have_the_sdks_shapes_and_real_limits(load):
    listed = [anthropic.types.ModelInfo.model_validate(each) for each in list_models(load(), MESSAGES)["data"]]
    limits = {model.id: (model.max_input_tokens, model.max_tokens) for model in listed}
    assert limits["anthropic/claude-haiku-4-5"] == (200_000, 64_000)
    assert limits["small[1m]"] == (32768, 99)
    assert "o3" not in limits
    assert "o3" in [openai.types.Model.model_validate(each).id for each in list_models(load(), CHAT)["data"]]
    assert catalogue(load(), CHAT).model("other") is None


def test_codex_keeps_its_own_default_when_that_has_a_route(load):
    def entries(config):
        return {
            each["slug"]: (each["visibility"], each["context_window"])
            for each in codex_catalogue.list_models(catalogue(config, CHAT))["models"]
        }

    assert entries(load())["small[1m]"] == ("list", 32768)
    assert "demo" not in entries(load())
    remapped = entries(load("default_provider: local"))
    assert remapped["gpt-6.3-astra"] == remapped["small[1m]"] == ("hide", 32768)


@pytest.mark.parametrize(("preset", "families"), [("deepseek", {"demo"}), ("anthropic", {"claude", "demo"})])
def test_a_default_provider_is_not_said_to_have_another_vendors_models(tmp_path, preset, families):
    (tmp_path / "routes.yaml").write_text(f"providers: {{p: {{preset: {preset}}}}}\ndefault_provider: p")
    listed = list_models(load_config(tmp_path / "routes.yaml", {}), CHAT)["data"]
    assert {model["id"].partition("-")[0] for model in listed} == families


@pytest.mark.parametrize(("loaded", "listed"), [(None, 32768), (4096, 4096), (65536, 32768)])
def test_a_local_model_is_listed_with_no_more_than_the_window_it_was_loaded_with(load, loaded, listed):
    assert catalogue(load(), CHAT, loaded).model("small[1m]").context_window == listed
