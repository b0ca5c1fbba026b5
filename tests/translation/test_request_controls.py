"""Reasoning controls, sampling, limits, stops, formats and caching."""

import json

import pytest

from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.replies import Answer
from tests.translation.asking import (
    OPENAI,
    SCHEMA,
    THIRD_PARTY,
    Call,
    answer,
    ask,
    each_pair,
    into,
    lost,
    out_of,
    outline,
    send,
    tool,
)

EFFORTS = ("low", "medium", "high", "xhigh", "max")
SUMMARIZED = {"type": "adaptive", "display": "summarized"}
MARKER = {"type": "ephemeral"}
LIMITS = {RESPONSES: "max_output_tokens", CHAT: "max_completion_tokens", MESSAGES: "max_tokens"}


def with_effort(protocol, effort):
    return {
        RESPONSES: {"reasoning": {"effort": effort}},
        CHAT: {"reasoning_effort": effort},
        MESSAGES: {"output_config": {"effort": effort}},
    }[protocol]


def with_format(protocol, schema, name="output"):
    spec = {"name": name, "schema": schema, "strict": True}
    return {
        RESPONSES: {"text": {"format": {"type": "json_schema", **spec}}},
        CHAT: {"response_format": {"type": "json_schema", "json_schema": spec}},
        MESSAGES: {"output_config": {"format": {"type": "json_schema", "schema": schema}}},
    }[protocol]


def reasoning_of(exchange):
    names = ("reasoning", "reasoning_effort", "output_config", "thinking")
    return {name: value for name, value in exchange.request.items() if name in names}


def marked(body):
    blocks = [*body.get("system", ()), *(block for message in body["messages"] for block in message["content"])]
    return [block["text"] for block in blocks if "cache_control" in block]


@each_pair
@pytest.mark.parametrize("effort", EFFORTS)
def test_an_effort_crosses_as_the_same_value_and_nothing_else(client, provider, effort):
    exchange = send(client, provider, ask(client, **with_effort(client, effort)))
    assert (reasoning_of(exchange), lost(exchange)) == (with_effort(provider, effort), [])


@each_pair
def test_no_reasoning_control_is_invented(client, provider):
    assert reasoning_of(send(client, provider, ask(client))) == {}


@pytest.mark.parametrize("summary", ["auto", "concise", "detailed"])
@pytest.mark.parametrize("effort", [None, "high"])
def test_a_summary_asks_anthropic_for_summarized_adaptive_thinking(summary, effort):
    exchange = send(RESPONSES, MESSAGES, ask(RESPONSES, reasoning={"summary": summary, "effort": effort}))
    assert reasoning_of(exchange) == {"thinking": SUMMARIZED} | (with_effort(MESSAGES, effort) if effort else {})


@pytest.mark.parametrize("effort", ["none", "minimal"])
def test_the_least_efforts_disable_thinking_whatever_the_summary(effort):
    for client, fields in (
        (RESPONSES, {"reasoning": {"effort": effort, "summary": "auto"}}),
        (CHAT, {"reasoning_effort": effort}),
    ):
        assert reasoning_of(send(client, MESSAGES, ask(client, **fields))) == {"thinking": {"type": "disabled"}}


@out_of(MESSAGES)
@pytest.mark.parametrize(
    ("budget", "effort"),
    [(2047, "low"), (2048, "medium"), (8191, "medium"), (8192, "high"), (32767, "high"), (32768, "xhigh")],
)
def test_a_budget_becomes_an_effort_with_a_warning(client, provider, budget, effort):
    exchange = send(client, provider, ask(client, thinking={"type": "enabled", "budget_tokens": budget}))
    assert (reasoning_of(exchange), lost(exchange)) == (with_effort(provider, effort), ["thinking.budget_tokens"])


@out_of(MESSAGES)
def test_an_effort_wins_over_a_budget_with_a_warning(client, provider):
    thinking = {"type": "enabled", "budget_tokens": 1024}
    exchange = send(client, provider, ask(client, thinking=thinking, **with_effort(client, "max")))
    assert reasoning_of(exchange) == with_effort(provider, "max")
    assert "ignored" in exchange.losses[0].reason


@out_of(MESSAGES)
@pytest.mark.parametrize("effort", [None, "high"])
def test_disabled_thinking_is_the_effort_none_so_a_small_side_call_is_not_spent_on_it(client, provider, effort):
    payload = ask(client, max_tokens=64, thinking={"type": "disabled"}, **with_effort(client, effort))
    assert reasoning_of(send(client, provider, payload)) == with_effort(provider, "none")


@out_of(MESSAGES)
@pytest.mark.parametrize("display", [None, "omitted", "summarized", "updates"])
def test_adaptive_thinking_sends_no_effort_and_any_display_but_omitted_asks_for_a_summary(client, provider, display):
    exchange = send(client, provider, ask(client, thinking={"type": "adaptive", "display": display}))
    wants_summary = provider == RESPONSES and display in ("summarized", "updates")
    assert reasoning_of(exchange) == ({"reasoning": {"summary": "auto"}} if wants_summary else {})


@out_of(MESSAGES, RESPONSES)
def test_the_latest_effort_in_the_history_wins_and_a_null_changes_nothing(client, provider):
    head = {"role": "system"} if client == MESSAGES else {"type": "configuration_update"}
    updates = [head | with_effort(client, effort) for effort in ("medium", "high", None)]
    exchange = send(client, provider, ask(client, ("user", "Hi"), *updates, **with_effort(client, "low")))
    assert reasoning_of(exchange) == with_effort(provider, "high")
    assert outline(provider, exchange.request) == [("user", "Hi")]


@each_pair
def test_sampling_and_the_output_limit_cross(client, provider):
    exchange = send(client, provider, ask(client, temperature=0, top_p=0.5, **{LIMITS[client]: 777}))
    assert [exchange.request[name] for name in ("temperature", "top_p", LIMITS[provider])] == [0, 0.5, 777]
    assert lost(exchange) == []


@into(MESSAGES)
def test_anthropic_gets_the_models_limit_when_the_client_names_none(client, provider):
    assert send(client, provider, ask(client), default_max_tokens=64_000).request["max_tokens"] == 64_000


@into(MESSAGES)
def test_a_temperature_beyond_anthropics_range_is_lowered_and_listed(client, provider):
    exchange = send(client, provider, ask(client, temperature=1.5))
    assert (exchange.request["temperature"], lost(exchange)) == (1, ["temperature"])


@into(RESPONSES)
def test_a_probes_limit_is_raised_to_the_least_that_responses_takes(client, provider):
    exchange = send(client, provider, ask(client, max_tokens=1))
    assert (exchange.request["max_output_tokens"], lost(exchange)) == (16, ["max_tokens"])


@out_of(MESSAGES, CHAT)
def test_a_stop_sequence_is_sent_or_else_enforced_in_the_reply(client, provider):
    names = {MESSAGES: "stop_sequences", CHAT: "stop"}
    exchange = send(client, provider, ask(client, **{names[client]: ["</block>"]}))
    if provider != RESPONSES:
        assert exchange.request[names[provider]] == ["</block>"]
        return
    reply, _ = answer(exchange, provider, Answer("no</block> and more"))
    if client == CHAT:
        assert reply["choices"][0]["message"]["content"] == "no"
    else:
        assert (reply["content"][0]["text"], reply["stop_sequence"]) == ("no", "</block>")


def test_stop_sequences_that_the_provider_would_refuse_are_enforced_instead():
    exchange = send(MESSAGES, CHAT, ask(MESSAGES, stop_sequences=[*"ABCDE"]))
    assert exchange.request["stop"] == [*"ABCD"]
    assert answer(exchange, CHAT, Answer("one E two"))[0]["stop_sequence"] == "E"
    exchange = send(CHAT, MESSAGES, ask(CHAT, stop="\n"))
    assert answer(exchange, MESSAGES, Answer("one\ntwo"))[0]["choices"][0]["message"]["content"] == "one"


@each_pair
def test_structured_output_crosses_in_all_three_spellings(client, provider):
    exchange = send(client, provider, ask(client, **with_format(client, SCHEMA)))
    assert exchange.request.items() >= with_format(provider, SCHEMA).items()
    assert lost(exchange) == []


@out_of(MESSAGES)
def test_a_schema_with_optional_properties_goes_to_openai_as_not_strict(client, provider):
    exchange = send(client, provider, ask(client, **with_format(client, SCHEMA | {"required": []})))
    assert '"strict": false' in json.dumps(exchange.request)
    assert lost(exchange) == ["output_config.format"]


@into(MESSAGES)
def test_json_mode_without_a_schema_becomes_an_instruction_and_a_warning(client, provider):
    shape = {"type": "json_object"}
    fields = {"response_format": shape} if client == CHAT else {"text": {"format": shape}}
    exchange = send(client, provider, ask(client, **fields))
    assert "JSON" in exchange.request["system"][-1]["text"]
    assert len(exchange.losses) == 1


@each_pair
def test_an_unknown_field_is_listed_and_not_sent(client, provider):
    exchange = send(client, provider, ask(client, novelty={"on": True}, unset=None))
    assert "novelty" not in exchange.request
    assert lost(exchange) == ["novelty"]


@into(CHAT)
def test_a_streaming_chat_provider_is_asked_for_usage(client, provider):
    assert send(client, provider, ask(client, stream=True)).request["stream_options"] == {"include_usage": True}


@into(RESPONSES)
def test_a_responses_provider_stores_nothing_and_is_asked_for_its_encrypted_reasoning(client, provider):
    body = send(client, provider, ask(client)).request
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])


@out_of(MESSAGES)
def test_claude_codes_long_user_id_is_not_sent_but_keys_the_cache(client, provider):
    def body(session, text):
        return send(client, provider, ask(client, ("user", text), metadata={"user_id": session * 150})).request

    assert "qqq" not in json.dumps(body("q", "Hi"))
    key = body("q", "Hi")["prompt_cache_key"]
    assert body("q", "After compaction")["prompt_cache_key"] == key != body("z", "Hi")["prompt_cache_key"]


@into(*OPENAI)
def test_the_cache_key_is_the_same_on_every_turn_and_differs_between_conversations(client, provider):
    def key(*steps, seed):
        return send(client, provider, ask(client, *steps), seed=seed).request["prompt_cache_key"]

    first = key({"role": "user", "content": "Hi"}, seed="a")
    assert key(("user", "Hi"), ("assistant", "Yes?"), ("user", "More"), seed="b") == first
    assert key(("user", "Other"), seed="a") != first


@out_of(*OPENAI)
def test_a_cache_key_that_nothing_can_stand_for_is_listed(client, provider):
    exchange = send(client, provider, ask(client, prompt_cache_key="thread"), prompt_caching=False)
    assert "cache" not in json.dumps(exchange.request)
    assert lost(exchange) == ["prompt_cache_key"]


@into(MESSAGES)
def test_breakpoints_follow_the_system_prompt_the_previous_request_and_this_one(client, provider):
    steps = [("system", "Rules"), ("user", "1"), ("assistant", "2"), ("user", "3"), ("assistant", "4"), ("user", "5")]
    assert marked(send(client, provider, ask(client, *steps)).request) == ["Rules", "3", "5"]


def test_the_clients_own_breakpoints_are_kept_up_to_four():
    parts = [{"type": "text", "text": str(number), "cache_control": MARKER} for number in range(6)]
    assert marked(send(CHAT, MESSAGES, ask(CHAT, ("user", *parts[:2], "last"))).request) == ["0", "1", "last"]
    exchange = send(CHAT, MESSAGES, ask(CHAT, ("user", *parts)))
    assert (marked(exchange.request), set(lost(exchange))) == (["0", "3", "4", "5"], {"cache_control"})


def test_a_late_system_message_takes_its_cache_marker_along_and_an_empty_block_does_not_keep_one():
    late, empty = ({"type": "text", "text": text, "cache_control": MARKER} for text in ("Be brief", ""))
    steps = [("user", "Hi", empty), ("system", late), ("assistant", Call("a")), ("result", "a", "ok")]
    body = send(MESSAGES, MESSAGES, ask(MESSAGES, *steps, tools=[tool(MESSAGES)]), **THIRD_PARTY).request
    assert marked(body | {"messages": body["messages"][:2]}) == ["<system-message>\nBe brief\n</system-message>"]
