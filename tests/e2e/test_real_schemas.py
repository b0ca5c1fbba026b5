"""Schemas from MCP servers that a real llama.cpp or Ollama rejects, and takes through the proxy."""

import httpx2
import pytest

from tests.support import real_servers
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

pytestmark = real_servers.needs_real_servers

# llama.cpp makes a grammar of the tools only for a template that shows tool calls.
TEMPLATE = """{% for tool in tools or [] %}{{ tool.function | tojson }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
BOOLEANS = [True, False, {"anyOf": [True, {"type": "null"}]}, {"type": "object", "properties": {"b": True}}]
REJECTED = {
    "ollama": [*BOOLEANS, {"type": "string", "required": True}],
    "llamacpp": [
        *BOOLEANS,
        {"type": "array", "items": True},
        {"type": "array", "prefixItems": [{"type": "string"}], "items": False},
        {"type": "string", "pattern": "a+"},
        {"type": "any"},
        {"$ref": "#"},
        {"$ref": "#/$defs/gone"},
    ],
}


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    with (
        real_servers.ollama(tmp_path_factory.mktemp("ollama")) as ollama,
        real_servers.llama_cpp(tmp_path_factory.mktemp("llama"), ollama.gguf(), template=TEMPLATE) as llama_url,
    ):
        yield {"ollama": ollama.url, "llamacpp": llama_url}


@pytest.fixture(scope="module")
def proxy(start_proxy, urls):
    providers = {
        f"{preset}-{spoken}": {"preset": preset, "base_url": url, "protocol": spoken}
        for preset, url in urls.items()
        for spoken in (CHAT, RESPONSES, MESSAGES)
    }
    routes = [{"model": name, "provider": name, "upstream_model": real_servers.MODEL} for name in providers]
    return start_proxy({"offline": True, "providers": providers, "routes": routes})


def post(url, model, schemas):
    properties = {f"p{number}": schema for number, schema in enumerate(schemas)}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": properties}}}
    body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}], "tools": [tool]}
    return httpx2.post(f"{url}/v1/chat/completions", json=body, timeout=60)


@pytest.mark.parametrize("preset", REJECTED)
def test_the_server_itself_rejects_each_schema(urls, preset):
    assert {post(urls[preset], real_servers.MODEL, [schema]).status_code for schema in REJECTED[preset]} == {400}


@pytest.mark.parametrize("spoken", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize("preset", REJECTED)
def test_the_server_takes_them_all_through_the_proxy(proxy, preset, spoken):
    reply = post(proxy.url, f"{preset}-{spoken}", REJECTED[preset])
    assert reply.status_code == 200, reply.text
