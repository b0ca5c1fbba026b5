"""Reasoning state and compaction: across turns, across providers, and across releases."""

import json

import pytest

from crosswire.translation import envelope
from crosswire.translation.codecs.openai_responses import compaction
from tests.support import replies, transcript
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.replies import Answer
from tests.translation.asking import (
    HI,
    THIRD_PARTY,
    Call,
    answer,
    ask,
    each_pair,
    each_provider,
    each_route,
    echoed,
    lost,
    out_of,
    outline,
    refusal,
    send,
    tool,
)

LOOP = [("assistant", Call("a")), ("result", "a", "ok")]
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "sig"}


class Session:
    """A client that replays all that it is given, behind a caller that keeps what it is asked to."""

    def __init__(self, client):
        self.client, self.steps, self.kept = client, [HI], {}

    def send(self, provider, **target):
        payload = ask(self.client, *self.steps, tools=[tool(self.client)])
        return send(self.client, provider, payload, recalled=self.kept, seed=f"seed{len(self.steps)}", **target)

    def turn(self, provider, reply, **target):
        said, kept = answer(self.send(provider, **target), provider, reply)
        self.steps += echoed(self.client, said)
        self.kept |= kept
        return said

    def replayed(self, provider, **target):
        return transcript.reasoning(provider, self.send(provider, **target).request)


def signed(signature):
    return Answer("Looking", "Hm", signature, [replies.Call("read", {"path": "a"})])


def chat_reply(**fields):
    whole = replies.whole(CHAT, Answer(calls=[replies.Call("read", {})]))
    message = whole["choices"][0]["message"]
    message["tool_calls"][0] |= fields.pop("on_call", {})
    message |= fields
    return whole


@each_route
def test_signed_reasoning_returns_to_its_issuer_unchanged(client, provider):
    session = Session(client)
    session.turn(provider, signed("first"), issuer="one")
    session.turn(provider, signed("second"), issuer="one")
    assert session.replayed(provider, issuer="one") == [("Hm", "first"), ("Hm", "second")]


@each_pair
def test_the_client_never_sees_the_raw_state_and_no_other_issuer_does(client, provider):
    session = Session(client)
    said = json.dumps(session.turn(provider, signed("raw-state"), issuer="one"))
    assert "raw-state" not in said
    assert f"crosswire.1.{provider}.one." in (json.dumps(session.kept) if client == CHAT else said)
    for other in PROTOCOLS:
        body = json.dumps(session.send(other, issuer="two").request)
        assert not any(trace in body for trace in ("raw-state", "crosswire.", "Hm"))


@pytest.mark.parametrize("client", PROTOCOLS)
def test_a_conversation_that_tours_the_providers_gives_each_its_own_reasoning_back(client):
    session, names = Session(client), {RESPONSES: "openai", CHAT: "router", MESSAGES: "anthropic"}
    for provider in (client, *(other for other in PROTOCOLS if other != client)):
        session.turn(provider, signed(names[provider]), issuer=names[provider])
    for provider, issuer in names.items():
        assert session.replayed(provider, issuer=issuer) == [("Hm", issuer)]
        assert outline(provider, session.send(provider, issuer=issuer).request).count(("assistant", "Looking")) == 3


@out_of(MESSAGES, RESPONSES)
def test_a_same_protocol_reply_is_not_wrapped_and_its_blob_stays_in_that_protocol(client, provider):
    session = Session(client)
    assert '"raw-state"' in json.dumps(session.turn(client, signed("raw-state")))
    exchange = session.send(provider)
    assert "raw-state" not in json.dumps(exchange.request)
    assert [loss.reason for loss in exchange.losses] == ["reasoning is replayed only to the provider that issued it"]


@pytest.mark.parametrize("client", [RESPONSES, CHAT])
def test_redacted_and_textless_thinking_come_back_in_order(client):
    blocks = [
        THOUGHT,
        {"type": "redacted_thinking", "data": "hidden"},
        THOUGHT | {"thinking": ""},
        {"type": "tool_use", "id": "toolu_0123456789abcdef", "name": "read", "input": {}},
    ]
    session = Session(client)
    session.turn(MESSAGES, replies.whole(MESSAGES, signed("")) | {"content": blocks})
    assert session.send(MESSAGES).request["messages"][1]["content"] == blocks


@pytest.mark.parametrize("client", [MESSAGES, CHAT])
def test_encrypted_reasoning_is_replayed_with_no_item_id_and_its_text_gets_a_phase(client):
    session = Session(client)
    session.turn(RESPONSES, signed("blob"))
    assert session.send(RESPONSES).request["input"][1:3] == [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}], "encrypted_content": "blob"},
        {"type": "message", "role": "assistant", "content": "Looking", "phase": "commentary"},
    ]


@out_of(MESSAGES, RESPONSES)
def test_reasoning_that_led_to_nothing_is_not_replayed(client, provider):
    session = Session(client)
    session.turn(provider, Answer(reasoning="Hm", signature="sig", ending="limit"))
    session.steps.append(("user", "Go on"))
    assert session.replayed(provider) == []


def test_unsigned_thinking_goes_back_to_a_third_party_but_never_to_anthropic():
    payload = ask(MESSAGES, HI, ("assistant", THOUGHT | {"signature": ""}, "Yes"), HI)
    assert send(MESSAGES, MESSAGES, payload).request["messages"][1]["content"] == [{"type": "text", "text": "Yes"}]
    assert send(MESSAGES, MESSAGES, payload, checked=False, **THIRD_PARTY).request == payload


@pytest.mark.parametrize("images", [True, False], ids=["relayed", "lowered"])
@pytest.mark.parametrize("blob", [None, "blob"])
def test_an_open_models_raw_reasoning_never_reaches_openai(blob, images):
    raw = [{"type": "reasoning_text", "text": "Hm"}]
    item = {"type": "reasoning", "id": "rs_1", "summary": [], "content": raw, "encrypted_content": blob}
    picture = ("user", {"type": "input_image", "image_url": "https://a.example/a.png"})
    body = send(RESPONSES, RESPONSES, ask(RESPONSES, picture, item, *LOOP), images=images).request
    kept = [item for item in body["input"] if item.get("type") == "reasoning"]
    assert kept == ([{"type": "reasoning", "summary": [], "encrypted_content": blob}] if blob else [])


@pytest.mark.parametrize("client", [MESSAGES, RESPONSES])
@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_chat_reasoning_is_echoed_under_the_name_that_it_came_by_unless_it_must_not_be(client, field):
    session = Session(client)
    session.turn(CHAT, chat_reply(**{field: "Hm"}))
    for policy, expected in (("received", {field: "Hm"}), ("never", {})):
        message = session.send(CHAT, reasoning_echo=policy).request["messages"][1]
        assert {name: value for name, value in message.items() if "reasoning" in name} == expected


@pytest.mark.parametrize("client", PROTOCOLS)
def test_a_provider_that_demands_reasoning_gets_the_real_text_or_an_empty_one(client):
    session = Session(client)
    session.steps += LOOP
    session.turn(CHAT, chat_reply(reasoning_content="Hm"), reasoning_echo="always")
    messages = session.send(CHAT, reasoning_echo="always").request["messages"]
    assert [message["reasoning_content"] for message in messages if message["role"] == "assistant"] == ["", "Hm"]


@pytest.mark.parametrize("client", PROTOCOLS)
def test_geminis_thought_signature_returns_on_its_call(client):
    extra = {"google": {"thought_signature": "sig"}}
    session = Session(client)
    session.turn(CHAT, chat_reply(on_call={"extra_content": extra}))
    assert session.send(CHAT).request["messages"][1]["tool_calls"][0]["extra_content"] == extra
    assert "thought_signature" not in json.dumps(session.send(CHAT, issuer="other").request)


@pytest.mark.parametrize("client", [MESSAGES, RESPONSES])
def test_reasoning_details_in_fragments_are_replayed_merged(client):
    head = {"type": "reasoning.text", "index": 0}
    session = Session(client)
    session.turn(
        CHAT, chat_reply(reasoning_details=[head | {"text": "H"}, head | {"text": "m"}, head | {"signature": "s"}])
    )
    assert session.replayed(CHAT) == [("Hm", "s")]


@each_provider
@pytest.mark.parametrize(
    "damage", ["!", "é", "W10=", {"blocks": 5}, {"blocks": ["x"]}, {"details": [1]}, {"calls": []}, {"content": 1}]
)
def test_a_damaged_envelope_is_a_listed_loss(provider, damage):
    is_text = isinstance(damage, str)
    blob = f"crosswire.1.{provider}.default.{damage}" if is_text else envelope.seal(provider, "default", damage)
    payload = ask(MESSAGES, HI, ("assistant", THOUGHT | {"signature": blob}, "Yes"), HI)
    exchange = send(MESSAGES, provider, payload)
    assert outline(provider, exchange.request) == [HI, ("assistant", "Yes"), HI]
    assert len(exchange.losses) == 1


@each_provider
def test_the_provider_writes_the_summary_and_every_provider_can_read_it_later(provider):
    payload = ask(RESPONSES, HI, *LOOP, {"type": "compaction_trigger"}, tools=[tool(RESPONSES)])
    exchange = send(RESPONSES, provider, payload, **THIRD_PARTY)
    assert "summary" in outline(provider, exchange.request)[-1][1]
    assert exchange.request["tools"]
    assert exchange.request["tool_choice"] in ("none", {"type": "none"})
    [item] = answer(exchange, provider, Answer("We read a.", "Hm", "sig"))[0]["output"]
    assert item["type"] == "compaction"
    for later in PROTOCOLS:
        body = send(RESPONSES, later, ask(RESPONSES, HI, item), issuer="other").request
        assert outline(later, body)[-1] == ("user", "We read a.")


@pytest.mark.parametrize("written", [Answer(" "), Answer("We rea", ending="limit")])
def test_a_blank_or_cut_summary_is_a_failure_since_the_client_would_discard_its_history(written):
    reply = send(RESPONSES, CHAT, ask(RESPONSES, HI, {"type": "compaction_trigger"})).reply(stream=False)
    reply.feed(json.dumps(replies.whole(CHAT, written)).encode())
    assert (reply.end(), reply.failure.status) == (b"", 502)


def test_the_compact_endpoint_gives_the_users_messages_and_one_compaction_item():
    payload = ask(RESPONSES, HI, *LOOP)
    response, _ = answer(send(RESPONSES, CHAT, compaction.with_trigger(payload)), CHAT, Answer("We read a."))
    resource = compaction.as_resource(response, payload)
    assert (resource["object"], [item["type"] for item in resource["output"]]) == (
        "response.compaction",
        ["message", "compaction"],
    )


@each_provider
def test_a_vendors_own_compaction_goes_to_that_vendor_alone(provider):
    payload = ask(RESPONSES, HI, {"type": "compaction", "encrypted_content": "gAAAAABo"})
    assert "no other provider can read" in refusal(RESPONSES, provider, payload, **THIRD_PARTY).message
    assert send(RESPONSES, RESPONSES, payload).request == payload


@out_of(MESSAGES)
def test_anthropics_compaction_replaces_what_came_before_and_a_failed_one_changes_nothing(client, provider):
    def read(summary):
        steps = [HI, ("assistant", {"type": "compaction", "content": summary}, "Yes"), ("user", "More")]
        return outline(provider, send(client, provider, ask(client, *steps)).request)

    assert read("We met.")[1:] == [("user", "We met."), ("assistant", "Yes"), ("user", "More")]
    assert read(None) == [HI, ("assistant", "Yes"), ("user", "More")]


# Users' histories and stores hold strings like these. They must open for ever: add to them, never edit them.
ANTHROPIC_V1 = (
    "crosswire.1.anthropic_messages.one.eyJibG9ja3MiOlt7InR5cGUiOiJ0aGlua2luZyIsInRoaW5raW5nIjoiSG0iLCJza"
    "WduYXR1cmUiOiJzaWcifV19"
)
RESPONSES_V1 = (
    "crosswire.1.openai_responses.one.eyJlbmNyeXB0ZWRfY29udGVudCI6InNpZyIsInN1bW1hcnkiOlt7InR5cGUiOiJzdW1"
    "tYXJ5X3RleHQiLCJ0ZXh0IjoiSG0ifV19"
)
CHAT_V1 = (
    "crosswire.1.openai_chat_completions.one.eyJmaWVsZCI6InJlYXNvbmluZyIsImRldGFpbHMiOlt7InR5cGUiOiJyZWFz"
    "b25pbmcudGV4dCIsImluZGV4IjowLCJ0ZXh0IjoiSG0iLCJzaWduYXR1cmUiOiJzaWcifV19"
)
COMPACTION_V1 = "crosswire.1.compaction.any.eyJzdW1tYXJ5IjoiV2UgcmVhZCBhLiJ9"
KEPT_V1 = f'{{"call":"748a09e2ef29d32c","reasoning":[["","{ANTHROPIC_V1}"]]}}'
MINTED_V1 = "xw769ec18eac8d7_functions-2eread-3a0"


@pytest.mark.parametrize(("provider", "blob"), [(MESSAGES, ANTHROPIC_V1), (RESPONSES, RESPONSES_V1), (CHAT, CHAT_V1)])
@pytest.mark.parametrize("client", [MESSAGES, RESPONSES])
def test_a_version_1_reasoning_envelope_opens(client, provider, blob):
    carrier = (
        ("assistant", THOUGHT | {"signature": blob}, "Yes")
        if client == MESSAGES
        else {"type": "reasoning", "summary": [], "encrypted_content": blob}
    )
    exchange = send(client, provider, ask(client, HI, carrier, *LOOP), issuer="one")
    assert (transcript.reasoning(provider, exchange.request), lost(exchange)) == ([("Hm", "sig")], [])


@each_provider
def test_a_version_1_compaction_envelope_opens(provider):
    payload = ask(RESPONSES, {"type": "compaction", "encrypted_content": COMPACTION_V1})
    assert outline(provider, send(RESPONSES, provider, payload).request)[-1] == ("user", "We read a.")


@pytest.mark.parametrize(("arguments", "expected"), [('{"b": 2, "a": 1}', [("Hm", "sig")]), ('{"a": 3}', [])])
def test_a_version_1_kept_record_opens_for_its_own_call_only(arguments, expected):
    payload = ask(CHAT, HI, ("assistant", Call("call_0", "read", arguments)), ("result", "call_0", "ok"))
    body = send(CHAT, MESSAGES, payload, recalled={"call_0": KEPT_V1}, issuer="one").request
    assert transcript.reasoning(MESSAGES, body) == expected


def test_a_version_1_minted_id_gives_its_issuer_the_native_one():
    payload = ask(MESSAGES, HI, ("assistant", Call(MINTED_V1)), ("result", MINTED_V1, "ok"))
    assert outline(CHAT, send(MESSAGES, CHAT, payload, issuer="one").request)[1].id == "functions.read:0"
