"""Rejections that are about one item or one moment, and not about the model, through a real proxy."""

import json
import re

import pytest

from tests.e2e.scenes import rejecting
from tests.support.outcomes import ask
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.provider import Provider
from tests.support.proxy import routes_to
from tests.support.replies import Answer

SPOKEN = (CHAT, MESSAGES, RESPONSES)
BAD_IMAGE = "The image data you provided does not represent a valid image."
CREDIT = "More credits, or fewer max_tokens. You requested up to 32000 tokens, but can only afford {}."
SEEN = {"role": "assistant", "content": "Seen."}
GO_ON = {"role": "user", "content": "Go on."}


@pytest.fixture(scope="module")
def provider():
    with Provider(rules=None) as running:  # Its scripts do the rejecting.
        yield running


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    return start_proxy(routes_to(provider))


@pytest.fixture
def send(proxy, provider, request):
    """Sends a request to a model of this test's own. Gives the outcome, and the bodies that reached the provider."""
    model = re.sub(r"\W", "", request.node.name)

    def send(client=CHAT, spoken=CHAT, **fields):
        provider.requests.clear()
        outcome = ask(proxy, client, f"{spoken}/{model}", stream=False, fields=fields)
        return outcome, [each.content.decode() for each in provider.requests]

    return send


def showing(*names):
    parts = [{"type": "image_url", "image_url": {"url": f"https://a.example/{name}.png"}} for name in names]
    return {"role": "user", "content": parts}


def shown(bodies):
    return [" ".join(re.findall(r"(\w+)\.png", body)) for body in bodies]


@pytest.mark.parametrize("spoken", SPOKEN)
def test_only_the_earlier_image_that_is_rejected_becomes_a_marker(provider, send, spoken):
    provider.script = rejecting("bad.png", BAD_IMAGE)
    history = [showing("a", "bad"), SEEN, showing("b"), SEEN, showing("new")]
    outcome, bodies = send(spoken=spoken, messages=history)
    assert (outcome.status, shown(bodies)) == (200, ["a bad b new", "a bad new", "a b new"])
    assert "The image here was left out" in bodies[-1]
    assert shown(send(spoken=spoken, messages=[*history, SEEN, GO_ON])[1]) == ["a b new"]
    assert send(spoken=spoken, messages=[showing("bad")])[0].status == 400


@pytest.mark.parametrize("spoken", SPOKEN)
def test_a_rejected_image_in_the_newest_turn_reaches_the_client_and_costs_no_other(provider, send, spoken):
    provider.script = rejecting("bad.png", BAD_IMAGE)
    outcome, bodies = send(spoken=spoken, messages=[showing("a"), SEEN, showing("bad")])
    assert (outcome.status, shown(bodies)) == (400, ["a bad", "bad"])
    assert shown(send(spoken=spoken, messages=[showing("a"), SEEN, GO_ON])[1]) == ["a"]


def test_an_image_that_the_provider_names_needs_no_search(provider, send):
    provider.script = rejecting("bad.png", "messages.0.content.0.image.source.base64: image exceeds 5 MB maximum")
    _, bodies = send(spoken=MESSAGES, messages=[showing("bad", "a"), SEEN, GO_ON])
    assert shown(bodies) == ["bad a", "a"]
    assert shown(send(spoken=MESSAGES, messages=[showing("bad", "a")])[1]) == ["bad a"]


def test_two_bad_images_that_the_provider_does_not_name_end_no_conversation(provider, send):
    provider.script = rejecting("example/bad", BAD_IMAGE)
    outcome, bodies = send(messages=[showing("bad1", "bad2"), SEEN, showing("new")])
    assert (outcome.status, shown(bodies)[-1]) == (200, "new")


@pytest.mark.parametrize(("words", "status"), [("Go on.", 200), ("<system-reminder>Hurry.</system-reminder>", 400)])
def test_a_tools_image_is_an_earlier_one_once_the_user_has_written_again(provider, send, words, status):
    provider.script = rejecting("bad.png", "Could not process image")
    image = {"type": "image", "source": {"type": "url", "url": "https://a.example/bad.png"}}
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "look", "input": {}}]}
    parts = [{"type": "tool_result", "tool_use_id": "t", "content": [image]}, {"type": "text", "text": words}]
    assert send(MESSAGES, MESSAGES, messages=[GO_ON, call, {"role": "user", "content": parts}])[0].status == status


@pytest.mark.parametrize("limit", [32000, None])
def test_what_the_credit_covers_is_tried_and_not_remembered(provider, send, limit):
    def script(request):
        if json.loads(request.content).get("max_tokens") == 2666:
            return Answer("Hello")
        return request.error(402, CREDIT.format(2666))

    provider.script = script
    for _ in range(2):
        outcome, bodies = send(max_tokens=limit)
        assert (outcome.status, [json.loads(body)["max_tokens"] for body in bodies]) == (200, [limit, 2666])


def test_credit_for_a_useless_reply_is_not_tried(provider, send):
    provider.script = rejecting("", CREDIT.format(40), 402)
    outcome, bodies = send(max_tokens=32000)
    assert (outcome.status, len(bodies)) == (402, 1)


def test_one_backends_limit_is_not_remembered_as_the_models(provider, send):
    provider.script = rejecting("32000", "Provider returned error: `max_tokens` must be less than or equal to `8192`")
    for _ in range(2):
        assert [json.loads(body)["max_tokens"] for body in send(max_tokens=32000)[1]] == [32000, 8192]


def test_a_rejected_user_id_is_retried_as_a_digest(provider, send):
    provider.script = rejecting("ada lovelace", "Invalid 'user_id': string does not match pattern.")
    outcome, bodies = send(MESSAGES, MESSAGES, metadata={"user_id": "ada lovelace"})
    assert outcome.status == 200 and json.loads(bodies[-1])["metadata"]["user_id"].startswith("user-")


@pytest.mark.parametrize("client", SPOKEN)
def test_a_model_that_thinks_only_in_a_stream_still_gives_a_whole_reply(provider, send, client):
    def script(request):
        if json.loads(request.content).get("stream"):
            return Answer("Hello")
        return request.error(400, "parameter.enable_thinking must be set to false for non-streaming calls")

    provider.script = script
    outcome, bodies = send(client)
    assert (outcome.status, outcome.text, len(bodies)) == (200, "Hello", 2)


@pytest.mark.parametrize(
    ("asked", "message", "retried"),
    [
        ("high", "`reasoning_effort` must be one of `none` or `default`", "default"),
        ("minimal", "Thinking level MINIMAL is not supported for this model.", "low"),
        ("none", "This model always engages in thinking and cannot be disabled; please use low, high, or max.", "low"),
        ("none", "The value of the enable_thinking parameter is restricted to True.", "low"),
    ],
)
def test_a_rejected_effort_never_turns_reasoning_off(provider, send, asked, message, retried):
    provider.script = rejecting(f'"reasoning_effort":"{asked}"', message)
    assert [json.loads(body)["reasoning_effort"] for body in send(reasoning_effort=asked)[1]] == [asked, retried]


@pytest.mark.parametrize(
    ("schema", "text", "message"),
    [
        ({"type": "array"}, '"array"}', "Invalid schema for function 'f': array schema missing items."),
        (
            {"pattern": "a+"},
            '"pattern"',
            "JSON schema conversion failed:\nPattern must start with '^'",
        ),
        (True, '"a":true', "json: cannot unmarshal bool into Go struct field ToolFunctionParameters.tools.function"),
    ],
)
def test_a_provider_with_no_preset_teaches_what_schemas_it_takes(provider, send, schema, text, message):
    provider.script = rejecting(text, message)
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": schema}}}}
    outcome, bodies = send(tools=[tool])
    assert (outcome.status, len(bodies)) == (200, 2)
