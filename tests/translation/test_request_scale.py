"""Requests that are small to send, and must be as cheap to translate or to refuse."""

import cProfile
import pstats
import tracemalloc

import pytest

from crosswire.translation import Context, Exchange, Failure, translate_request
from crosswire.translation.losses import MAX_LISTED
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.translation.asking import ask, each_route, tool


def references(count):
    definition = {"properties": {f"p{number}": {"type": "string"} for number in range(count)}}
    schema = {"anyOf": [{"$ref": "#/$defs/big"} for _ in range(count)], "$defs": {"big": definition}}
    return CHAT, RESPONSES, ask(CHAT, tools=[tool(CHAT, schema=schema)])


def allowed_tools(count):
    names = [f"tool{number}" for number in range(count)]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": name} for name in names]}
    return RESPONSES, MESSAGES, ask(RESPONSES, tools=[tool(RESPONSES, name) for name in names], tool_choice=choice)


def translate(client, provider, payload):
    return Exchange(client, provider, payload, Context("seed", 0))


def calls_made(work):
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


class Name(str):
    """Shows in a profile each time that it is put in a set."""

    def __hash__(self):
        return str.__hash__(self)


def test_many_references_to_one_definition_read_it_once():
    translate(*references(2))
    assert calls_made(lambda: translate(*references(400))) < 12 * calls_made(lambda: translate(*references(40)))


def test_a_long_list_of_allowed_tools_is_read_once(monkeypatch):
    from crosswire.translation.codecs.openai_responses import request_reader

    read = request_reader.read

    def read_with_counted_names(request, exchange):
        conversation = read(request, exchange)
        conversation.allowed = [Name(name) for name in conversation.allowed]
        return conversation

    monkeypatch.setattr(request_reader, "read", read_with_counted_names)
    translate(*allowed_tools(2))
    assert calls_made(lambda: translate(*allowed_tools(1000))) < 12 * calls_made(lambda: translate(*allowed_tools(100)))


@each_route
@pytest.mark.parametrize("item", [1, {"role": 1, "type": 1}])
def test_a_list_of_bad_items_is_refused_at_the_first(client, provider, item):
    if client == provider and item != 1:
        item = []  # A relay demands only that each is an object.
    payload = ask(client, *[{}]) | {"input" if client == RESPONSES else "messages": [item] * 100_000}
    with pytest.raises(Failure):
        translate(client, provider, payload)
    tracemalloc.start()
    try:
        with pytest.raises(Failure, match=r"\[0\]"):
            translate(client, provider, payload)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 << 20


def test_the_list_of_losses_has_an_end():
    messages = [{"role": "user", "content": "Hi", "odd": 1}] * (2 * MAX_LISTED)
    losses = translate(CHAT, MESSAGES, ask(CHAT, *messages)).losses
    assert (len(losses), losses[0].path) == (MAX_LISTED + 1, "messages[0].odd")
    assert "more losses" in losses[-1].reason


def test_editing_a_translated_request_changes_no_later_one():
    payload = ask(RESPONSES, tools=[{"type": "custom", "name": "patch"}])
    translate_request(RESPONSES, MESSAGES, payload)["tools"][0]["input_schema"]["properties"].clear()
    assert "input" in translate_request(RESPONSES, MESSAGES, payload)["tools"][0]["input_schema"]["properties"]


def test_a_function_named_like_hosted_search_gets_another_name():
    exchange = translate(
        RESPONSES, MESSAGES, ask(RESPONSES, tools=[{"type": "web_search"}, tool(RESPONSES, "web_search")])
    )
    hosted, function = (each["name"] for each in exchange.request["tools"])
    assert hosted == "web_search" != function
    reply = exchange.reply(stream=False)
    reply.feed(b'{"content": [{"type": "tool_use", "id": "a", "name": "%b", "input": {}}]}' % function.encode())
    assert b'"name":"web_search"' in reply.end()


@pytest.mark.parametrize("provider", [CHAT, MESSAGES, RESPONSES])
def test_a_call_with_only_an_item_id_is_paired_with_its_output(provider):
    call = {"type": "function_call", "id": "fc_1", "name": "read", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "fc_1", "output": "The result."}
    exchange = translate(RESPONSES, provider, ask(RESPONSES, ("user", "Hi"), call, output))
    assert (str(exchange.request).count("'fc_1'"), exchange.losses) == (2, [])
    assert "interrupted" not in str(exchange.request)
    if provider == RESPONSES:
        assert exchange.request["input"][1]["call_id"] == "fc_1"
