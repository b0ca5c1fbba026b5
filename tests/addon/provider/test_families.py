"""What particular models need of a request, from the client's words to the provider's."""

import pytest

from crosswire.addon.provider.transport import provider_headers
from tests.addon.provider.test_prepare import USER, sent, through
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.translation.asking import PDF, ask

MARKER = {"type": "ephemeral"}
LATE = {"role": "system", "content": "Be brief."}
CUSTOM, SEARCH = {"type": "custom", "name": "patch"}, {"type": "tool_search", "execution": "client"}
WEB = {"type": "web_search", "external_web_access": False}


@pytest.mark.parametrize("client", [MESSAGES, CHAT, RESPONSES])
def test_gemini_gets_a_pdf_as_an_image_url(route, client):
    request, losses = through(
        route(f"preset: gemini, protocol: {CHAT}", "gemini-3-pro", client), client, ask(client, ("user", PDF))
    )
    assert (request["messages"][0]["content"], losses) == ([{"type": "image_url", "image_url": {"url": PDF.url}}], [])


@pytest.mark.parametrize(
    ("settings", "model", "marker"),
    [("", "anthropic/claude-sonnet-5", MARKER), ("", "a/b", None), (", prompt_caching: false", "anthropic/a", None)],
)
@pytest.mark.parametrize("client", [MESSAGES, CHAT, RESPONSES])
def test_openrouter_is_asked_to_cache_for_claude(route, client, settings, model, marker):
    request, _ = through(route(f"preset: openrouter{settings}", model, client), client, ask(client))
    assert request.get("cache_control") == marker


def test_a_chat_clients_cache_markers_are_kept_or_else_listed_and_replaced(route):
    destination = route("preset: openrouter", "anthropic/a")
    marked = {"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": MARKER}]}
    assert through(destination, CHAT, {"messages": [marked]}) == ({"model": "anthropic/a", "messages": [marked]}, [])
    request, losses = through(destination, CHAT, {"messages": [marked, LATE]})
    assert (request["cache_control"], losses) == (MARKER, ["cache_control"])


@pytest.mark.parametrize(
    ("model", "kinds"),
    [
        *((model, ["function", "function"]) for model in ("gpt-4.1", "o3")),
        *((model, ["custom", "function"]) for model in ("gpt-5", "gpt-5-mini", "gpt-5.3-codex", "gpt-5.4-nano")),
        *((model, ["custom", "tool_search"]) for model in ("gpt-5.4", "gpt-5.4-mini", "gpt-6.3-astra")),
    ],
)
def test_each_openai_model_gets_the_kinds_of_tool_that_it_takes(route, model, kinds):
    destination = route("preset: openai", model)
    for tool, kind in zip((CUSTOM, SEARCH), kinds, strict=True):
        request, losses = through(destination, RESPONSES, {"input": "Hi", "tools": [WEB, tool]})
        assert (request["tools"][0], request["tools"][1]["type"], losses) == (WEB, kind, [])
    held = {"input": "Hi", "tools": [WEB], "previous_response_id": "resp_1"}
    assert through(destination, RESPONSES, held) == (held | {"model": model}, [])


def test_an_older_openai_model_gets_no_custom_tool_in_any_other_place(route):
    destination = route("preset: openai", "gpt-4.1")
    space = {"type": "namespace", "name": "n", "tools": [CUSTOM]}
    for body in {"input": "Hi", "tools": [space]}, {"input": [{"type": "additional_tools", "tools": [space]}, USER]}:
        assert [tool["type"] for tool in through(destination, RESPONSES, body)[0]["tools"]] == ["function"]
    lite = (b"x-openai-internal-codex-responses-lite", b"true")
    assert lite not in provider_headers(destination, RESPONSES, [lite])
    body = {"messages": [USER], "tools": [{"type": "custom", "custom": {"name": "patch"}}]}
    request, _ = through(route(f"preset: openai, protocol: {CHAT}", "gpt-4.1"), CHAT, body)
    assert request["tools"][0]["type"] == "function"


@pytest.mark.parametrize(
    ("settings", "words", "limit"),
    [
        ("", 1, None),
        (", max_output_tokens: 8192", 1, 8192),
        (", max_output_tokens: 98304", 30_000, None),
        (", max_output_tokens: 98304, context_window: 200000", 30_000, 98304),
        (", max_output_tokens: 98304, context_window: 100000", 30_000, pytest.approx(67_930, abs=20)),
        (", max_output_tokens: 98304, context_window: 100000", 90_000, None),
    ],
)
def test_a_request_with_no_limit_gets_the_models_maximum_where_that_fits(route, settings, words, limit):
    request, _ = through(route(f"preset: ollama{settings}", client=RESPONSES), RESPONSES, {"input": "AB " * words})
    assert request.get("max_tokens") == limit


def test_a_configured_window_lowers_the_limit_and_a_big_image_does_not_fill_it(route):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 900_000}}
    body = {"max_tokens": 128_000, "messages": [{"role": "user", "content": [image]}]}
    request, losses = sent(route("preset: ollama, context_window: 131072"), body)
    assert (request["max_tokens"], losses) == (pytest.approx(126_410, abs=50), ["max_tokens"])


def test_an_older_claude_gets_a_late_system_message_as_user_text_and_keeps_its_effort(route):
    body = {"max_tokens": 9, "messages": [USER, LATE | {"output_config": {"effort": "high"}}]}
    request, _ = through(route("preset: anthropic", "claude-sonnet-4-6"), MESSAGES, body)
    late = request["messages"][1]
    assert (late["role"], late["content"][0]["text"]) == ("user", "<system-message>\nBe brief.\n</system-message>")
    assert request["output_config"] == {"effort": "high"}


def test_a_strict_chat_template_gets_one_system_message(route):
    request, _ = through(route("preset: vllm"), CHAT, {"messages": [LATE, LATE, USER]})
    assert request["messages"] == [{"role": "system", "content": "Be brief.\n\nBe brief."}, USER]


def test_a_relayed_developer_message_becomes_a_system_one_where_there_is_no_such_role(route):
    request, _ = through(route("preset: deepseek"), CHAT, {"messages": [LATE | {"role": "developer"}, USER]})
    assert request["messages"] == [LATE, USER]


@pytest.mark.parametrize(
    ("entry", "model", "reads_tags"),
    [
        ("base_url: 'http://a.example'", "m", True),
        ("preset: openai", "gpt-5", False),
        ("preset: azure, base_url: 'https://r.openai.azure.com'", "gpt-5", False),
        ("preset: azure, base_url: 'https://r.openai.azure.com'", "DeepSeek-R1", True),
        ("preset: openrouter", "openai/gpt-5", False),
        ("preset: openrouter", "qwen/qwen3-32b", True),
        *((f"preset: {name}", "m", False) for name in ("gemini", "xai", "deepseek", "mistral")),
        *((f"preset: {name}", "m", True) for name in ("groq", "minimax", "ollama", "vllm", "llamacpp")),
    ],
)
def test_think_tags_are_read_only_where_a_model_may_write_them(route, entry, model, reads_tags):
    assert route(f"{entry}, protocol: {CHAT}", model).profile.target.reads_think_tags == reads_tags


@pytest.mark.parametrize(("protocol", "choice"), [(CHAT, "none"), (RESPONSES, "none"), (MESSAGES, {"type": "none"})])
def test_a_server_that_ignores_a_ban_on_tool_calls_is_offered_no_tools(route, protocol, choice):
    body = {"tools": [{"name": "f"}], "tool_choice": choice}
    assert sent(route(f"preset: ollama, protocol: {protocol}"), body) == ({"model": "m"}, ["tools"])


def test_llama_cpp_is_told_which_tool_to_call_by_being_offered_no_other(route):
    body = {"tools": [{"name": "f"}, {"name": "g"}], "tool_choice": {"type": "tool", "name": "g"}}
    request, _ = sent(route(f"preset: llamacpp, protocol: {MESSAGES}"), body)
    assert (request["tools"], request["tool_choice"]) == ([{"name": "g"}], {"type": "any"})


@pytest.mark.parametrize(("protocol", "holder"), [(RESPONSES, "text"), (MESSAGES, "output_config")])
def test_a_demand_for_json_that_the_endpoint_ignores_is_a_listed_loss(route, protocol, holder):
    body = {holder: {"format": {"type": "json_schema", "schema": {}}}}
    assert sent(route(f"preset: llamacpp, protocol: {protocol}"), body) == ({"model": "m"}, [f"{holder}.format"])


def test_ollama_is_asked_for_any_object_by_a_schema_on_responses(route):
    request, _ = sent(route(f"preset: ollama, protocol: {RESPONSES}"), {"text": {"format": {"type": "json_object"}}})
    assert request["text"]["format"] == {"type": "json_schema", "name": "response", "schema": {"type": "object"}}
