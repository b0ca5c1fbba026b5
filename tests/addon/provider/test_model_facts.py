"""What the presets know of models and hosts, as it shows in the request that is sent."""

import pytest

from crosswire.addon.gateway.catalogue import context_window
from crosswire.addon.provider.transport import provider_headers
from tests.addon.provider.test_prepare import TOOLS, USER, dig, sent, through
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

GATEWAY = f"base_url: 'http://a.example', protocol: {CHAT}"
THINKING_OFF = {"messages": [USER], "max_tokens": 9, "thinking": {"type": "disabled"}}
PREFILLED = {"messages": [USER, {"role": "assistant", "content": "Well,"}], "temperature": 0.5, "max_tokens": 200_000}


@pytest.mark.parametrize(
    ("at_vendor", "at_host"),
    [
        ("claude-opus-4-7", "anthropic/claude-opus-4.7"),
        ("claude-opus-4-7", "anthropic/claude-4.7-opus:nitro"),
        ("claude-sonnet-5", "global.anthropic.claude-sonnet-5"),
        ("claude-sonnet-4-5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
        ("claude-opus-4-0", "claude-opus-4@20250514"),
        ("gpt-5.4-mini", "databricks-gpt-5-4-mini"),
        ("gpt-4", "azure/gpt-4-0613"),
        ("gemini-3.8-flash", "models/gemini-3.8-flash"),
        ("glm-5.3", "accounts/fireworks/models/glm-5p3"),
        ("glm-4.7", "zai-glm-4.7"),
        ("kimi-k3", "moonshotai/Kimi-K3"),
        ("gpt-oss-20b", "gpt-oss:20b"),
        ("deepseek-r1", "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B"),
    ],
)
def test_a_models_rules_follow_it_under_any_name(route, at_vendor, at_host):
    assert route(GATEWAY, at_host).profile == route(GATEWAY, at_vendor).profile != route(GATEWAY, "m").profile


@pytest.mark.parametrize("host", ["preset: openrouter", "preset: vercel", GATEWAY])
def test_claude_at_another_host_gets_claudes_rules_and_not_anthropics(route, host):
    destination = route(host, "anthropic/claude-opus-4.7")
    request, _ = through(destination, CHAT, PREFILLED)
    assert (request["messages"][-1]["role"], request.get("temperature")) == ("user", None)
    assert request["max_tokens"] == 128_000
    assert not destination.profile.target.full_dialect and not destination.profile.target.billing_line


def test_an_older_claude_at_openrouter_keeps_its_effort_and_gives_it_up_for_a_forced_call(route):
    destination = route("preset: openrouter", "anthropic/claude-sonnet-4.5")
    body = {"messages": [USER], "reasoning_effort": "high", "temperature": 0.5, "tools": TOOLS}
    request, _ = sent(destination, body)
    assert (request["reasoning"], request.get("temperature")) == ({"effort": "high"}, None)
    request, _ = sent(destination, body | {"tool_choice": "required"})
    assert (request["reasoning"], request.get("reasoning_effort")) == ({"effort": "none"}, None)


@pytest.mark.parametrize("preset", ["ollama", "llamacpp", "deepseek", "glm"])
def test_claudes_name_is_only_an_alias_where_claude_cannot_be(route, preset):
    assert route(f"preset: {preset}", "claude-opus-5").profile == route(f"preset: {preset}", "m").profile


@pytest.mark.parametrize("host", ["preset: vllm", GATEWAY])
@pytest.mark.parametrize("model", ["gpt-5", "glm-4.7", "deepseek-v4-pro"])
def test_a_vendors_window_is_not_another_hosts(route, host, model):
    assert context_window(route(host, model)) is None


@pytest.mark.parametrize(
    ("settings", "model", "told"),
    [
        ("", "gpt-5", 272_000),
        ("", "gpt-5.4-mini", 272_000),
        ("", "gpt-6.3-astra", 922_000),
        ("", "gpt-4o", 128_000),
        (", context_window: 200000", "gpt-5", 200_000),
    ],
)
def test_clients_are_told_how_much_input_openai_takes(route, settings, model, told):
    assert context_window(route(f"preset: openai{settings}", model)) == told


@pytest.mark.parametrize(
    ("preset", "model", "wanted"),
    [
        *(
            (f"gemini, protocol: {CHAT}", model, {"reasoning_effort": "low"})
            for model in ("gemini-3.7-flash", "gemini-3.8-flash", "gemini-4-argon", "gemini-4-neon")
        ),
        ("openrouter", "google/gemini-3.8-flash", {"reasoning.effort": "low"}),
        ("kimi", "kimi-k3", {"reasoning_effort": "low"}),
        ("glm", "glm-5.4", {"thinking.type": "enabled", "reasoning_effort": "low"}),
        ("qwen", "qwen3-235b-a22b-thinking-2507", {"enable_thinking": True, "reasoning_effort": None}),
        ("qwen", "glm-5.3", {"enable_thinking": True, "reasoning_effort": "low"}),
        ("qwen", "qwen-plus", {"enable_thinking": False}),
        ("groq", "qwen/qwen3.6-27b", {"reasoning_effort": "none"}),
        ("together", "Qwen/Qwen3.5-9B", {"reasoning.enabled": False, "reasoning_effort": None}),
        ("fireworks", "accounts/fireworks/models/gpt-oss-120b", {"reasoning_effort": "low"}),
    ],
)
def test_thinking_off_becomes_the_least_that_the_model_takes(route, preset, model, wanted):
    request, _ = through(route(f"preset: {preset}", model, MESSAGES), MESSAGES, THINKING_OFF)
    assert {path: dig(request, path) for path in wanted} == wanted


@pytest.mark.parametrize(
    ("preset", "model", "effort"),
    [("kimi", "kimi-k3", "high"), ("groq", "qwen/qwen3.6-27b", "default"), ("groq", "qwen/qwen3.8-27b", "medium")],
)
def test_medium_effort_becomes_the_nearest_that_the_model_takes(route, preset, model, effort):
    assert sent(route(f"preset: {preset}", model), {"reasoning_effort": "medium"})[0]["reasoning_effort"] == effort


def test_a_thinking_only_model_is_never_switched_off(route):
    body = {"enable_thinking": False, "tools": TOOLS, "tool_choice": "required"}
    request, losses = sent(route("preset: qwen", "qwq-plus"), body)
    assert (request["enable_thinking"], request["tool_choice"]) == (True, "auto")
    assert "enable_thinking" in losses


@pytest.mark.parametrize(("model", "stream"), [("qwen3-32b", True), ("qwq-plus", True), ("qwen-plus", None)])
def test_a_model_that_thinks_only_in_a_stream_is_asked_for_one(route, model, stream):
    assert sent(route("preset: qwen", model), {"messages": [USER]})[0].get("stream") == stream


@pytest.mark.parametrize(("model", "is_moved"), [("gpt-6.2-sol", True), ("gpt-6.3-astra", True), ("gpt-6-sol", False)])
def test_instructions_go_where_the_model_caches_them(route, model, is_moved):
    body = {"system": "Be brief.", "messages": [USER], "max_tokens": 99}
    request, _ = through(route("preset: openai", model, MESSAGES), MESSAGES, body)
    assert (request["input"][0] == {"type": "message", "role": "developer", "content": "Be brief."}) == is_moved
    assert ("instructions" in request) != is_moved


@pytest.mark.parametrize("held", [{}, {"store": False, "previous_response_id": "resp_1"}])
def test_instructions_stay_out_of_a_history_that_openai_holds(route, held):
    body = {"model": "gpt-6.2-sol", "instructions": "Be brief.", "input": "Hi", **held}
    assert sent(route("preset: openai", "gpt-6.2-sol"), body) == (body, [])


def test_mistral_gets_a_cache_key(route):
    request, _ = through(route("preset: mistral", client=RESPONSES), RESPONSES, {"input": "a", "prompt_cache_key": "k"})
    assert request["prompt_cache_key"] == "k"


@pytest.mark.parametrize(
    ("model", "stream", "wanted"), [("glm-5.4", True, True), ("glm-5.4", False, None), ("glm-4.5", True, None)]
)
def test_zai_is_asked_to_stream_arguments(route, model, stream, wanted):
    assert sent(route("preset: glm", model), {"tools": TOOLS, "stream": stream})[0].get("tool_stream") == wanted


@pytest.mark.parametrize(
    ("entry", "client_sends", "wanted"),
    [
        ("preset: kimi-coding", [(b"User-Agent", b"codex/1")], b"codex/1"),
        ("base_url: 'https://api.kimi.com/coding/v1'", [(b"user-agent", b"codex/1")], b"codex/1"),
        ("preset: kimi-coding", [], b"crosswire"),
        ("preset: kimi", [(b"user-agent", b"codex/1")], b"crosswire"),
    ],
)
def test_only_kimis_coding_plan_is_told_who_the_client_is(route, entry, client_sends, wanted):
    assert dict(provider_headers(route(entry), RESPONSES, client_sends))[b"user-agent"] == wanted


@pytest.mark.parametrize(
    ("entry", "model", "version"),
    [
        ("preset: anthropic", "claude-opus-5", b"2026-10-21"),
        ("preset: anthropic", "claude-haiku-4-5", b"2023-06-01"),
        ("preset: minimax", "m", b"2023-06-01"),
        ("preset: minimax, headers: {anthropic-version: '2025-01-01'}", "m", b"2025-01-01"),
    ],
)
def test_a_new_version_goes_only_where_it_is_known(route, entry, model, version):
    headers = provider_headers(route(entry, model), MESSAGES, [(b"anthropic-version", b"2026-10-21")])
    assert dict(headers)[b"anthropic-version"] == version


@pytest.mark.parametrize(
    ("entry", "client", "user", "is_kept"),
    [
        ("preset: anthropic", CHAT, "ada@example.com", False),
        ("preset: anthropic", CHAT, "+1 555 010 0000", False),
        ("preset: anthropic", CHAT, "u" * 300, False),
        ("preset: anthropic", MESSAGES, '{"session_id":"s"}', True),
        (f"preset: deepseek, protocol: {MESSAGES}", MESSAGES, '{"session_id":"s"}', False),
        ("preset: openai", CHAT, "u" * 65, False),
        ("preset: openai", CHAT, "ada@example.com", True),
        ("preset: openrouter", CHAT, "u" * 128, True),
        (GATEWAY, CHAT, "u" * 300, True),
    ],
)
def test_a_user_id_that_the_provider_rejects_is_sent_as_a_digest(route, entry, client, user, is_kept):
    label = {CHAT: {"user": user}, MESSAGES: {"metadata": {"user_id": user}}}[client]
    request, _ = through(route(entry, client=client), client, {"messages": [USER], "max_tokens": 99, **label})
    got = request.get("user") or request.get("safety_identifier") or request["metadata"]["user_id"]
    assert (got == user) == is_kept
    assert is_kept or (got.startswith("user-") and len(got) == 37)


@pytest.mark.parametrize(
    ("protocol", "name", "limit"),
    [(CHAT, "max_tokens", None), (RESPONSES, "max_output_tokens", None), (MESSAGES, "max_tokens", 32_000)],
)
def test_a_negative_limit_is_no_limit(route, protocol, name, limit):
    assert sent(route(f"preset: vllm, protocol: {protocol}"), {name: -1})[0].get(name) == limit


def test_a_messages_provider_that_enforces_no_schema_is_asked_for_it_in_the_prompt(route):
    body = {"system": "Be brief.", "output_config": {"format": {"type": "json_schema", "schema": {"type": "object"}}}}
    request, losses = sent(route("preset: minimax, json_output: object_only"), body)
    first, demand = request["system"]
    assert (first["text"], "output_config" in request, losses) == ("Be brief.", False, ["output_config.format"])
    assert demand["text"].endswith('{"type":"object"}')
