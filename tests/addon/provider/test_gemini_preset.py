"""The `gemini` preset, on Google's own protocol."""

import json

import pytest

from crosswire.addon.provider.prepare import prepare
from crosswire.translation.losses import Losses
from tests.support.protocols import CHAT
from tests.translation.gemini import GEMINI, ask, call, model, response, user

IMAGE = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}


def sent(destination, body):
    return json.loads(prepare(body, destination, destination.profile, Losses()))


@pytest.mark.parametrize(
    ("entry", "protocol"),
    [
        ("preset: gemini", GEMINI),
        ("base_url: 'https://generativelanguage.googleapis.com'", GEMINI),
        (f"preset: gemini, protocol: {CHAT}", CHAT),
        ("base_url: 'https://generativelanguage.googleapis.com/v1beta/openai/'", CHAT),
    ],
)
def test_the_native_protocol_is_the_default(route, entry, protocol):
    assert route(entry).provider.protocol == protocol


@pytest.mark.parametrize(
    ("name", "asked", "fitted"),
    [
        ("gemini-3-flash", {"thinkingBudget": 0}, {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.1-pro", {"thinkingLevel": "XHIGH"}, {"thinkingLevel": "HIGH"}),
        ("gemini-2.5-flash", {"thinkingLevel": "MEDIUM"}, {"thinkingBudget": 8192}),
        ("gemini-2.5-flash", {"thinkingBudget": 0}, {"thinkingBudget": 0}),
        ("gemini-2.5-flash", {"thinkingBudget": 77}, {"thinkingBudget": 77}),
        ("gemini-2.5-pro", {"thinkingBudget": 0}, {"thinkingBudget": 1024}),
        ("gemini-2.0-flash", {"thinkingLevel": "LOW", "includeThoughts": True}, None),
    ],
)
def test_thinking_is_fitted_to_the_model(route, name, asked, fitted):
    body = sent(route("preset: gemini", name), ask(generationConfig={"thinkingConfig": asked}))
    assert body.get("generationConfig", {}).get("thinkingConfig") == fitted


def test_a_users_own_budget_replaces_the_requests_level(route):
    own = "extra_body: {generationConfig: {thinkingConfig: {thinkingBudget: 5}}}"
    body = ask(generationConfig={"thinkingConfig": {"thinkingLevel": "LOW"}})
    config = sent(route(f"preset: gemini, {own}", "gemini-3-flash"), body)["generationConfig"]
    assert config == {"thinkingConfig": {"thinkingBudget": 5}}


def test_gemini_3_gets_a_signed_first_call_and_2_5_gets_media_after_the_results(route):
    body = ask(user("Hi"), model(call()), model(call()), user(response(parts=[IMAGE]), response()))
    newer = sent(route("preset: gemini", "gemini-3-flash"), body)["contents"]
    assert newer[1] == model(call() | {"thoughtSignature": "skip_thought_signature_validator"})
    assert newer[2:] == body["contents"][2:]
    older = sent(route("preset: gemini", "gemini-2.5-flash"), body)["contents"]
    assert older == [*body["contents"][:3], user(response(), response(), IMAGE)]


def test_a_rejected_signature_gives_way_to_the_stand_in(route):
    destination = route("preset: gemini", "gemini-2.5-flash")
    profile = destination.profile.adjusted({"stale_reasoning": [hash("AAAA")]})
    body = ask(user("Hi"), model({"text": "So", "thoughtSignature": "AAAA"}, call() | {"thoughtSignature": "AAAA"}))
    turn = json.loads(prepare(body, destination, profile, Losses()))["contents"][1]
    assert turn == model("So", call() | {"thoughtSignature": "skip_thought_signature_validator"})
