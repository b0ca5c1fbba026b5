"""The real Gemini CLI on a provider of each protocol, and under `crosswire run`."""

import json

import pytest

from tests.e2e.clients.agents import PICTURE, TASK, call
from tests.e2e.clients.gemini_agent import GeminiCli, GeminiCliThatGoesOn
from tests.e2e.clients.test_clients import (
    DONE,
    SUMMARY,
    THOUGHTS,
    assert_prefixes_are_shared,
    everything_to,
    play,
    read_edit_and_view,
    results,
)
from tests.support import transcript
from tests.support.faults import with_constants
from tests.support.protocols import ALL_PROTOCOLS, MESSAGES, RESPONSES
from tests.support.provider import Provider
from tests.support.proxy import routes_to
from tests.support.replies import Answer, Usage
from tests.support.server import CUT, Raw

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]  # The first test waits for npm.

OVER_HALF_THE_WINDOW = Usage(input=600_000)


def next_speaker(who):
    return Answer(json.dumps({"reasoning": "It is plain.", "next_speaker": who}))


@pytest.mark.parametrize("protocol", ALL_PROTOCOLS)
def test_gemini_cli_reads_edits_views_compresses_and_goes_on(protocol, start_proxy, provider, project):
    agent = GeminiCliThatGoesOn(project)
    session = play(
        provider,
        *read_edit_and_view(agent),
        lambda r: Answer("Next I will copy it.", usage=OVER_HALF_THE_WINDOW),
        lambda r: next_speaker("model"),
        lambda r: Answer(f"<state_snapshot>{SUMMARY}</state_snapshot>"),
        lambda r: Answer(f"<state_snapshot>{SUMMARY}</state_snapshot>"),
        lambda r: Answer("Going on.", "One more step.", calls=[agent.shell(r, "cp greeting.txt after.txt")]),
        lambda r: Answer(DONE, "That was all."),
        lambda r: next_speaker("user"),
    )

    assert DONE in agent.run(start_proxy(everything_to(provider, protocol)))

    _, after_reading, _, after_viewing, _, _, _, compressed, last, _ = session
    assert {request.protocol for request in session} == {protocol}
    assert [sum(text in result for result in results(after_reading)) for text in ("hello world", "6042")] == [1, 1]
    assert transcript.images(protocol, after_viewing.body) == [f"data:image/png;base64,{PICTURE}"]
    assert transcript.reasoning(protocol, after_viewing.body) == [provider.replayed(protocol, t) for t in THOUGHTS]
    assert_prefixes_are_shared(session[:4])

    assert SUMMARY.encode() in compressed.content
    assert not any("6042" in result for result in results(compressed))
    assert (project / "after.txt").read_text() == "goodbye world\n"
    assert_prefixes_are_shared([compressed, last])


def test_by_base_url_it_bears_keep_alives_and_runs_no_call_that_is_cut_off(start_proxy, provider, project, tmp_path):
    agent = GeminiCli(project)

    def cut_off(request):
        frames = request.frames(Answer("Cleaning.", calls=[agent.shell(request, "rm greeting.txt")]))
        return Raw([*frames[:-2], 0.05, CUT])

    def slow(request):
        frames = request.frames(Answer("Reading slowly.", calls=[agent.read(request, "greeting.txt")]))
        return Raw([step for frame in frames for step in (0.3, frame)])

    session = play(provider, cut_off, slow, lambda r: Answer(DONE))
    args = with_constants(tmp_path, "gateway.downstream", {"KEEP_ALIVE_SECONDS": 0.1})

    printed = agent.run(start_proxy(everything_to(provider, MESSAGES), args=args), by_base_url=True)

    assert "Reading slowly." in printed and DONE in printed
    assert results(session[-1]) == ["hello world\n"]


def test_it_runs_from_an_empty_home_and_its_side_requests_go_to_the_users_model(desk):
    with Provider(rules="vendor") as provider:
        routes = [{"model": name, "provider": RESPONSES} for name in ("mine/first", "mine/chosen")]
        desk.write_routes(routes_to(provider, {"web_search": True}) | {"routes": routes})
        session = play(
            provider,
            lambda r: Answer(calls=[call(r, "google_web_search", {"query": "sheep"})]),
            lambda r: Answer("Seven sheep."),
            lambda r: Answer(DONE),
        )
        command = ["gemini", "--skip-trust", "--yolo", "-m", "mine/chosen", "-p", TASK]

        done = desk.run("run", "--", *command, env={"TERM_PROGRAM": "vscode", "NO_GCE_CHECK": "true"})

    assert DONE in done.stdout, done.stderr
    assert not provider.refusals
    assert [request.model for request in session] == ["mine/chosen"] * 3
    assert session[1].body["tools"] == [{"type": "web_search"}]
    assert "Seven sheep." in results(session[-1])[0]
