"""Real model servers answer each client protocol, in each protocol that they serve. .ci/local-servers runs this.

For a server of your own, CROSSWIRE_REAL_SERVER names its base URL, and CROSSWIRE_REAL_PRESET (llamacpp),
CROSSWIRE_REAL_MODEL (any) and CROSSWIRE_REAL_PROTOCOLS (all three) describe it.
"""

import json
import os
from typing import NamedTuple

import anthropic
import pytest

from tests.support import real_servers
from tests.support.local_clients import ask, assistant, user
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.real_servers import needs_real_servers

OWN_SERVER = os.environ.get("CROSSWIRE_REAL_SERVER")
SPOKEN = os.environ.get("CROSSWIRE_REAL_PROTOCOLS", "").split() or PROTOCOLS
TURNS = [
    user("What is the capital of Italy?"),
    assistant("The capital of Italy is Rome."),
    user("What is the capital of France?"),
]
SCHEMA = {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"], "additionalProperties": False}
HONOURS_JSON = {"ollama": (CHAT, RESPONSES), "llamacpp": (CHAT,)}
SERVERS = [
    pytest.param("ollama", marks=needs_real_servers),
    pytest.param("llamacpp", marks=needs_real_servers),
    pytest.param("own", marks=pytest.mark.skipif(not OWN_SERVER, reason="set CROSSWIRE_REAL_SERVER")),
]

each_endpoint = pytest.mark.parametrize("spoken", SPOKEN)


class Server(NamedTuple):
    preset: str
    url: str
    model: str = real_servers.MODEL


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real_servers.ollama(tmp_path_factory.mktemp("ollama")) as running:
        yield running


@pytest.fixture(scope="module", params=SERVERS)
def server(request, tmp_path_factory):
    if request.param == "own":
        preset = os.environ.get("CROSSWIRE_REAL_PRESET", "llamacpp")
        yield Server(preset, OWN_SERVER, os.environ.get("CROSSWIRE_REAL_MODEL", "any"))
    elif request.param == "ollama":
        yield Server("ollama", request.getfixturevalue("ollama").url)
    else:
        with real_servers.llama_cpp(tmp_path_factory.mktemp("llama"), request.getfixturevalue("ollama").gguf()) as url:
            yield Server("llamacpp", url)


@pytest.fixture(scope="module")
def proxy(start_proxy, server):
    entry = {"preset": server.preset, "base_url": server.url, "extra_body": {"temperature": 0}}
    providers = {name: entry | {"protocol": name} for name in SPOKEN}
    routes = [{"model": name, "provider": name, "upstream_model": server.model} for name in SPOKEN]
    return start_proxy({"offline": True, "providers": providers, "routes": routes})


@pytest.mark.parametrize("stream", [False, True])
@each_endpoint
@pytest.mark.parametrize("client", PROTOCOLS)
def test_a_real_model_answers(proxy, client, spoken, stream):
    heard = ask(client, proxy.url, spoken, TURNS, stream=stream, limit=40)
    assert "Paris" in heard.text and 0 < heard.output_tokens <= 40
    assert not heard.truncated


@each_endpoint
def test_a_real_overflow_makes_claude_code_compact(proxy, spoken):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        ask(MESSAGES, proxy.url, spoken, [user("many words " * 150_000)])


@pytest.mark.parametrize("stream", [False, True])
@each_endpoint
def test_a_reply_that_reaches_its_limit_is_truncated(proxy, spoken, stream):
    assert ask(RESPONSES, proxy.url, spoken, [user("Tell a very long story.")], stream=stream, limit=16).truncated


@each_endpoint
def test_a_schema_binds_the_reply_on_the_endpoints_that_the_presets_trust(proxy, server, spoken):
    if spoken not in HONOURS_JSON.get(server.preset, ()):
        pytest.skip("the demand is a listed loss here")
    demand = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA}}
    assert json.loads(ask(CHAT, proxy.url, spoken, TURNS, limit=40, response_format=demand).text) == {"n": 7}
    assert ask(CHAT, proxy.url, spoken, TURNS, response_format={"type": "json_object"}).text.startswith("{")
