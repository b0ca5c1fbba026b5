"""A cloud's entry in the routes file: where each model goes, and whose credentials it gets. Nothing is sent."""

import pytest

from crosswire.addon.config import ConfigError, load_config
from crosswire.addon.provider.destination import TokenSource
from crosswire.addon.provider.transport import endpoint
from crosswire.addon.routing.routes import plan
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

RUNTIME = "bedrock-runtime.eu-west-1.amazonaws.com"
MANTLE = "bedrock-mantle.eu-west-1.api.aws"
VARIABLES = {"AWS_DEFAULT_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "p1"}


@pytest.fixture
def resolve(tmp_path):
    def resolve(entry, model="m", **environ):
        path = tmp_path / "routes.yaml"
        path.write_text(f"providers:\n  p: {{{entry}}}\ndefault_provider: p")
        config = load_config(path, environ)
        return plan(config, model, CHAT, None).destinations[0].provider

    return resolve


@pytest.mark.parametrize(
    ("entry", "model", "url"),
    [
        ("preset: bedrock", "eu.anthropic.claude-sonnet-5", f"{RUNTIME}/anthropic/v1/messages"),
        ("preset: bedrock", "global.openai.gpt-5.6", f"{RUNTIME}/openai/v1/responses"),
        ("preset: bedrock", "qwen.qwen3-32b-v1:0", f"{RUNTIME}/openai/v1/chat/completions"),
        (f"preset: bedrock, protocol: {MESSAGES}", "arn:aws:bedrock:x/y", f"{RUNTIME}/anthropic/v1/messages"),
        (f"base_url: 'https://{RUNTIME}'", "anthropic.claude-sonnet-5", f"{RUNTIME}/anthropic/v1/messages"),
        (f"base_url: 'https://{MANTLE}/v1', protocol: {CHAT}", "openai.gpt-oss-20b", f"{MANTLE}/v1/chat/completions"),
        ("preset: bedrock-mantle", "openai.gpt-oss-120b", f"{MANTLE}/v1/responses"),
        ("preset: bedrock-mantle", "openai.gpt-5.5", f"{MANTLE}/openai/v1/responses"),
        (f"preset: bedrock-mantle, protocol: {RESPONSES}", "other", f"{MANTLE}/v1/responses"),
        ("preset: bedrock-mantle", "mistral.devstral-2-123b", f"{MANTLE}/v1/chat/completions"),
        (
            "preset: vertex",
            "zai-org/glm-5-maas",
            "aiplatform.googleapis.com/v1/projects/p1/locations/global/endpoints/openapi/chat/completions",
        ),
    ],
)
def test_the_model_picks_the_api(resolve, entry, model, url):
    found = endpoint(resolve(entry, model, **VARIABLES), "generate")
    assert found.host + found.path == url


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west1"])
def test_vertex_has_the_host_that_the_sdk_has(resolve, region):
    from anthropic import AnthropicVertex

    base = AnthropicVertex(region=region, project_id="p1", access_token="fake").base_url
    wanted = f"{base}projects/p1/locations/{region}/publishers/anthropic"
    assert resolve(f"preset: vertex, project: p1, region: ' {region.upper()}'", "claude-sonnet-5").base_url == wanted
    assert resolve("preset: vertex", "claude-sonnet-5", CLOUD_ML_REGION=region, **VARIABLES).base_url == wanted
    assert resolve(f"base_url: 'https://{base.host}', project: p1", "claude-sonnet-5").base_url == wanted


@pytest.mark.parametrize(
    ("preset", "variable", "value", "path"),
    [
        ("foundry", "ANTHROPIC_FOUNDRY_RESOURCE", "r", "/anthropic/v1/messages"),
        (
            "foundry",
            "ANTHROPIC_FOUNDRY_BASE_URL",
            "https://r.services.ai.azure.com/anthropic/",
            "/anthropic/v1/messages",
        ),
        ("azure", "AZURE_OPENAI_ENDPOINT", "https://r.services.ai.azure.com/", "/openai/v1/responses"),
    ],
)
def test_azure_is_found_by_the_variables_of_its_sdks(resolve, preset, variable, value, path):
    provider = resolve(f"preset: {preset}", **{variable: value})
    assert endpoint(provider, "generate")[:4] == (True, "r.services.ai.azure.com", 443, path)


def test_foundry_logs_in_by_itself_and_azure_when_asked(resolve):
    address = "base_url: 'https://r.services.ai.azure.com'"
    assert resolve(f"preset: foundry, {address}").token_source == TokenSource("azure")
    assert resolve(f"login: azure, {address}").token_source == TokenSource("azure")
    unasked = resolve(address)
    assert (unasked.token_source, unasked.missing_variable) == (None, "AZURE_OPENAI_API_KEY")


def test_a_key_comes_before_the_login_unless_the_login_is_named(resolve):
    environ = VARIABLES | {"AWS_BEARER_TOKEN_BEDROCK": "bedrock-key"}
    with_key = resolve("preset: bedrock", **environ)
    assert (with_key.api_keys, with_key.token_source) == (("bedrock-key",), None)
    for provider in (resolve("preset: bedrock, login: aws", **environ), resolve("preset: bedrock", **VARIABLES)):
        assert (provider.api_keys, provider.missing_variable) == ((), None)
        assert provider.token_source == TokenSource("aws", region="eu-west-1")


def test_a_key_is_signed_for_the_region_in_the_address(resolve):
    assert resolve(f"base_url: 'https://{RUNTIME}'", AWS_REGION="us-east-1").token_source.region == "eu-west-1"


@pytest.mark.parametrize(
    "entry",
    [
        "preset: bedrock, base_url: 'https://gateway.example'",
        "preset: vertex, base_url: 'https://gateway.example'",
        f"base_url: 'http://{RUNTIME}'",
        "preset: bedrock, api_key: []",
        "preset: bedrock, api_key: '${UNSET}'",
    ],
)
def test_the_machines_login_is_not_used_unasked(resolve, entry):
    assert resolve(entry, **VARIABLES).token_source is None


def test_a_cloud_needs_no_entry_where_its_variables_are_set(tmp_path):
    path = tmp_path / "routes.yaml"
    path.write_text("presets: true\ndefault_provider: bedrock-mantle")
    config = load_config(path, VARIABLES | {"CLOUD_ML_REGION": "not a region"})
    presets = config.presets
    assert presets["bedrock"].base_url == f"https://{RUNTIME}/openai/v1"
    assert {"vertex", "azure"}.isdisjoint(presets)
    assert config.providers["bedrock-mantle"].token_source.login == "aws"


@pytest.mark.parametrize(
    ("entry", "variable"),
    [
        ("preset: bedrock", "AWS_REGION"),
        ("preset: vertex", "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("preset: vertex, project: '${MINE}'", "MINE"),
        ("preset: openai, api_key_command: [pass, '${ENTRY}']", "ENTRY"),
    ],
)
def test_an_unset_variable_is_named_and_does_not_stop_the_start(resolve, entry, variable):
    assert resolve(entry).missing_variable == variable


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("preset: bedrock, region: 'a.example/'", "not the id of a region"),
        ("preset: vertex, project: My Project", "not the id of a project"),
        ("preset: bedrock, project: p1", "no use for `project`"),
        ("preset: openai, region: eu", "no use for `region`"),
        ("preset: openai, login: aws", "needs `region`"),
        ("preset: foundry", "add `base_url`, or set ANTHROPIC_FOUNDRY_BASE_URL"),
        (f"preset: vertex, protocol: {RESPONSES}", "has no API for"),
        ("preset: openai, api_key: k, api_key_command: [a]", "either `api_key` or `api_key_command`"),
        ("preset: openai, api_key_command: pass show llm", "a list of a program and its arguments"),
        ("preset: openai, api_key_command: []", "a list of a program and its arguments"),
    ],
)
def test_a_wrong_entry_is_explained_at_its_line(resolve, entry, message):
    with pytest.raises(ConfigError, match=f"2.*{message}"):
        resolve(entry)
