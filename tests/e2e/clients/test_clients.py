"""The real Claude Code, Codex and OpenCode, each on a third party's server of each protocol."""

import json
import re
from itertools import pairwise, takewhile

import pytest
from mitmproxy.io import read_flows_from_paths

from tests.e2e.clients import agents
from tests.e2e.clients.agents import PICTURE, call
from tests.support import transcript
from tests.support.protocols import ALL_PROTOCOLS, CHAT, GEMINI, MESSAGES, PROTOCOLS, RESPONSES
from tests.support.provider import Provider
from tests.support.proxy import routes_to
from tests.support.replies import Answer, Usage
from tests.support.server import CUT, Raw
from tests.support.vendor_rules import prompt

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]  # The first test waits for npm.

SUMMARY = "So far: the greeting says goodbye and the picture is a red square."
THOUGHTS = ["Two things at once.", "Now the edit.", "Now the picture — naïvely."]
DONE = "All is done."
# More than any client's window, which is how a client learns that it must compact.
FULL_WINDOW = Usage(input=2_000_000)


def play(provider, *steps):
    """Answers the session's requests with `steps`, one each. Returns the list into which those requests go."""
    session = []

    def script(request):
        if b"You are a title generator" in request.content:  # OpenCode's, sent beside its first request.
            return Answer("A title")
        if not request.protocol:  # A count of tokens.
            return request.error(404, "No such path.")
        session.append(request)
        return steps[len(session) - 1](request)

    provider.script = script
    return session


def read_edit_and_view(agent):
    return [
        lambda r: Answer(
            "Reading.", THOUGHTS[0], calls=[agent.read(r, "greeting.txt"), agent.shell(r, "expr 6000 + 42")]
        ),
        lambda r: Answer("", THOUGHTS[1], calls=[agent.edit(r)]),
        lambda r: Answer("Looking.", THOUGHTS[2], calls=[agent.view(r, "picture.png")]),
    ]


def everything_to(provider, protocol):
    """Whatever model a client asks for, it gets the third party's."""
    route = {"model": "*", "provider": protocol, "upstream_model": "third-party-model"}
    return routes_to(provider, protocols=ALL_PROTOCOLS) | {"routes": [route]}


@pytest.fixture(scope="module", params=PROTOCOLS)
def provider_protocol(request):
    return request.param


@pytest.fixture(scope="module")
def proxy(start_proxy, provider, provider_protocol):
    return start_proxy(everything_to(provider, provider_protocol))


def results(request):
    return list(transcript.results(request.protocol, request.body).values())


def assert_prefixes_are_shared(requests):
    for earlier, later in pairwise(prompt(request.body) for request in requests):
        assert later[: len(earlier)] == earlier


@pytest.mark.parametrize(
    "client",
    [
        agents.ClaudeCode,
        agents.CodexDefault,
        agents.CodexGpt55,
        agents.Codex,
        agents.OpenCode,
        agents.OpenCodeResponses,
        agents.OpenCodeChat,
    ],
)
def test_a_client_reads_edits_views_compacts_and_goes_on(client, proxy, provider, provider_protocol, project):
    check_whole_session(client(project), proxy, provider, provider_protocol)


@pytest.mark.parametrize("client", [agents.ClaudeCode, agents.CodexDefault, agents.OpenCode])
def test_a_client_does_the_same_on_gemini(client, start_proxy, provider, project):
    check_whole_session(client(project), start_proxy(everything_to(provider, GEMINI)), provider, GEMINI)


@pytest.mark.parametrize(("client", "by_websocket"), [(agents.Codex, True), (agents.CodexOverHttp, False)])
def test_codex_does_it_over_websocket_and_over_http_and_logs_no_error(
    client, by_websocket, start_proxy, provider, project
):
    agent, flows = client(project), project.with_name("saved.flows")
    proxy = start_proxy(everything_to(provider, CHAT), args=["-w", flows])

    check_whole_session(agent, proxy, provider, CHAT)

    proxy.stop()
    statuses = [flow.response.status_code for flow in read_flows_from_paths([flows]) if flow.response]
    assert (101 in statuses) == by_websocket
    assert not re.search(r"ERROR|Reconnecting|Falling back", agent.logged), agent.logged


def check_whole_session(agent, proxy, provider, provider_protocol):
    project = agent.project
    session = play(
        provider,
        *read_edit_and_view(agent),
        lambda r: Answer("Filling up.", calls=[agent.shell(r, "echo full")], usage=FULL_WINDOW),
        lambda r: Answer(f"<summary>{SUMMARY}</summary>"),
        lambda r: Answer("Going on.", "One more step.", calls=[agent.shell(r, "cp greeting.txt after.txt")]),
        lambda r: Answer(DONE, "That was all."),
    )

    assert DONE in agent.run(proxy)

    _, after_reading, _, after_viewing, _, compacted, last = session
    assert {request.protocol for request in session} == {provider_protocol}
    assert [sum(text in result for result in results(after_reading)) for text in ("hello world", "6042")] == [1, 1]
    assert (project / "greeting.txt").read_text() == "goodbye world\n"
    assert transcript.images(provider_protocol, after_viewing.body) == [f"data:image/png;base64,{PICTURE}"]
    signed = [provider.replayed(provider_protocol, thought) for thought in THOUGHTS]
    assert transcript.reasoning(provider_protocol, after_viewing.body) == signed
    assert_prefixes_are_shared(session[:4])

    assert SUMMARY.encode() in compacted.content
    assert not any("6042" in result for result in results(compacted))
    assert (project / "after.txt").read_text() == "goodbye world\n"
    assert_prefixes_are_shared([compacted, last])


def test_claude_code_finds_and_uses_a_deferred_tool(proxy, provider, project):
    notebook = project / "notes.ipynb"
    cell = {"cell_type": "markdown", "id": "a", "metadata": {}, "source": "old"}
    notebook.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": [cell]}))
    agent = agents.ClaudeCode(project)
    edit = {"notebook_path": str(notebook), "cell_id": "a", "new_source": "new"}
    session = play(
        provider,
        lambda r: Answer(calls=[call(r, "ToolSearch", {"query": "select:NotebookEdit"}), agent.read(r, notebook.name)]),
        lambda r: Answer(calls=[call(r, "NotebookEdit", edit)]),
        lambda r: Answer(DONE),
    )

    assert DONE in agent.run(proxy)

    assert json.loads(notebook.read_text())["cells"][0]["source"] == "new"
    before, after, _ = (list(transcript.tools(request.protocol, request.body)) for request in session)
    assert after == [*before, "NotebookEdit"]
    assert_prefixes_are_shared(session[1:])


def test_codex_finds_and_uses_a_tool_in_a_namespace(proxy, provider, project):
    session = play(
        provider,
        lambda r: Answer(calls=[call(r, "tool_search", {"query": "goal"})]),
        lambda r: Answer(calls=[call(r, "get_goal", {})]),
        lambda r: Answer(DONE),
    )

    assert DONE in agents.CodexGpt55(project).run(proxy)

    assert json.loads(results(session[-1])[-1])["goal"] is None
    assert_prefixes_are_shared(session[1:])


def test_a_codex_sub_agent_gets_its_task_and_reports_back(proxy, provider, project):
    task = {"task_name": "counter", "message": "Count the sheep.", "fork_turns": "none"}
    session = play(
        provider,
        lambda r: Answer(calls=[call(r, "spawn_agent", task)]),
        lambda r: Answer(calls=[call(r, "wait_agent", {"timeout_ms": 30_000})]),
        lambda r: Answer(DONE),
    )
    parent = provider.script

    def script(request):
        if agents.TASK.encode() in request.content:
            return parent(request)
        return Answer("Seven sheep." if b"Count the sheep." in request.content else "I was given no task.")

    provider.script = script

    assert DONE in agents.CodexDefault(project).run(proxy)

    assert b"Seven sheep." in session[-1].content


@pytest.mark.parametrize("client", [agents.ClaudeCode, agents.CodexDefault, agents.OpenCode])
def test_a_client_asks_again_and_runs_nothing_when_a_call_is_cut_off(client, proxy, provider, project):
    agent = client(project)

    def cut_off(request):
        frames = request.frames(Answer("Cleaning.", calls=[agent.shell(request, "rm greeting.txt SEVERED")]))
        return Raw([*takewhile(lambda frame: b"SEVERED" not in frame, frames), 0.05, CUT])

    play(provider, cut_off, lambda r: Answer(DONE))

    assert DONE in agent.run(proxy)

    assert (project / "greeting.txt").exists()


def test_claude_code_compacts_when_the_provider_overflows_in_words_of_its_own(proxy, provider, project):
    agent = agents.ClaudeCode(project)
    session = play(
        provider,
        lambda r: Answer(calls=[agent.read(r, "greeting.txt")]),
        lambda r: Answer(calls=[agent.shell(r, "echo full")]),
        lambda r: r.error(400, "prompt too long; exceeded max context length by 42 tokens"),
        lambda r: Answer(f"<summary>{SUMMARY}</summary>"),
        lambda r: Answer(DONE),
    )

    assert DONE in agent.run(proxy)

    assert SUMMARY.encode() in session[-1].content


@pytest.mark.parametrize("client", [agents.ClaudeCode, agents.CodexDefault, agents.OpenCode])
def test_a_client_works_by_base_url(client, proxy, provider, project):
    agent = client(project)
    session = play(provider, lambda r: Answer(calls=[agent.read(r, "greeting.txt")]), lambda r: Answer(DONE))

    assert DONE in agent.run(proxy, by_base_url=True)

    assert "hello world" in results(session[-1])[0]


@pytest.mark.parametrize(
    ("client", "protocols"),
    [
        (agents.ClaudeCode, [MESSAGES, RESPONSES, CHAT, MESSAGES]),
        (agents.CodexDefault, [RESPONSES, MESSAGES, CHAT, RESPONSES]),
        (agents.OpenCode, [CHAT, MESSAGES, RESPONSES, CHAT]),
    ],
)
def test_a_conversation_moves_between_providers_and_back(client, protocols, start_proxy, project):
    agent = client(project)
    with Provider() as first, Provider() as second, Provider() as third:
        proxy = start_proxy(everything_to(first, protocols[0]))
        for turn, (provider, protocol) in enumerate(zip([first, second, third, first], protocols, strict=True)):
            if turn:
                proxy.write_routes(everything_to(provider, protocol))
                proxy.restart()
            session = play(
                provider,
                lambda r: Answer("", f"Thought in {r.protocol}.", calls=[agent.shell(r, "expr 6000 + 42")]),
                lambda r: Answer(DONE),
            )
            assert DONE in agent.run(proxy, resume=turn > 0)
            assert not provider.refusals

    assert sum("6042" in result for result in results(session[-1])) == 4
    own = f"Thought in {protocol}."
    assert transcript.reasoning(protocol, session[-1].body) == [(own, first.sign(own))] * 2


def test_codex_works_with_a_chatgpt_login_which_the_provider_never_sees(start_proxy, provider, project):
    agent = agents.CodexChatGptLogin(project)
    session = play(provider, lambda r: Answer(calls=[agent.read(r, "greeting.txt")]), lambda r: Answer(DONE))

    assert DONE in agent.run(start_proxy(everything_to(provider, MESSAGES)))

    assert "hello world" in results(session[-1])[0]
    assert not any(secret in str(session[-1].headers) for secret in ("made-up", ".unsigned"))


def test_codex_takes_its_model_and_window_from_the_served_catalogue(start_proxy, provider, project):
    route = {"model": "small-model", "provider": CHAT, "context_window": 50_000}
    proxy = start_proxy(routes_to(provider) | {"routes": [route]})
    agent = agents.CodexFromCatalogue(project)
    session = play(
        provider,
        lambda r: Answer(calls=[agent.edit(r)], usage=Usage(input=49_000)),
        lambda r: Answer(SUMMARY),
        lambda r: Answer(DONE),
    )

    assert DONE in agent.run(proxy)

    assert session[0].body["model"] == "small-model"
    assert (project / "greeting.txt").read_text() == "goodbye world\n"
    assert SUMMARY.encode() in session[-1].content
