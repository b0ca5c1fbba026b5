"""Tool declarations, the clients' dialects, tool choice and hosted search."""

import json

import pytest

from tests.support import replies, transcript
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.replies import Answer
from tests.translation.asking import (
    HI,
    OPENAI,
    SCHEMA,
    THIRD_PARTY,
    Call,
    answer,
    ask,
    choosing,
    each_pair,
    each_provider,
    echoed,
    into,
    lost,
    out_of,
    outline,
    refusal,
    send,
    tool,
)

SEARCH = {MESSAGES: {"type": "web_search_20250305", "name": "web_search"}, RESPONSES: {"type": "web_search"}}
PATCH = {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark", "definition": "a: b"}}
TOOL_SEARCH = {"type": "tool_search", "execution": "client", "parameters": SCHEMA}


def namespace(name, *members):
    return {"type": "namespace", "name": name, "description": "Of goals.", "tools": list(members)}


def offered(provider, exchange):
    return list(transcript.tools(provider, exchange.request))


def calling(exchange, provider, name, arguments):
    return answer(exchange, provider, Answer(calls=[replies.Call(name, arguments)]))[0]


@each_pair
@pytest.mark.parametrize("strict", [{}, {"strict": True}])
def test_a_function_crosses_and_is_strict_only_if_the_client_asked(client, provider, strict):
    body = send(client, provider, ask(client, tools=[tool(client, description="Reads.", **strict)])).request
    stated = strict or ({"strict": False} if provider == RESPONSES else {})
    assert body["tools"][0].items() >= tool(provider, description="Reads.", **stated).items()
    assert ("strict" in json.dumps(body)) == bool(stated)


@each_pair
@pytest.mark.parametrize("names", [["mcp__" + "x" * 130 + end for end in "ab"], ["files.read", "files_read"]])
def test_a_name_that_would_be_refused_is_mapped_in_tools_choice_and_history_and_back(client, provider, names):
    steps = [HI, ("assistant", Call("a", names[0])), ("result", "a", "ok")]
    payload = ask(client, *steps, tools=[tool(client, name) for name in names], tool_choice=choosing(client, names[0]))
    exchange = send(client, provider, payload)
    mapped, other = offered(provider, exchange)
    assert mapped not in (other, names[0])
    assert exchange.request["tool_choice"] == choosing(provider, mapped)
    assert outline(provider, exchange.request)[1].name == mapped
    assert f'"name": "{names[0]}"' in json.dumps(calling(exchange, provider, mapped, {}))


@each_pair
@pytest.mark.parametrize("schema", [None, {}, {"type": "object"}, {"properties": {}}])
def test_a_schemas_root_is_always_an_object_with_properties(client, provider, schema):
    body = send(client, provider, ask(client, tools=[tool(client, schema=schema)])).request
    assert transcript.tools(provider, body) == {"read": {"type": "object", "properties": {}}}


@each_pair
def test_a_union_at_the_root_is_merged_and_listed(client, provider):
    wider = {"properties": SCHEMA["properties"] | {"line": {"type": "integer"}}, "required": ["path", "line"]}
    schema = {"anyOf": [SCHEMA, {"$ref": "#/$defs/wider"}], "$defs": {"wider": wider}}
    exchange = send(client, provider, ask(client, tools=[tool(client, schema=schema)]))
    merged = transcript.tools(provider, exchange.request)["read"]
    assert (merged["properties"], merged["required"], lost(exchange)) == (wider["properties"], ["path"], ["tools.read"])


@each_pair
@pytest.mark.parametrize("mode", ["auto", "none", "required"])
def test_tool_choice_crosses(client, provider, mode):
    def spelled(protocol):
        return {"type": mode.replace("required", "any")} if protocol == MESSAGES else mode

    body = send(client, provider, ask(client, tools=[tool(client)], tool_choice=spelled(client))).request
    assert body["tool_choice"] == spelled(provider)


@each_pair
def test_serial_calls_cross_and_go_with_the_tools(client, provider):
    def serial(protocol):
        if protocol == MESSAGES:
            return {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
        return {"tool_choice": "auto", "parallel_tool_calls": False}

    body = send(client, provider, ask(client, tools=[tool(client)], **serial(client))).request
    assert body.items() >= serial(provider).items()
    body = send(client, provider, ask(client, tools=[], **serial(client))).request
    assert not body.keys() & {"tools", "tool_choice", "parallel_tool_calls"}


@each_pair
def test_choosing_a_tool_that_is_not_declared_is_refused(client, provider):
    payload = ask(client, tools=[tool(client)], tool_choice=choosing(client, "write"))
    assert refusal(client, provider, payload).param == "tool_choice"


@out_of(*OPENAI)
def test_allowed_tools_are_said_to_openai_and_are_all_that_others_are_offered(client, provider):
    def allowing(protocol):
        rule = {"mode": "auto", "tools": [choosing(protocol, "read")]}
        return {"type": "allowed_tools"} | ({"allowed_tools": rule} if protocol == CHAT else rule)

    payload = ask(client, tools=[tool(client), tool(client, "write")], tool_choice=allowing(client))
    exchange = send(client, provider, payload, **THIRD_PARTY)
    assert (offered(provider, exchange), lost(exchange)) == (["read"], ["tool_choice"])
    if provider != MESSAGES:
        assert send(client, provider, payload).request["tool_choice"] == allowing(provider)


@each_provider
def test_a_freeform_tool_is_a_function_of_one_string_there_and_itself_here(provider):
    exchange = send(RESPONSES, provider, ask(RESPONSES, tools=[PATCH]), **THIRD_PARTY)
    assert transcript.tools(provider, exchange.request)["apply_patch"]["required"] == ["input"]
    assert "lark grammar:\\na: b" in json.dumps(exchange.request)
    [item] = calling(exchange, provider, "apply_patch", {"patch": "*** Begin"})["output"]
    assert (item["type"], item["input"]) == ("custom_tool_call", "*** Begin")
    output = {"type": "custom_tool_call_output", "call_id": item["call_id"], "output": "ok"}
    body = send(RESPONSES, provider, ask(RESPONSES, HI, item, output, tools=[PATCH]), **THIRD_PARTY).request
    assert outline(provider, body)[1] == Call(item["call_id"], "apply_patch", '{"input":"*** Begin"}')


@each_provider
def test_namespaces_in_additional_tools_are_flattened_and_restored(provider):
    spaces = [namespace("functions", tool(RESPONSES)), namespace("goals", tool(RESPONSES))]
    opening = {"type": "additional_tools", "role": "developer", "tools": spaces}
    exchange = send(RESPONSES, provider, ask(RESPONSES, opening, HI), **THIRD_PARTY)
    assert offered(provider, exchange) == ["read", "goals__read"]
    reply = calling(exchange, provider, "goals__read", {})
    assert (reply["output"][0]["namespace"], reply["output"][0]["name"]) == ("goals", "read")
    body = send(RESPONSES, provider, ask(RESPONSES, opening, HI, *echoed(RESPONSES, reply)), **THIRD_PARTY).request
    assert outline(provider, body)[1].name == "goals__read"


@each_provider
def test_tools_found_by_search_join_the_end_of_the_list_once_and_move_no_other(provider):
    tools = [tool(RESPONSES), TOOL_SEARCH]
    exchange = send(RESPONSES, provider, ask(RESPONSES, tools=tools), **THIRD_PARTY)
    [search] = calling(exchange, provider, "tool_search", {"path": "goal"})["output"]
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"path": "goal"})
    found = [namespace("goals", tool(RESPONSES, "get", defer_loading=True))] * 2 + [tool(RESPONSES)]
    output = {"type": "tool_search_output", "call_id": search["call_id"], "execution": "client", "tools": found}
    exchange = send(RESPONSES, provider, ask(RESPONSES, HI, search, output, tools=tools), **THIRD_PARTY)
    assert offered(provider, exchange) == ["read", "tool_search", "goals__get"]
    assert "goals__get" in outline(provider, exchange.request)[2][2]


@each_provider
def test_claude_codes_deferred_tools_are_hidden_until_referenced_and_then_come_last(provider):
    tools = [tool(MESSAGES, name, defer_loading=name != "ToolSearch") for name in ("Fetch", "Hidden", "ToolSearch")]
    assert offered(provider, send(MESSAGES, provider, ask(MESSAGES, tools=tools), **THIRD_PARTY)) == ["ToolSearch"]
    steps = [
        HI,
        ("assistant", Call("a", "ToolSearch")),
        ("result", "a", {"type": "tool_reference", "tool_name": "Fetch"}),
    ]
    exchange = send(MESSAGES, provider, ask(MESSAGES, *steps, tools=tools), **THIRD_PARTY)
    assert offered(provider, exchange) == ["ToolSearch", "Fetch"]
    assert outline(provider, exchange.request)[2] == ("result", "a", "The tool Fetch is now available.")


@out_of(MESSAGES)
def test_deferred_tools_are_all_shown_when_only_the_vendor_could_have_found_them(client, provider):
    tools = [{"type": "tool_search_tool_bm25", "name": "tool_search_tool_bm25"}, tool(client, defer_loading=True)]
    exchange = send(client, provider, ask(client, tools=tools))
    assert (offered(provider, exchange), lost(exchange)) == (["read"], ["tools[0]"])


def test_web_search_crosses_both_ways_with_its_domains_and_location():
    place = {"user_location": {"type": "approximate", "country": "NO"}}
    anthropic = SEARCH[MESSAGES] | place | {"allowed_domains": ["a.example"]}
    openai = SEARCH[RESPONSES] | place | {"filters": {"allowed_domains": ["a.example"]}}
    assert send(MESSAGES, RESPONSES, ask(MESSAGES, tools=[anthropic])).request["tools"] == [openai]
    [sent] = send(RESPONSES, MESSAGES, ask(RESPONSES, tools=[openai]), prompt_caching=False).request["tools"]
    assert sent == anthropic


def test_anthropic_is_never_sent_an_empty_domain_list():
    payload = ask(RESPONSES, tools=[SEARCH[RESPONSES] | {"filters": {"allowed_domains": []}}])
    assert send(RESPONSES, MESSAGES, payload, prompt_caching=False).request["tools"] == [SEARCH[MESSAGES]]


def test_a_domain_filter_is_never_widened():
    payload = ask(MESSAGES, tools=[SEARCH[MESSAGES] | {"blocked_domains": ["a.example"]}])
    assert "blocked domains" in refusal(MESSAGES, RESPONSES, payload).message


@each_provider
@pytest.mark.parametrize("client", [MESSAGES, RESPONSES])
def test_without_web_search_it_is_a_loss_or_an_error_if_it_was_alone_or_forced(client, provider):
    tools = [SEARCH[client], tool(client)]
    assert lost(send(client, provider, ask(client, tools=tools), **THIRD_PARTY)) == ["tools[0]"]
    assert refusal(client, provider, ask(client, tools=tools[:1]), **THIRD_PARTY).param == "tools[0]"
    forced = choosing(client, "web_search") if client == MESSAGES else SEARCH[client]
    assert refusal(client, provider, ask(client, tools=tools, tool_choice=forced), **THIRD_PARTY).param == "tool_choice"


@into(MESSAGES, RESPONSES)
def test_a_provider_not_known_to_search_is_asked_to_only_when_there_is_no_other_tool(client, provider):
    def searches(*others):
        fields = (
            {"web_search_options": {}, "tools": [*others]} if client == CHAT else {"tools": [SEARCH[client], *others]}
        )
        return "web_search" in json.dumps(send(client, provider, ask(client, **fields), web_search=None).request)

    assert searches()
    assert not searches(tool(client))


def test_anthropics_search_returns_to_it_whole_from_a_responses_history():
    page = {"type": "web_search_result", "url": "https://a.example", "title": "A", "encrypted_content": "pages"}
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "news"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]},
        {"type": "text", "text": "Found"},
    ]
    exchange = send(RESPONSES, MESSAGES, ask(RESPONSES, tools=[SEARCH[RESPONSES]]))
    reply, _ = answer(exchange, MESSAGES, replies.whole(MESSAGES, Answer()) | {"content": blocks})
    later = ask(RESPONSES, HI, *echoed(RESPONSES, reply), ("user", "More"), tools=[SEARCH[RESPONSES]])
    assert send(RESPONSES, MESSAGES, later).request["messages"][1]["content"] == blocks
    at_openai = outline(RESPONSES, send(RESPONSES, RESPONSES, later, issuer="openai").request)
    assert at_openai[1][1].startswith("[web_search_call]")


def test_openais_search_in_an_anthropic_history_is_text_for_either_vendor():
    action = {"type": "search", "query": "news", "sources": [{"type": "url", "url": "https://a.example"}]}
    whole = replies.whole(RESPONSES, Answer("Found"))
    whole["output"].insert(0, {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action})
    reply, _ = answer(send(MESSAGES, RESPONSES, ask(MESSAGES, tools=[SEARCH[MESSAGES]])), RESPONSES, whole)
    assert [block["type"] for block in reply["content"]] == ["server_tool_use", "web_search_tool_result", "text"]
    for provider in (RESPONSES, MESSAGES):
        body = send(MESSAGES, provider, ask(MESSAGES, HI, *echoed(MESSAGES, reply), ("user", "More"))).request
        asked, found, said = (text for role, text in outline(provider, body) if role == "assistant")
        assert ("news" in asked, "https://a.example" in found, said) == (True, True, "Found")
