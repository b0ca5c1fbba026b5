"""Messages, tool traffic, ids and media."""

import json
import re

import pytest

from crosswire.translation import translate_request
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.vendor_rules import shares_prefix
from tests.translation.asking import (
    HI,
    IMAGE,
    OPENAI,
    PDF,
    THIRD_PARTY,
    Call,
    File,
    answer,
    ask,
    each_pair,
    each_route,
    echoed,
    into,
    lost,
    out_of,
    outline,
    refusal,
    send,
    tool,
)

BILLING = "x-anthropic-billing-header: cc_version=2; cch=1a2b3;"


def read(client, provider, *steps, **target):
    return outline(provider, send(client, provider, ask(client, *steps), **target).request)


def call_ids(pieces):
    return [piece.id for piece in pieces if isinstance(piece, Call)]


@each_pair
def test_a_tool_loop_crosses_whole_and_in_order(client, provider):
    calls = [Call("a", "read", '{"path":"é"}'), Call("b", "list")]
    results = [("result", "a", "one"), ("result", "b", "two")]
    exchange = send(client, provider, ask(client, HI, ("assistant", "Looking", *calls), *results, ("user", "Go")))
    assert outline(provider, exchange.request) == [HI, ("assistant", "Looking"), *calls, *results, ("user", "Go")]
    assert lost(exchange) == []


@into(RESPONSES)
def test_responses_gets_easy_messages_and_tool_items_with_no_ids(client, provider):
    payload = ask(client, HI, ("assistant", "Looking", Call("a")), ("result", "a", "one"))
    assert send(client, provider, payload).request["input"] == [
        {"type": "message", "role": "user", "content": "Hi"},
        {"type": "message", "role": "assistant", "content": "Looking"},
        {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "one"},
    ]


@out_of(RESPONSES)
@pytest.mark.parametrize(
    "given", ["Hi", [{"role": "user", "content": "Hi"}], [{"type": "message", "role": "user", "content": "Hi"}]]
)
def test_input_is_a_string_or_messages_with_or_without_a_type(client, provider, given):
    assert outline(provider, send(client, provider, {"model": "m", "input": given}).request) == [HI]


@each_pair
def test_leading_system_messages_become_the_system_prompt_with_their_boundaries(client, provider):
    if client == MESSAGES:
        payload = ask(client, HI, system=[{"type": "text", "text": text} for text in ("One", "Two")])
    else:
        payload = ask(client, ("system", "One"), ("developer", "Two"), HI)
    body = send(client, provider, payload).request
    assert outline(provider, body) == [("system", "One"), ("system", "Two"), HI]
    assert len(body.get("input") or body["messages"]) == (2 if provider == CHAT else 1)


@each_pair
def test_a_later_system_message_stays_in_place_as_itself_where_the_vendor_has_the_role(client, provider):
    late = ("user", "<system-message>\nBe brief\n</system-message>") if provider == MESSAGES else ("system", "Be brief")
    assert read(client, provider, HI, ("system", "Be brief")) == [HI, late]


@each_route
def test_a_later_system_message_is_marked_user_text_for_a_third_party(client, provider):
    pieces = read(client, provider, HI, ("system", "Be brief"), **THIRD_PARTY)
    assert pieces == [HI, ("user", "<system-message>\nBe brief\n</system-message>")]


@pytest.mark.parametrize("provider", [RESPONSES, CHAT, MESSAGES])
@pytest.mark.parametrize("texts", [[BILLING, "Rules"], [f"{BILLING}\nRules"]])
def test_the_billing_line_reaches_anthropic_alone(provider, texts):
    payload = ask(MESSAGES, HI, system=[{"type": "text", "text": text} for text in texts])
    assert outline(provider, send(MESSAGES, provider, payload, **THIRD_PARTY).request) == [("system", "Rules"), HI]
    assert (BILLING in json.dumps(send(MESSAGES, provider, payload).request)) == (provider == MESSAGES)


@into(CHAT, MESSAGES)
def test_one_turn_in_several_pieces_is_one_message(client, provider):
    said = [("assistant", "Looking"), ("assistant", Call("a")), ("assistant", Call("b"))]
    body = send(client, provider, ask(client, HI, *said, ("result", "a", "1"), ("result", "b", "2"))).request
    assert [message["role"] for message in body["messages"]].count("assistant") == 1


@each_pair
def test_results_move_up_to_their_calls_and_into_their_order(client, provider):
    steps = [HI, ("assistant", Call("a"), Call("b")), ("user", "Wait"), ("result", "b", "2"), ("result", "a", "1")]
    assert read(client, provider, *steps)[3:] == [("result", "a", "1"), ("result", "b", "2"), ("user", "Wait")]


@each_pair
def test_a_call_with_no_result_gets_a_fixed_error(client, provider):
    exchange = send(client, provider, ask(client, HI, ("assistant", Call("a")), ("user", "Stop")))
    text = ("" if provider == MESSAGES else "Error: ") + "The call was interrupted and has no result."
    assert outline(provider, exchange.request)[2:] == [("result", "a", text), ("user", "Stop")]
    assert lost(exchange) == ["history"]


@each_pair
def test_a_result_is_paired_within_its_turn_and_an_orphan_becomes_user_text(client, provider):
    steps = [HI, ("assistant", Call("a")), ("result", "a", "1"), ("assistant", "Done"), ("result", "a", "late")]
    assert read(client, provider, *steps)[-2:] == [("user", "[Result of tool call a]"), ("user", "late")]


@each_pair
def test_several_results_of_one_call_are_joined(client, provider):
    steps = [HI, ("assistant", Call("a")), ("result", "a", "1"), ("result", "a", "2")]
    assert read(client, provider, *steps)[2:] == [("result", "a", "1", "2")]


@each_pair
def test_empty_blocks_and_messages_are_never_sent(client, provider):
    assert read(client, provider, ("user", "", "Hi", " \n"), ("assistant", ""), ("user", "More")) == [
        HI,
        ("user", "More"),
    ]


@each_route
def test_a_prefill_is_kept_or_else_followed_by_a_request_to_go_on(client, provider):
    steps = [HI, ("assistant", "Once")]
    assert read(client, provider, *steps) == steps
    if (client, provider) != (RESPONSES, RESPONSES):
        assert read(client, provider, *steps, prefill=False) == [*steps, ("user", "Continue.")]


@out_of(*OPENAI)
def test_broken_arguments_in_the_history_are_wrapped_and_listed(client, provider):
    exchange = send(
        client, provider, ask(client, HI, ("assistant", Call("a", "sh", '{"cmd":"ls')), ("result", "a", "x"))
    )
    assert json.loads(outline(provider, exchange.request)[1].arguments) == {"invalid_arguments": '{"cmd":"ls'}
    assert len(exchange.losses) == 1


@each_pair
def test_big_integers_stay_exact_and_a_lone_surrogate_is_replaced(client, provider):
    call = Call("a", "read", '{"id":123456789012345678901234567890}')
    payload = ask(client, ("user", "cut \ud83d"), ("assistant", call), ("result", "a", "ok"))
    assert outline(provider, translate_request(client, provider, payload))[:2] == [("user", "cut \ufffd"), call]


@each_route
def test_ids_that_the_vendor_would_refuse_are_mapped_alike_on_call_and_result(client, provider):
    odd = ["functions.read:0", "functions_read_0", "c" * 70 + "1", "c" * 70 + "2"]
    if (client, provider) == (RESPONSES, RESPONSES):
        odd = odd[:2]  # Responses servers all keep to 64 characters.
    steps = [HI, ("assistant", *map(Call, odd)), *(("result", call_id, call_id[-1]) for call_id in odd)]
    pieces = read(client, provider, *steps)
    assert pieces == read(client, provider, *steps, seed="another")
    assert pieces[1 + len(odd) :] == [("result", new, old[-1]) for new, old in zip(call_ids(pieces), odd, strict=True)]


@pytest.mark.parametrize("client", [RESPONSES, CHAT, MESSAGES])
def test_ids_are_nine_alphanumerics_for_a_provider_that_demands_it(client):
    pieces = read(
        client, CHAT, HI, ("assistant", Call("toolu_1")), ("result", "toolu_1", "ok"), call_ids="nine_alphanumerics"
    )
    assert re.fullmatch("[A-Za-z0-9]{9}", pieces[1].id)


@pytest.mark.parametrize("client", [RESPONSES, CHAT, MESSAGES])
def test_ids_that_repeat_from_turn_to_turn_are_made_unique_for_anthropic(client):
    turn = [("assistant", Call("call_0")), ("result", "call_0", "ok")]
    first, second = call_ids(read(client, MESSAGES, HI, *turn, *turn))
    assert first == "call_0" != second


@into(CHAT)
def test_the_client_gets_unique_ids_and_their_issuer_gets_its_own_back(client, provider):
    steps = [HI]
    for seed in ("one", "two"):
        exchange = send(client, provider, ask(client, *steps, tools=[tool(client)]), seed=seed, issuer="kimi")
        reply, _ = answer(exchange, provider, replies.Answer(calls=[replies.Call("read", {}, "functions.read:0")]))
        steps += echoed(client, reply)
    assert len(set(call_ids(outline(client, ask(client, *steps))))) == 2
    assert call_ids(read(client, provider, *steps, issuer="kimi")) == ["functions.read:0"] * 2
    assert len(set(call_ids(read(client, provider, *steps, issuer="other")))) == 2


@each_pair
@pytest.mark.parametrize("file", [IMAGE, PDF])
def test_images_and_pdfs_cross_in_messages(client, provider, file):
    assert read(client, provider, ("user", "See", file)) == [("user", "See"), ("user", file)]


@each_pair
@pytest.mark.parametrize("file", [IMAGE, PDF])
def test_media_in_results_stay_media_and_for_chat_follow_all_the_results(client, provider, file):
    results = [("result", "a", "Here", file), ("result", "b", "2")]
    pieces = read(client, provider, HI, ("assistant", Call("a"), Call("b")), *results)[3:]
    if provider == CHAT:
        note = "[The attachments of this result follow in the next user message.]"
        results = [("result", "a", "Here", note), results[1], ("user", "Attachments of tool call a:"), ("user", file)]
    assert pieces == results


@each_route
def test_a_text_only_model_gets_a_visible_marker(client, provider):
    payload = ask(client, ("user", PDF), ("assistant", Call("a")), ("result", "a", IMAGE))
    exchange = send(client, provider, payload, images=False, documents=False)
    assert outline(provider, exchange.request)[::2] == [
        ("user", "[The document here was left out: this model cannot read it.]"),
        ("result", "a", "[The image here was left out: this model cannot read it.]"),
    ]
    assert len(exchange.losses) == 2


@out_of(MESSAGES)
def test_the_error_flag_is_carried_as_text(client, provider):
    failed = {"type": "tool_result", "tool_use_id": "a", "content": "No such file", "is_error": True}
    assert read(client, provider, HI, ("assistant", Call("a")), ("user", failed))[2] == (
        "result",
        "a",
        "Error: No such file",
    )


@into(MESSAGES)
def test_a_text_file_is_shown_as_text_and_another_kind_is_refused(client, provider):
    assert read(client, provider, ("user", File("text/csv", "YSxi"))) == [("user", "a.pdf\na,b")]
    assert refusal(client, provider, ask(client, ("user", File("audio/mpeg", "YSxi")))).param.endswith("[0].content[0]")


def test_the_original_detail_of_an_image_goes_only_to_openai():
    payload = ask(RESPONSES, ("user", {"type": "input_image", "image_url": IMAGE.url, "detail": "original"}))
    for target, detail, losses in (({}, "original", []), (THIRD_PARTY, "high", ["input[0].content[0].detail"])):
        exchange = send(RESPONSES, CHAT, payload, **target)
        assert (exchange.request["messages"][0]["content"][0]["image_url"]["detail"], lost(exchange)) == (
            detail,
            losses,
        )


@out_of(RESPONSES)
def test_a_sub_agents_task_is_a_user_message_unless_it_is_real_ciphertext(client, provider):
    def task(text):
        return {"type": "agent_message", "content": [{"type": "encrypted_content", "encrypted_content": text}]}

    assert read(client, provider, task("Fix the test")) == [("user", "Fix the test")]
    assert refusal(client, provider, ask(client, task("gAAAAABo"))).param == "input[0].content[0]"


@each_pair
@pytest.mark.parametrize("target", [{}, THIRD_PARTY])
def test_each_turns_request_is_a_prefix_of_the_next(client, provider, target):
    rounds = [
        [HI, ("system", "Be brief")],
        [("assistant", "Looking", Call("a.1"), Call("b")), ("result", "b", IMAGE), ("result", "a.1", "1")],
        [("assistant", Call("b")), ("user", "Stop")],
        [("assistant", "Stopped"), ("result", "gone", "late"), ("system", "Go on")],
    ]
    steps, earlier = [], None
    for added in rounds:
        steps += added
        body = send(client, provider, ask(client, *steps, tools=[tool(client)]), seed=str(len(steps)), **target).request
        assert earlier is None or shares_prefix(earlier, body)
        earlier = body
