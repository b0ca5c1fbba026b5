"""Routes by what a request is, and the token estimate that serves them."""

import random

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, PROTOCOLS, RESPONSES, question
from tests.support.replies import Answer, whole
from tests.support.server import Raw

SESSION = {"x-claude-code-session-id": "s-1"}
TOOL = {"name": "run", "input_schema": {"type": "object"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="}}
WORDS = " ".join(random.Random(1).choices(["the", "Model", "reads", "a", "file_name.py", "(twice),", "42"], k=20_000))


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    def route(name, when, model="m"):
        return {"model": model, "when": when, "provider": "p", "upstream_model": name}

    provider.rules = None
    routes = [route(role, {"role": role}) for role in ("subagent", "background", "classifier", "compaction")]
    routes.append(route("both", {"has": ["images", "tools"], "role": "main"}))
    routes += [route(content, {"has": content}) for content in ("images", "documents", "web_search", "reasoning")]
    routes.append(route("long", {"min_input_tokens": "10k"}, "*"))
    routes.append({"model_regex": "m|learner-.*", "provider": "p"})
    providers = {"p": {"protocol": RESPONSES, "base_url": f"{provider.url}/v1", "web_search": True}}
    providers["p"]["counts_tokens"] = False
    return start_proxy({"offline": True, "providers": providers, "routes": routes})


def post(proxy, protocol, body, headers=None):
    return httpx2.post(proxy.url + PATHS[protocol], json=body, headers=headers)


def said(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("protocol", "fields", "headers", "chosen"),
    [
        (MESSAGES, {}, {}, "m"),
        (MESSAGES, said(IMAGE), {}, "images"),
        (MESSAGES, said({"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]}), {}, "images"),
        (MESSAGES, said(IMAGE) | {"tools": [TOOL]}, {}, "both"),
        (MESSAGES, said(PDF), {}, "documents"),
        (MESSAGES, {"thinking": {"type": "adaptive"}}, {}, "reasoning"),
        (MESSAGES, {"thinking": {"type": "disabled"}}, {}, "m"),
        (CHAT, {"reasoning_effort": "high"}, {}, "reasoning"),
        (CHAT, {"web_search_options": {}}, {}, "web_search"),
        (RESPONSES, {"reasoning": {"effort": "none"}}, {}, "m"),
        (RESPONSES, {"tools": [{"type": "web_search"}]}, {}, "web_search"),
        (MESSAGES, {"tools": [TOOL]}, SESSION, "m"),
        (MESSAGES, {}, SESSION, "background"),
        (MESSAGES, {"stop_sequences": ["</block>"]}, SESSION, "classifier"),
        (MESSAGES, {"stop_sequences": ["</block>"]}, {}, "m"),
        (MESSAGES, {"tools": [TOOL]}, SESSION | {"x-claude-code-agent-id": "a"}, "subagent"),
        (MESSAGES, said(text("CRITICAL: Respond with TEXT ONLY.")) | {"tools": [TOOL]}, SESSION, "compaction"),
        (RESPONSES, {}, {"x-openai-subagent": "guardian"}, "classifier"),
        (RESPONSES, {"client_metadata": {"x-openai-subagent": "collab_spawn"}}, {}, "subagent"),
    ],
)
def test_the_first_route_whose_conditions_all_hold_is_taken(proxy, provider, protocol, fields, headers, chosen):
    assert post(proxy, protocol, question(protocol, "m") | fields, headers).status_code == 200
    assert provider.requests[0].body["model"] == chosen


def test_the_log_names_the_role(proxy):
    post(proxy, MESSAGES, question(MESSAGES, "m"), {"x-claude-code-request-class": "subagent"})
    proxy.wait_for_log("route=m[subagent] role=subagent")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_model_whose_only_route_has_a_condition_is_told_of_it(proxy, protocol):
    reply = post(proxy, protocol, question(protocol, "other"))
    assert reply.status_code == 404 and "only when it has at least 10,000 input tokens" in reply.text


def test_stored_history_counts_towards_a_prompts_length(proxy, provider):
    first = post(proxy, RESPONSES, {"model": "m", "input": WORDS}).json()
    post(proxy, RESPONSES, {"model": "m", "input": "Go on", "previous_response_id": first["id"]})
    assert [request.body["model"] for request in provider.requests] == ["long", "long"]


@pytest.mark.parametrize("bytes_per_token", [2, 6])
def test_after_three_requests_counts_and_routes_follow_the_providers_own(proxy, provider, bytes_per_token):
    def report_usage(request):
        reply = whole(RESPONSES, Answer("Hi"), "m")
        reply["usage"]["input_tokens"] = len(request.content) // bytes_per_token
        return Raw.json(reply)

    def prompt(tokens):
        return question(MESSAGES, f"learner-{bytes_per_token}") | said(text(WORDS[: tokens * bytes_per_token]))

    provider.script = report_usage
    for tokens in 30, 2000, 3000:
        post(proxy, MESSAGES, prompt(tokens))
    counted = httpx2.post(f"{proxy.url}{PATHS[MESSAGES]}/count_tokens", json=prompt(8500)).json()["input_tokens"]
    assert counted == pytest.approx(post(proxy, MESSAGES, prompt(8500)).json()["usage"]["input_tokens"], rel=0.1)
    post(proxy, MESSAGES, prompt(11500))
    assert [request.body["model"] for request in provider.requests[3:]] == [f"learner-{bytes_per_token}", "long"]
