"""Failing over by an error's cause, whatever its status."""

import json
from itertools import count

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, RESPONSES, question
from tests.support.replies import Answer
from tests.support.server import Raw

_numbers = count()


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def google(status, message, detail):
    """Its Chat endpoint wraps an error in a list."""
    return status, [error(message, code=status, details=[detail])]


def through_openrouter(status, body):
    return status, error("Provider returned error", code=status, metadata={"raw": json.dumps(body)})


LOW_BALANCE = error("Your credit balance is too low to access the Anthropic API.", type="invalid_request_error")
NO_CREDIT = {
    "anthropic-balance": (400, LOW_BALANCE),
    "anthropic-limit": (400, error("You have reached your specified workspace API usage limits.")),
    "openai-balance": (429, error("No credits remain.", code="credit_balance_exhausted")),
    "openai-limit": (429, error("Over.", code="project_spend_limit_exceeded")),
    "zai": (429, error("Please recharge.", code="1113")),
    "kimi": (429, error("Your account is suspended.", type="exceeded_current_quota_error")),
    "dashscope": (400, error("Access denied.", code="Arrearage")),
    "openrouter-host": through_openrouter(400, LOW_BALANCE),
}
RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}
GEMINI_RATE_LIMIT = google(429, "You exceeded your current quota, please check your plan and billing.", RETRY_INFO)
KEYS_FAULT = NO_CREDIT | {
    "gemini-key": google(400, "API key not valid.", {"reason": "API_KEY_INVALID"}),
    "xai-key": (400, {"code": "Client specified an invalid argument", "error": "Incorrect API key provided: sk***y."}),
    "groq-rate": (413, error("Request too large on tokens per minute (TPM).", code="rate_limit_exceeded")),
}


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    entry = {"protocol": CHAT, "base_url": f"{provider.url}/v1"}
    providers = {"one": entry | {"api_key": "sk-only"}, "two": entry | {"api_key": ["sk-first", "sk-second"]}}
    routes = [
        {"model": "alone/*", "provider": "one"},
        {"model": "chain/*", "provider": "two", "fallback": {"provider": "one", "upstream_model": "spare"}},
    ]
    return start_proxy({"offline": True, "providers": providers, "routes": routes})


def ask(proxy, provider, route, rejection, protocol=MESSAGES):
    status, body = rejection
    provider.script = lambda request: Answer("Hi") if request.body["model"] == "spare" else Raw.json(body, status)
    return httpx2.post(proxy.url + PATHS[protocol], json=question(protocol, f"{route}/{next(_numbers)}"))


@pytest.mark.parametrize("name", KEYS_FAULT)
def test_a_fault_of_the_key_tries_the_next_key_and_then_the_fallback(proxy, provider, name):
    assert ask(proxy, provider, "chain", KEYS_FAULT[name]).status_code == 200
    keys = [request.headers["authorization"].removeprefix("Bearer ") for request in provider.requests]
    assert (sorted(keys[:2]), keys[2:]) == (["sk-first", "sk-second"], ["sk-only"])


def test_a_rejection_that_quotes_the_prompt_is_not_read_as_its_cause(proxy, provider):
    rejection = 400, error(f"Bad input: {'word ' * 100} your credit balance is too low")
    assert ask(proxy, provider, "chain", rejection).status_code == 400
    assert len(provider.requests) == 1


@pytest.mark.parametrize("protocol", [MESSAGES, RESPONSES])
@pytest.mark.parametrize("name", NO_CREDIT)
def test_a_client_is_told_not_to_retry_when_the_money_is_gone(proxy, provider, name, protocol):
    reply = ask(proxy, provider, "alone", NO_CREDIT[name], protocol)
    assert (reply.headers.get("retry-after"), reply.headers["x-should-retry"]) == (None, "false")


@pytest.mark.parametrize("rejection", [GEMINI_RATE_LIMIT, through_openrouter(*GEMINI_RATE_LIMIT)])
def test_geminis_retry_delay_reaches_the_client(proxy, provider, rejection):
    reply = ask(proxy, provider, "alone", rejection)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "37")


def test_the_error_that_openrouter_quotes_is_unescaped(proxy, provider):
    reply = ask(proxy, provider, "alone", through_openrouter(400, error('"n" must be <= 1')))
    assert reply.json()["error"]["message"] == 'Provider returned error: "n" must be <= 1'
