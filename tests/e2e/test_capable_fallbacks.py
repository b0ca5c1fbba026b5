"""A fallback takes what the first choice cannot."""

from itertools import count

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS
from tests.support.replies import Answer
from tests.support.server import Raw

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
LONG = "many plain words " * 5000
_numbers = count()


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    provider.rules = "vendor"  # It has web search.
    url = f"{provider.url}/v1"
    providers = {
        "small": {"protocol": CHAT, "base_url": url, "images": False, "context_window": 8000},
        "able": {"protocol": MESSAGES, "base_url": url, "web_search": True},
    }

    def route(first, second):
        fallback = {"provider": second, "upstream_model": r"second-\1"}
        return {"model": f"{first}+{second}/*", "provider": first, "upstream_model": r"first-\1", "fallback": fallback}

    routes = [route("small", "able"), route("small", "small")]
    return start_proxy({"offline": True, "providers": providers, "routes": routes})


@pytest.fixture
def ask(proxy):
    number = next(_numbers)

    def ask(route, content, *later, **fields):
        messages = [{"role": "user", "content": content}, *later]
        body = {"model": f"{route}/{number}", "max_tokens": 100, "messages": messages, **fields}
        return httpx2.post(proxy.url + PATHS[MESSAGES], json=body)

    return ask


def tried(provider):
    return [request.body["model"].partition("-")[0] for request in provider.requests]


def first_says(status, message):
    return lambda request: request.error(status, message) if "first" in request.body["model"] else Answer("Hi")


@pytest.mark.parametrize(
    ("content", "fields"), [([IMAGE], {}), (LONG, {}), ("Find", {"tools": [SEARCH]})], ids=["image", "long", "search"]
)
def test_a_first_choice_that_cannot_take_the_request_is_passed_over(proxy, provider, ask, content, fields):
    assert ask("small+able", content, **fields).status_code == 200
    assert tried(provider) == ["second"]
    proxy.wait_for_log("passed_over=small")


def test_a_search_tool_among_others_is_no_reason_to_leave_the_first_choice(provider, ask):
    ask("small+able", "Hi", tools=[SEARCH, {"name": "run", "input_schema": {"type": "object"}}])
    assert tried(provider) == ["first"]


def test_markers_and_errors_are_for_when_none_can(provider, ask):
    assert ask("small+small", [IMAGE]).status_code == 200
    assert "left out" in provider.requests[0].content.decode()
    ask("small+small", LONG)
    assert tried(provider) == ["first", "first"]
    reply = ask("small+small", "Find", tools=[SEARCH])
    assert reply.status_code == 400 and reply.text.count("cannot run web search") == 1


def test_a_marker_stands_in_when_the_able_fallback_is_down(provider, ask):
    provider.script = lambda request: Answer("Hi") if request.protocol == CHAT else request.error(503, "Down.")
    assert ask("small+able", [IMAGE]).status_code == 200
    assert tried(provider) == ["second", "first"]


@pytest.mark.parametrize(("route", "expected"), [("small+able", ["first", "second"]), ("small+small", ["first"])])
def test_an_overflow_moves_on_only_to_a_window_that_may_be_larger(provider, ask, route, expected):
    provider.script = first_says(400, "Your input exceeds the context window of this model.")
    assert ask(route, "Hi").is_success == (len(expected) == 2)
    assert tried(provider) == expected


def test_an_empty_completion_goes_to_the_fallback(provider, ask):
    empty = {"choices": [{"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "stop"}]}
    provider.script = lambda request: Raw.json(empty) if request.protocol == CHAT else Answer("Hi")
    assert ask("small+able", "Hi").json()["content"][0]["text"] == "Hi"


def test_one_search_does_not_move_the_conversation(provider, ask):
    session = {"metadata": {"user_id": "one-session"}}
    ask("small+able", "Find", tools=[SEARCH], **session)
    ask("small+able", "Hi", {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Go"}, **session)
    assert tried(provider) == ["second", "first"]
