"""Replies that hold more than plain functions: freeform and namespaced calls, searches, and compaction."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosswire.translation import Target
from crosswire.translation.rules.freeform import Unwrapper
from tests.support import replies, sdk_views
from tests.support.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.replies import Answer, Call
from tests.translation import replying as r
from tests.translation.properties.answers import seeded, texts
from tests.translation.replying import collected, whole

THIRD_PARTY = Target(full_dialect=False)
PATCH = '*** Begin Patch\n+say("é😀 \\n")\n*** End Patch'
CODEX = {
    "tools": [
        {"type": "custom", "name": "apply_patch"},
        {"type": "namespace", "name": "files", "description": "", "tools": [{"type": "function", "name": "read"}]},
        {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    ]
}
COMPACT = {"input": [{"role": "user", "content": "Hi"}, {"type": "compaction_trigger"}]}
URL = "https://example.com/"


@pytest.mark.parametrize("upstream", PROTOCOLS)
def test_codex_gets_each_call_back_as_the_kind_of_tool_that_it_declared(upstream):
    calls = [Call("apply_patch", {"input": PATCH}), Call("files__read", {"a": 1}), Call("tool_search", {"query": "q"})]
    body = b"".join(replies.frames(upstream, Answer("Now.", calls=calls)))
    said, patch, read, search = collected(RESPONSES, upstream, body, CODEX, THIRD_PARTY)["output"]
    assert [item["id"].partition("_")[0] for item in (said, patch, read, search)] == ["msg", "ctc", "fc", "tsc"]
    assert said["phase"] == "commentary"
    assert (patch["type"], patch["name"], patch["input"]) == ("custom_tool_call", "apply_patch", PATCH)
    assert (read["namespace"], read["name"], read["arguments"]) == ("files", "read", '{"a": 1}')
    assert (search["type"], search["execution"], search["arguments"]) == ("tool_search_call", "client", {"query": "q"})


def test_freeform_input_streams_as_it_is_written():
    reply = r.exchange(RESPONSES, CHAT, CODEX).reply(stream=True)
    events = sdk_views.events(reply.feed(r.sse(r.chunk(r.call('{"input": "one\\ntw\\u00', "apply_patch")))))
    assert (events[-1]["type"], events[-1]["delta"]) == ("response.custom_tool_call_input.delta", "one\ntw")


@seeded
@given(texts, st.booleans(), st.integers(1, 7))
def test_freeform_input_is_unwrapped_wherever_the_pieces_end(text, escaped, size):
    arguments, unwrapper = json.dumps({"input": text, "more": "x"}, ensure_ascii=escaped), Unwrapper()
    assert "".join(unwrapper.feed(arguments[at : at + size]) for at in range(0, len(arguments), size)) == text


@pytest.mark.parametrize("arguments", [json.dumps({"patch": PATCH}), json.dumps({"why": 1, "input": PATCH}), PATCH])
def test_freeform_input_is_found_under_another_name_or_none(arguments):
    body = r.chat_stream(r.call("", "apply_patch"), *map(r.call, arguments))
    assert r.seen(RESPONSES, CHAT, body, CODEX).calls == [("apply_patch", PATCH)]


@pytest.mark.parametrize("arguments", ['{"input": "*** Begin', '{"input": "*** Begin" oops}'])
def test_freeform_input_that_is_cut_off_or_broken_is_never_done(arguments):
    stream = r.streamed(RESPONSES, CHAT, r.chat_stream(r.call(arguments, "apply_patch")), CODEX)
    assert b".done" not in stream
    assert [item["status"] for item in sdk_views.events(stream)[-1]["response"]["output"]] == ["incomplete"]


def test_a_chat_clients_custom_tool_is_called_as_one():
    body = replies.whole(MESSAGES, Answer(calls=[Call("patch", {"input": PATCH})]))
    tools = {"tools": [{"type": "custom", "custom": {"name": "patch"}}]}
    # The SDK's chunk type has no custom calls, though its accumulator takes them.
    for reply in (whole(CHAT, MESSAGES, body, tools), sdk_views.collect(CHAT, r.streamed(CHAT, MESSAGES, body, tools))):
        assert reply["choices"][0]["message"]["tool_calls"][0]["custom"] == {"name": "patch", "input": PATCH}


def test_a_name_that_was_shortened_for_the_provider_is_restored():
    tools = {"tools": [{"name": "mcp__" + "x" * 80, "input_schema": {"type": "object"}}]}
    short = r.exchange(MESSAGES, CHAT, tools).request["tools"][0]["function"]["name"]
    assert len(short) <= 64
    assert r.seen(MESSAGES, CHAT, r.chat_stream(r.call("{}", short)), tools).calls == [("mcp__" + "x" * 80, {})]


def anthropic_search(found):
    cited = {"type": "citations_delta", "citation": {"url": URL, "title": "T", "cited_text": "x"}}
    query = {"type": "input_json_delta", "partial_json": '{"query": "q"}'}
    return r.messages_stream(
        *r.block(0, {"type": "text", "text": "Wait."}),
        *r.block(1, {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}, query),
        *r.block(2, {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found}),
        *r.block(3, {"type": "text", "text": "It is "}),
        *r.block(4, {"type": "text", "text": ""}, cited, {"type": "text_delta", "text": "sunny"}),
        *r.block(5, {"type": "text", "text": "."}),
    )


def test_anthropics_search_reaches_openai_clients_with_its_citations_in_place():
    body = anthropic_search([{"type": "web_search_result", "url": URL, "title": "T", "encrypted_content": "e"}])
    first, _state, search, said = collected(RESPONSES, MESSAGES, body)["output"]
    assert (first["phase"], said["phase"]) == ("commentary", "final_answer")
    assert search["action"] == {"type": "search", "query": "q", "sources": [{"type": "url", "url": URL}]}
    in_chat = collected(CHAT, MESSAGES, body)["choices"][0]["message"]
    for text, cited in (
        (said["content"][0]["text"], said["content"][0]["annotations"][0]),
        (in_chat["content"], in_chat["annotations"][0]["url_citation"]),
    ):
        assert (text[cited["start_index"] : cited["end_index"]], cited["url"]) == ("sunny", URL)


def test_a_search_that_the_limit_cut_off_ends_as_the_limit():
    half = {"type": "input_json_delta", "partial_json": '{"que'}
    body = r.messages_stream(*r.block(0, {"type": "server_tool_use", "name": "web_search"}, half), stop="max_tokens")
    assert r.seen(CHAT, MESSAGES, body).ending == "length"


def test_a_failed_search_is_shown_as_failed():
    body = anthropic_search({"type": "web_search_tool_result_error", "error_code": "unavailable"})
    assert whole(RESPONSES, MESSAGES, body)["output"][2]["status"] == "failed"


@pytest.mark.parametrize("read", [whole, collected])
def test_openais_search_reaches_an_anthropic_client_with_its_citations(read):
    cited = {"type": "url_citation", "url": URL, "title": "T", "start_index": 6, "end_index": 11}
    body = r.response(
        {"type": "web_search_call", "action": {"query": "q", "sources": [{"url": URL}]}},
        {"type": "message", "content": [{"text": "It is sunny.", "annotations": [cited]}]},
    )
    reply = read(MESSAGES, RESPONSES, body)
    use, result, said = reply["content"]
    assert (use["input"], result["tool_use_id"], result["content"][0]["url"]) == ({"query": "q"}, use["id"], URL)
    assert [(each["cited_text"], each["url"]) for each in said["citations"]] == [("sunny", URL)]
    assert (reply["stop_reason"], reply["usage"]["server_tool_use"]["web_search_requests"]) == ("end_turn", 1)


def test_a_chat_providers_sources_become_citations():
    (said,) = whole(MESSAGES, CHAT, r.completion({"content": "Hi"}) | {"citations": [URL]})["content"]
    assert [each["url"] for each in said["citations"]] == [URL]


@pytest.mark.parametrize("upstream", PROTOCOLS)
@pytest.mark.parametrize("read", [whole, collected])
def test_compaction_gives_exactly_one_item_which_brings_the_summary_back(upstream, read):
    body = b"".join(replies.frames(upstream, Answer("The gist", "Hm", "s")))
    (item,) = read(RESPONSES, upstream, body, COMPACT, THIRD_PARTY)["output"]
    assert item["type"] == "compaction"
    assert "The gist" in json.dumps(r.exchange(RESPONSES, upstream, {"input": [item]}).request)


@pytest.mark.parametrize("answer", [Answer("The gi", ending="limit"), Answer(" "), Answer(calls=[Call("f", {})])])
def test_anything_short_of_a_whole_summary_fails_the_compaction(answer):
    last = sdk_views.events(r.streamed(RESPONSES, CHAT, replies.whole(CHAT, answer), COMPACT))[-1]
    assert (last["type"], last["response"]["output"]) == ("response.failed", [])
