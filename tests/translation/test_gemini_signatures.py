"""Reasoning state across turns: Gemini's for other clients, and other providers' for Gemini's clients."""

import json

import pytest

from crosswire.translation import envelope
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.replies import Answer, Call
from tests.translation.gemini import (
    GEMINI,
    OTHERS,
    SIGNATURE,
    THOUGHTS,
    as_the_sdk_returns,
    ask,
    call,
    chunk,
    chunks_in,
    exchange,
    frames,
    model,
    play,
    response,
    user,
)

STAND_IN = "skip_thought_signature_validator"
HI = {"role": "user", "content": "Hi"}
ANSWER = Answer(reasoning="I wonder???", signature="their-signature", calls=[Call("weather", {}), Call("time", {})])
# As clients have saved it. It must open for ever.
SAVED_BUNDLE = (
    "Y3Jvc3N3aXJlLjEuYW50aHJvcGljX21lc3NhZ2VzLm9uZS57InJlYXNvbmluZyI6W3siY2FsbHNfYmVmb3JlIjowLCJ0ZXh0IjoiSG0/Iiwi"
    "c3RhdGUiOnsiYmxvY2tzIjpbeyJ0eXBlIjoidGhpbmtpbmciLCJ0aGlua2luZyI6IkhtPyIsInNpZ25hdHVyZSI6InMifV19fV19"
)


def second_turn(client, chunks, issuer="google"):
    """What Gemini is sent after it has answered with `chunks`, and the client has echoed the reply."""
    field = "input" if client == RESPONSES else "messages"
    first = exchange(client, GEMINI, {"model": "m", field: [HI]}, issuer="google")
    reply, body = play(first, frames(*chunks), stream=False)
    said = json.loads(body)
    if client == RESPONSES:
        echoed = said["output"]
    elif client == MESSAGES:
        echoed = [{"role": "assistant", "content": said["content"]}]
    else:
        echoed = [said["choices"][0]["message"]]
    payload = {"model": "m", field: [HI, *echoed, HI]}
    return exchange(client, GEMINI, payload, issuer=issuer, recalled=reply.kept()).request["contents"][1]["parts"]


def history_after(provider):
    """A Gemini client's next request, once `provider` has reasoned and made two calls."""
    first = exchange(GEMINI, provider, ask(generationConfig=THOUGHTS), issuer="one")
    _, stream = play(first, replies.frames(provider, ANSWER), stream=True)
    contents = [as_the_sdk_returns(each.candidates[0].content) for each in chunks_in(stream)]
    return ask(user("Hi"), *contents, user(response("weather"), response("time")))


@pytest.mark.parametrize("client", OTHERS)
@pytest.mark.parametrize(("issuer", "expected"), [("google", SIGNATURE), ("other", STAND_IN)])
def test_a_calls_signature_returns_to_that_call_and_only_to_its_issuer(client, issuer, expected):
    signed = call("a") | {"thoughtSignature": SIGNATURE}
    chunks = [chunk({"text": "Hm", "thought": True}), chunk("So"), chunk(signed, call("b"), reason="STOP")]
    parts = second_turn(client, chunks, issuer)
    assert [part.get("thoughtSignature") for part in parts] == [None, expected, None]


@pytest.mark.parametrize("client", [RESPONSES, MESSAGES])
def test_a_signature_at_a_streams_end_returns_on_the_text(client):
    chunks = [chunk("Hello"), chunk({"text": "", "thoughtSignature": SIGNATURE}, reason="STOP")]
    assert second_turn(client, chunks) == [{"text": "Hello", "thoughtSignature": SIGNATURE}]


@pytest.mark.parametrize("client", OTHERS)
def test_what_googles_own_tool_did_returns_as_it_was(client):
    hosted = {"toolCall": {"id": "s", "toolType": "GOOGLE_SEARCH_WEB", "args": {}}, "thoughtSignature": SIGNATURE}
    assert second_turn(client, [chunk(hosted, call(), reason="STOP")])[0] == hosted


def test_a_conversation_begun_on_googles_chat_endpoint_keeps_its_signatures():
    blob = envelope.seal(CHAT, "google", {"calls": {"0": {"google": {"thought_signature": SIGNATURE}}}})
    turn = [
        {"type": "thinking", "thinking": "", "signature": blob},
        {"type": "tool_use", "id": "1", "name": "a", "input": {}},
    ]
    payload = {"model": "m", "messages": [HI, {"role": "assistant", "content": turn}]}
    for issuer, expected in (("google", SIGNATURE), ("other", STAND_IN)):
        [part] = exchange(MESSAGES, GEMINI, payload, issuer=issuer).request["contents"][1]["parts"]
        assert part["thoughtSignature"] == expected


@pytest.mark.parametrize("provider", OTHERS)
def test_a_providers_reasoning_survives_googles_sdk_and_reaches_only_its_issuer(provider):
    payload = history_after(provider)
    assert "I wonder???" in json.dumps(exchange(GEMINI, provider, payload, issuer="one").request)
    elsewhere = exchange(GEMINI, provider, payload, issuer="two")
    assert "wonder" not in str(elsewhere.request) and "their-signature" not in str(elsewhere.request)
    assert len(elsewhere.losses) == 1


@pytest.mark.parametrize("provider", OTHERS)
def test_google_gets_a_stand_in_for_another_providers_reasoning(provider):
    _, calls, _ = exchange(GEMINI, GEMINI, history_after(provider)).request["contents"]
    assert [part.get("thoughtSignature") for part in calls["parts"]] == [STAND_IN, None]


def test_googles_own_signature_goes_to_no_other_protocol():
    payload = ask(user("Hi"), model(call() | {"thoughtSignature": SIGNATURE}), user(response()))
    assert exchange(GEMINI, GEMINI, payload).request == payload
    assert all(SIGNATURE not in str(exchange(GEMINI, provider, payload).request) for provider in OTHERS)


def test_the_bundles_stored_format_is_frozen():
    thinking = {"type": "thinking", "thinking": "Hm?", "signature": "s"}
    pieces = [{"calls_before": 0, "text": "Hm?", "state": {"blocks": [thinking]}}]
    assert envelope.bundle(pieces, labelled_like=envelope.seal(MESSAGES, "one", {})) == SAVED_BUNDLE
    payload = ask(user("Hi"), model(call() | {"thoughtSignature": SAVED_BUNDLE}), user(response()))
    assert exchange(GEMINI, MESSAGES, payload, issuer="one").request["messages"][1]["content"][0] == thinking


@pytest.mark.parametrize("blob", [SAVED_BUNDLE[:90], SAVED_BUNDLE[:13], SAVED_BUNDLE[:12] + "é"])
def test_a_damaged_bundle_is_a_listed_loss(blob):
    payload = ask(user("Hi"), model(call() | {"thoughtSignature": blob}), user(response()))
    assert len(exchange(GEMINI, MESSAGES, payload, issuer="one").losses) == 1


def test_each_loss_names_its_place_in_the_clients_history():
    turn = [model({"text": "Hm?", "thought": True}), model({"text": "Yes", "thoughtSignature": SAVED_BUNDLE})]
    made = exchange(GEMINI, GEMINI, ask(user("Hi"), *turn, user("And?"), *turn, user("So?")))
    assert [loss.path for loss in made.losses] == ["contents[1]", "contents[4]"]
