import asyncio
import copy

import pytest

from crosswire.addon.provider.auth import Logins
from crosswire.addon.provider.prepare import prepare
from crosswire.addon.provider.presets import PRESETS
from crosswire.addon.provider.transport import endpoint
from crosswire.protocol import jsonio
from crosswire.translation import Exchange, new_context
from crosswire.translation.losses import Losses
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES

USER = {"role": "user", "content": "Hi"}
CALL = {"role": "assistant", "tool_calls": [{"id": "call_1", "function": {"name": "f", "arguments": "{}"}}]}
RESULT = {"role": "tool", "tool_call_id": "call_1", "content": "1"}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in "fg"]
ASK = {
    MESSAGES: {"messages": [USER], "max_tokens": 128000, "temperature": 0.5, "output_config": {"effort": "xhigh"}},
    CHAT: {"messages": [USER], "max_tokens": 128000, "temperature": 0.5, "reasoning_effort": "xhigh"},
}
# The clouds with several APIs have tests of their own.
PLAIN_PRESETS = [name for name, preset in PRESETS.items() if "apis" not in preset.cloud]
# The model, the URL, and the fields that are particular to it.
EXPECTED = {
    "openai": (
        "o3",
        "api.openai.com:443/v1/responses",
        {"max_output_tokens": 100000, "reasoning.effort": "high", "temperature": None},
    ),
    "azure": (
        "gpt-4o",
        "r.openai.azure.com:443/openai/v1/responses",
        {"max_output_tokens": 16384, "reasoning": None, "temperature": 0.5},
    ),
    "anthropic": (
        "claude-haiku-4-5",
        "api.anthropic.com:443/v1/messages",
        {"max_tokens": 64000, "output_config": None},
    ),
    "deepseek": (
        "deepseek-v4-pro",
        "api.deepseek.com:443/chat/completions",
        {"max_tokens": 128000, "thinking.type": "enabled", "reasoning_effort": "max"},
    ),
    "gemini": (
        "gemini-3-pro",
        "generativelanguage.googleapis.com:443/v1beta/openai/chat/completions",
        {"max_tokens": 65536, "reasoning_effort": "high"},
    ),
    "openrouter": (
        "a/b",
        "openrouter.ai:443/api/v1/chat/completions",
        {"reasoning.effort": "xhigh", "reasoning_effort": None},
    ),
    "groq": (
        "qwen/qwen3-32b",
        "api.groq.com:443/openai/v1/chat/completions",
        {"max_completion_tokens": 40960, "reasoning_effort": "default"},
    ),
    "mistral": (
        "mistral-large-latest",
        "api.mistral.ai:443/v1/chat/completions",
        {"max_tokens": 128000, "max_completion_tokens": None},
    ),
    "xai": ("grok-4.5", "api.x.ai:443/v1/responses", {"reasoning.effort": "high"}),
    "kimi": ("kimi-k2.6", "api.moonshot.ai:443/v1/chat/completions", {"temperature": None, "thinking.type": "enabled"}),
    "glm": (
        "glm-4.7",
        "api.z.ai:443/api/paas/v4/chat/completions",
        {"thinking": {"type": "enabled", "clear_thinking": False}, "reasoning_effort": None},
    ),
    "qwen": (
        "qwen3.6-plus",
        "dashscope-intl.aliyuncs.com:443/compatible-mode/v1/chat/completions",
        {"enable_thinking": True, "preserve_thinking": True},
    ),
    "minimax": (
        "MiniMax-M2.5",
        "api.minimax.io:443/anthropic/v1/messages",
        {"output_config": None, "max_tokens": 128000},
    ),
    "ollama": ("qwen3", "127.0.0.1:11434/v1/chat/completions", {"max_tokens": 128000, "reasoning_effort": "max"}),
    "vllm": ("m", "127.0.0.1:8000/v1/chat/completions", {"chat_template_kwargs.enable_thinking": True}),
    "llamacpp": ("m", "127.0.0.1:8080/v1/chat/completions", {"max_tokens": 128000, "max_completion_tokens": None}),
    "sglang": ("m", "127.0.0.1:30000/v1/chat/completions", {"chat_template_kwargs.enable_thinking": True}),
    "kimi-coding": ("k3", "api.kimi.com:443/coding/v1/messages", {"output_config.effort": "max"}),
    "glm-coding": ("glm-5.4", "api.z.ai:443/api/coding/paas/v4/chat/completions", {"reasoning_effort": "max"}),
    "together": ("m", "api.together.ai:443/v1/chat/completions", {"reasoning.enabled": True, "max_tokens": 128000}),
    "fireworks": ("m", "api.fireworks.ai:443/inference/v1/chat/completions", {"reasoning_effort": "high"}),
    "cerebras": ("kimi-k3", "api.cerebras.ai:443/v1/chat/completions", {"reasoning_effort": "max", "max_tokens": None}),
    "deepinfra": ("m", "api.deepinfra.com:443/v1/openai/chat/completions", {"reasoning_effort": "high"}),
    "nvidia": ("m", "integrate.api.nvidia.com:443/v1/chat/completions", {"chat_template_kwargs.enable_thinking": True}),
    "huggingface": (
        "openai/gpt-oss-20b:groq",
        "router.huggingface.co:443/v1/chat/completions",
        {"reasoning_effort": "high"},
    ),
    "vercel": (
        "anthropic/claude-opus-5",
        "ai-gateway.vercel.sh:443/v1/chat/completions",
        {"providerOptions.gateway.caching": "auto"},
    ),
    "siliconflow": (
        "m",
        "api.siliconflow.com:443/v1/chat/completions",
        {"enable_thinking": True, "reasoning_effort": None},
    ),
    "volcengine": ("m", "ark.cn-beijing.volces.com:443/api/v3/chat/completions", {"thinking.type": "enabled"}),
    "lmstudio": ("m", "127.0.0.1:1234/v1/chat/completions", {"max_tokens": 128000}),
}


def dig(value, path):
    for name in path.split("."):
        value = (value or {}).get(name)
    return value


def provider(preset):
    if "" in PRESETS[preset].urls.values():
        return f"preset: {preset}, base_url: 'https://r.openai.azure.com'"
    return f"preset: {preset}"


def sent(destination, body):
    before, losses = copy.deepcopy(body), Losses()
    request = jsonio.loads(prepare(body, destination, destination.profile, losses))
    assert body == before
    return request, [loss.path for loss in losses]


def through(destination, client, body):
    """Translated, then prepared."""
    context = new_context(destination.profile.target)
    exchange = Exchange(client, destination.provider.protocol, body | {"model": "asked"}, context)
    request, losses = sent(destination, exchange.request)
    return request, [loss.path for loss in exchange.losses] + losses


@pytest.mark.parametrize("preset", PLAIN_PRESETS)
def test_each_preset_makes_its_vendors_request(route, preset):
    model, url, wanted = EXPECTED[preset]
    client = CHAT if preset in ("anthropic", "minimax", "kimi-coding") else MESSAGES
    entry = provider(preset)
    if preset == "gemini":  # Its own protocol has its own tests.
        entry += f", protocol: {CHAT}"
    destination = route(entry, model, client)
    request, _ = through(destination, client, ASK[client])
    assert {path: dig(request, path) for path in ("model", *wanted)} == {"model": model} | wanted
    assert "{1}:{2}{3}".format(*endpoint(destination.provider, "generate")) == url
    auth = {"azure": (b"api-key", b"k"), "anthropic": (b"x-api-key", b"k")}.get(preset, (b"authorization", b"Bearer k"))
    login = Logins().get(destination, "k")
    assert auth in asyncio.run(login.authenticate(endpoint(destination.provider, "generate"), [], b""))


@pytest.mark.parametrize("preset", PLAIN_PRESETS)
def test_odd_shapes_never_crash(route, preset):
    names = (
        "thinking",
        "reasoning",
        "reasoning_effort",
        "tools",
        "tool_choice",
        "response_format",
        "max_tokens",
        "input",
    )
    for protocol in PRESETS[preset].urls:
        destination = route(f"{provider(preset)}, protocol: {protocol}", EXPECTED[preset][0])
        for odd in (None, 7, "required", [None, {"type": []}], {"type": {}, "effort": []}):
            messages = [odd, {"role": odd, "content": odd, "tool_calls": odd}]
            request, _ = sent(destination, dict.fromkeys(names, odd) | {"messages": messages})
            if protocol == "gemini_generate_content":  # Its URL names the model.
                assert "model" not in request
            else:
                assert request["model"] == destination.model


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_unknown_provider_gets_a_same_protocol_request_as_it_is(route, protocol):
    body = {"model": "m", "messages": [USER, USER], "max_completion_tokens": 9, "novel": None, "top_k": 1}
    assert sent(route(f"protocol: {protocol}, base_url: 'http://a.example'"), body) == (body, [])


def test_the_users_fields_merge_deeply_and_drop_by_path(route):
    destination = route("preset: openai, extra_body: {text: {verbosity: low}}, drop_fields: [reasoning.summary]")
    request, losses = sent(destination, {"text": {"format": 1}, "reasoning": {"summary": "auto"}})
    assert (request, losses) == ({"model": "m", "text": {"format": 1, "verbosity": "low"}}, ["reasoning.summary"])


@pytest.mark.parametrize(
    ("model", "asked", "given"),
    [
        ("claude-haiku-4-5", {"type": "adaptive"}, None),
        ("claude-opus-4-8", {"type": "enabled", "budget_tokens": 2000}, {"type": "adaptive", "display": "summarized"}),
        ("claude-opus-5-6", {"type": "disabled"}, None),
        ("claude-sonnet-5-5", {"type": "disabled"}, {"type": "between_tools"}),
        ("claude-haiku-4-5", {"type": "enabled", "budget_tokens": 9000}, {"type": "enabled", "budget_tokens": 3000}),
    ],
)
def test_each_claude_gets_the_thinking_that_it_takes(route, model, asked, given):
    request, losses = sent(
        route("preset: anthropic", model), {"messages": [USER], "max_tokens": 4000, "thinking": asked}
    )
    assert request.get("thinking") == given
    assert losses


def test_budget_thinking_is_off_only_in_a_loop_that_began_without_it(route):
    destination = route(
        "preset: anthropic, extra_body: {thinking: {type: enabled, budget_tokens: 1024}}", "claude-haiku-4-5"
    )
    plain = {"role": "assistant", "content": [{"type": "tool_use"}]}
    thought = {"role": "assistant", "content": [{"type": "thinking"}, {"type": "tool_use"}]}
    assert "thinking" not in sent(destination, {"messages": [USER, plain, USER]})[0]
    assert "thinking" in sent(destination, {"messages": [USER, thought, USER, plain, USER]})[0]


def test_a_forced_tool_is_kept_in_whichever_way_the_provider_allows(route):
    body = {"messages": [USER], "tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "g"}}}
    assert sent(route("preset: deepseek", "deepseek-v4-pro"), body)[0]["thinking"] == {"type": "disabled"}
    request, _ = sent(route("preset: lmstudio"), body)
    assert (request["tools"], request["tool_choice"]) == (TOOLS[1:], "required")


def test_history_follows_each_vendors_rules(route):
    body = {"messages": [USER, CALL, RESULT, USER, USER]}
    late = {"messages": [USER, CALL, RESULT, {"role": "system", "content": "Be brief."}]}
    mistral = through(route("preset: mistral"), CHAT, late)[0]["messages"]
    assert [each["role"] for each in mistral] == ["user", "assistant", "tool", "user"]
    assert sent(route("preset: vllm"), body)[0]["messages"][3:] == [{"role": "user", "content": "Hi\n\nHi"}]
    call = sent(route(f"preset: gemini, protocol: {CHAT}", "gemini-3-pro"), body)[0]["messages"][1]["tool_calls"][0]
    assert call["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}


def test_a_unicode_pattern_moves_to_the_description_but_a_property_of_that_name_stays(route):
    schema = {"properties": {"pattern": {"type": "string", "pattern": r"\p{L}"}}}
    request, losses = sent(route("preset: openai", client=RESPONSES), {"tools": [{"parameters": schema}]})
    assert request["tools"][0]["parameters"]["properties"] == {
        "pattern": {"type": "string", "description": r'(pattern: "\\p{L}")'}
    }
    assert losses == ["tools"]
    assert sent(route("preset: anthropic"), {"tools": [{"input_schema": schema}]})[1] == []


def test_strict_tools_stay_within_anthropics_limits(route):
    bounded = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    recursive = {"type": "object", "properties": {"next": {"$ref": "#"}}}
    tools = [{"strict": True, "input_schema": schema} for schema in (recursive, *[bounded] * 21)]
    fitted = sent(route("preset: anthropic", client=CHAT), {"tools": tools})[0]["tools"]
    assert ["strict" in tool for tool in fitted] == [False, *[True] * 20, False]
    assert fitted[1]["input_schema"]["properties"]["n"] == {"type": "integer", "description": "(minimum: 1)"}


@pytest.mark.parametrize(
    ("preset", "given", "fitted"),
    [
        ("kimi", {"enum": [1]}, {"enum": [1], "type": "number"}),
        ("kimi", {"$ref": "#/$defs/a", "description": "A"}, {"$ref": "#/$defs/a"}),
        (f"gemini, protocol: {CHAT}", {"propertyNames": {}}, {"description": "(propertyNames: {})"}),
        ("llamacpp", {"minLength": 1999, "maxLength": 2000}, {"minLength": 1999, "description": "(maxLength: 2000)"}),
    ],
)
def test_a_schema_is_cut_down_to_the_providers_subset(route, preset, given, fitted):
    body = {"tools": [{"function": {"parameters": {"properties": {"a": given}}}}]}
    request, losses = sent(route(f"preset: {preset}"), body)
    assert (dig(request["tools"][0], "function.parameters.properties.a"), losses) == (fitted, ["tools"])


def test_lm_studio_is_asked_for_any_object_by_a_schema(route):
    request, _ = sent(route("preset: lmstudio"), {"response_format": {"type": "json_object"}})
    any_object = {"name": "response", "schema": {"type": "object"}}
    assert request["response_format"] == {"type": "json_schema", "json_schema": any_object}


def test_the_address_follows_a_preset_that_a_reload_adds(route):
    provider = f"protocol: {RESPONSES}, base_url: 'https://llm.example'"
    paths = [endpoint(route(each).provider, "generate").path for each in (provider, f"{provider}, preset: azure")]
    assert paths == ["/v1/responses", "/openai/v1/responses"]


def test_providers_differ_if_only_their_settings_do(route):
    assert route("preset: openai").provider == route("preset: openai").provider
    assert route("preset: openai").provider != route("preset: openai, images: false").provider
