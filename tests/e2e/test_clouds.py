"""The clouds through a real mitmweb, with their real login libraries, beside what their official SDKs send."""

import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from tests.support.clouds import AWS_SESSION_TOKEN, AZURE_SECRET, Cloud, signed_url
from tests.support.outcomes import plain_client
from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, question
from tests.support.web import Web

CLAUDE = "claude-sonnet-5"
HELLO = {"max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
KEY = "fake-cloud-key"
CLIENT_REQUESTS = Path(__file__).parents[3] / "shared" / "client-requests"


@pytest.fixture(scope="module")
def running_cloud(authority):
    with Cloud(authority) as cloud:
        yield cloud


@pytest.fixture
def cloud(running_cloud):
    running_cloud.reset()
    return running_cloud


@pytest.fixture(scope="module")
def proxy(start_proxy, running_cloud, tmp_path_factory):
    aws = {"preset": "bedrock", "region": "eu-west-1", "login": "aws"}
    google = {"preset": "vertex", "project": "p1", "region": "us-east5", "login": "google"}
    entra = {"preset": "foundry", "login": "azure"}
    prints_a_token = [sys.executable, "-Sc", "import os; print('printed-' + os.urandom(8).hex())"]
    providers = {
        "aws": aws,
        "google": google,
        "entra": entra,
        "entra-openai": {"preset": "azure", "login": "azure", "login_scope": "https://other.example/.default"},
        "command": {"preset": "bedrock", "api_key_command": prints_a_token},
        "bedrock": {"preset": "bedrock", "api_key": KEY},
        "mantle": {"preset": "bedrock-mantle", "api_key": KEY},
        "foundry": {"preset": "foundry", "api_key": KEY},
        "own-beta": {"preset": "bedrock", "api_key": KEY, "headers": {"anthropic-beta": "new-2027-01-01"}},
        "new-google": google,
        "refused-google": google,
        "refused-entra": entra,
    }
    routes = [{"model": f"{name}/*", "provider": name, "upstream_model": r"\1"} for name in providers]
    routes.append({"model": CLAUDE, "provider": "refused-google", "fallback": {"provider": "foundry"}})
    config = {
        "offline": True,
        "providers": {name: entry | {"base_url": running_cloud.url} for name, entry in providers.items()},
        "routes": routes,
    }
    environment = running_cloud.environment(tmp_path_factory.mktemp("credentials"))
    return start_proxy(config, program="mitmweb", env=environment)


@pytest.fixture
def http(authority):
    with httpx2.Client(verify=ssl.create_default_context(cafile=authority.ca), trust_env=False) as client:
        yield client


def ask(proxy, model, protocol=MESSAGES, **fields):
    with plain_client() as client:
        return client.post(proxy.url + PATHS[protocol], json=question(protocol, model, **fields))


def assert_same(ours, official, *headers):
    assert (ours.path, ours.body) == (official.path, official.body)
    for name in ("content-type", "authorization", "x-api-key", *headers):
        assert ours.headers.get(name) == official.headers.get(name), name


def official_claude(name, cloud, http, token):
    if name == "google":
        place = {"region": "us-east5", "project_id": "p1", "base_url": f"{cloud.url}/v1"}
        return anthropic.AnthropicVertex(access_token=token, http_client=http, **place)
    common = {"base_url": f"{cloud.url}/anthropic", "http_client": http}
    if name == "mantle":
        return anthropic.AnthropicBedrockMantle(api_key=KEY, aws_region="eu-west-1", **common)
    if name == "entra":
        return anthropic.AnthropicFoundry(azure_ad_token_provider=lambda: token, **common)
    return anthropic.AnthropicFoundry(api_key=KEY, **common)


@pytest.mark.parametrize("call", ["whole", "stream", "count"])
@pytest.mark.parametrize("name", ["google", "mantle", "foundry", "entra"])
def test_claude_is_asked_as_its_sdk_asks(proxy, cloud, http, name, call):
    def use(client, model):
        if call == "count":
            assert client.messages.count_tokens(model=model, messages=HELLO["messages"]).input_tokens == 7707
        elif call == "stream":
            assert list(client.messages.create(model=model, stream=True, **HELLO))[-1].type == "message_stop"
        else:
            assert client.messages.create(model=model, **HELLO).content[0].text == "Hello from the cloud."

    use(anthropic.Anthropic(base_url=proxy.url, api_key="none", http_client=http), f"{name}/{CLAUDE}")
    use(official_claude(name, cloud, http, cloud.requests[0].token), CLAUDE)
    assert_same(*cloud.requests, "anthropic-version", "anthropic-beta")


def test_an_older_claude_on_vertex_gets_the_older_version(proxy, cloud):
    ask(proxy, "google/claude-sonnet-4-5@20250929", CHAT).raise_for_status()
    assert cloud.requests[0].path.endswith("/anthropic/models/claude-sonnet-4-5@20250929:rawPredict")
    assert cloud.requests[0].body["anthropic_version"] == "vertex-2023-10-16"


def test_a_models_name_stays_one_step_of_the_path(proxy, cloud):
    ask(proxy, "google/claude/x?y").raise_for_status()
    assert cloud.requests[0].path.endswith("/models/claude%2Fx%3Fy:rawPredict")


@pytest.mark.parametrize("model", ["openai.gpt-5.6", "qwen.qwen3-32b-v1:0"])
def test_bedrocks_other_models_are_asked_as_openais_sdk_asks(proxy, cloud, http, model):
    def use(client, name):
        if "gpt" in model:
            client.responses.create(model=name, input="Hello", store=False)
        else:
            client.chat.completions.create(model=name, messages=HELLO["messages"])

    use(openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="none", http_client=http), f"bedrock/{model}")
    place = {"base_url": f"{cloud.url}/openai/v1", "aws_region": "eu-west-1"}
    use(openai.BedrockOpenAI(api_key=KEY, http_client=http, **place), model)
    assert_same(*cloud.requests)


@pytest.mark.parametrize("call", ["generate_content", "generate_content_stream", "count_tokens"])
def test_gemini_on_vertex_is_asked_as_googles_sdk_asks(proxy, cloud, http, call):
    def use(client, model):
        list(getattr(client.models, call)(model=model, contents="Hello"))

    options = {"base_url": proxy.url, "httpx_client": http}
    use(genai.Client(vertexai=False, api_key="none", http_options=options), "google/gemini-3-flash")
    credentials = Credentials(cloud.requests[0].token, quota_project_id="billed")
    place = {"project": "p1", "location": "us-east5", "http_options": options | {"base_url": cloud.url}}
    use(genai.Client(vertexai=True, credentials=credentials, **place), "gemini-3-flash")
    assert_same(*cloud.requests, "x-goog-user-project", "x-goog-api-key")


@pytest.mark.parametrize("client", PROTOCOLS)
@pytest.mark.parametrize("model", [f"aws/{CLAUDE}", "aws/zai.glm-5", f"google/{CLAUDE}", "google/gemini-3-flash"])
def test_one_entry_serves_each_client_in_each_of_its_protocols(proxy, cloud, client, model):
    reply = ask(proxy, model, client, stream=True)
    assert reply.status_code == 200
    assert "cloud." in reply.text


def test_aws_credentials_become_a_key_for_the_region(proxy, cloud):
    ask(proxy, f"aws/global.anthropic.{CLAUDE}").raise_for_status()
    ask(proxy, "aws/zai.glm-5").raise_for_status()
    claude, other = cloud.requests
    assert (claude.path, other.path) == ("/anthropic/v1/messages", "/openai/v1/chat/completions")
    assert "authorization" not in claude.headers
    assert other.headers["authorization"] == f"Bearer {claude.headers['x-api-key']}"
    assert all(part in signed_url(claude.token) for part in ("AKIDFAKE/", "/eu-west-1/bedrock/", AWS_SESSION_TOKEN))


def test_an_entra_token_is_a_bearer_token_for_the_scope(proxy, cloud):
    ask(proxy, "entra-openai/gpt-5").raise_for_status()
    (request,) = cloud.requests
    assert (request.path, "api-key" in request.headers) == ("/openai/v1/responses", False)
    assert request.headers["authorization"].startswith("Bearer issued-token-")
    assert [form["scope"] for form in cloud.logins] == ["https://other.example/.default"]


def test_requests_that_come_together_share_one_login(proxy, cloud):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: ask(proxy, f"new-google/{CLAUDE}"), range(8)))
    assert {reply.status_code for reply in replies} == {200}
    assert len(cloud.logins) == 1


@pytest.mark.parametrize(("name", "status"), [("google", 401), ("entra", 401), ("command", 403)])
def test_a_rejected_token_is_replaced(proxy, cloud, name, status):
    cloud.reject = lambda request: request.token == cloud.requests[0].token and status
    assert ask(proxy, f"{name}/{CLAUDE}").status_code == 200
    assert len(cloud.requests) == 2


@pytest.mark.parametrize("name", ["aws", "google", "entra", "command"])
def test_a_token_is_hidden_wherever_a_key_is(proxy, cloud, name):
    web = Web(proxy)
    web.clear()
    cloud.reject = lambda request: 401
    reply = ask(proxy, f"{name}/{CLAUDE}")
    flow = web.finished()
    raw = web.view(flow, "response", "provider raw")
    assert "The token [hidden] is not valid" in reply.text
    assert "The token [hidden] is not valid" in raw
    saved = web.http.get("/flows/dump").content.decode("latin-1")
    shown = reply.text + raw + saved + proxy.log + web.http.get("/events").text
    for secret in (AWS_SESSION_TOKEN, AZURE_SECRET, *(request.token for request in cloud.requests)):
        assert secret not in shown


@pytest.mark.parametrize(("name", "advice"), [("google", "gcloud auth application-default"), ("entra", "az login")])
def test_a_failed_login_says_what_to_do(proxy, cloud, name, advice):
    cloud.refuses_logins = True
    reply = ask(proxy, f"refused-{name}/{CLAUDE}")
    assert reply.status_code == 400
    assert advice in reply.json()["error"]["message"]
    assert AZURE_SECRET not in reply.text + proxy.log
    assert not cloud.requests


def test_a_failed_login_falls_back_and_its_count_is_estimated(proxy, cloud):
    cloud.refuses_logins = True
    assert ask(proxy, CLAUDE).status_code == 200
    with plain_client() as client:
        counted = client.post(f"{proxy.url}/v1/messages/count_tokens", json=HELLO | {"model": CLAUDE})
    assert counted.json()["input_tokens"] > 0
    assert [request.token for request in cloud.requests] == [KEY]
    proxy.wait_for_log("could not log in to the provider `refused-google`")


def test_bedrock_gets_only_the_betas_and_fields_that_it_takes(proxy, cloud):
    schema = {"type": "object", "properties": {"colour": {"type": "string"}}}
    body = HELLO | {
        "model": f"own-beta/{CLAUDE}",
        "inference_geo": "us",
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "scope": "global"}}],
        "tools": [{"name": "paint", "input_schema": schema, "strict": True}],
        "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": schema}},
    }
    betas = "claude-code-20250219, advanced-tool-use-2025-11-20,context-1m-2025-08-07"
    with plain_client() as client:
        client.post(proxy.url + PATHS[MESSAGES], json=body, headers={"anthropic-beta": betas}).raise_for_status()
    (sent,) = cloud.requests
    assert sent.headers["anthropic-beta"] == "new-2027-01-01,tool-search-tool-2025-10-19,context-1m-2025-08-07"
    assert "inference_geo" not in sent.body
    assert sent.body["tools"] == [{"name": "paint", "input_schema": schema}]
    assert sent.body["output_config"] == {"effort": "low"}
    assert sent.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert "colour" in sent.body["system"][-1]["text"]


@pytest.mark.skipif(not CLIENT_REQUESTS.is_dir(), reason="needs the recorded client requests")
@pytest.mark.parametrize("name", ["bedrock", "mantle", "google", "foundry"])
def test_claude_codes_requests_need_no_beta_that_was_left_out(proxy, cloud, name):
    for recording in ("turn1", "turn4", "interactive-turn2", "toolsearch"):
        recorded = json.loads((CLIENT_REQUESTS / f"claude-{recording}.json").read_text())
        body = recorded["body"] | {"model": f"{name}/{recorded['body']['model']}"}
        headers = {"anthropic-beta": recorded["headers"]["anthropic-beta"]}
        with plain_client() as client:
            client.post(proxy.url + PATHS[MESSAGES], json=body, headers=headers).raise_for_status()
        sent = cloud.requests[-1]
        assert "claude-code" not in sent.headers["anthropic-beta"]
        assert "diagnostics" not in sent.body
        assert all(message.keys() == {"role", "content"} for message in sent.body["messages"])
        assert {message["role"] for message in sent.body["messages"]} <= {"user", "assistant"}
        assert b'"cache_control"' in json.dumps(sent.body).encode()
