"""The real Claude Code and Codex, on a Chat server whose every tool call is wrong in another way."""

import json
from secrets import token_hex

import pytest

from tests.e2e.clients import agents
from tests.e2e.clients.test_clients import DONE, everything_to, play, results
from tests.support.protocols import CHAT
from tests.support.replies import Answer
from tests.support.server import Raw
from tests.translation import replying as r

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]


def in_text(call):
    parameters = "".join(f"<parameter={name}>\n{value}\n</parameter>\n" for name, value in call.arguments.items())
    return Raw([r.chat_stream(*f"Reading.\n<function={call.name}>\n{parameters}</function>\n</tool_call>")])


def in_pieces(names, pieces):
    call_id = f"call_{token_hex(8)}"
    deltas = [r.call("", name, index=0, id=call_id) for name in names] + [r.call(each, index=0) for each in pieces]
    return Raw([r.chat_stream(*deltas, finish="tool_calls")])


def with_raw_newlines_and_a_split_name(call):
    return in_pieces([call.name[:2], call.name[2:]], [json.dumps(call.arguments).replace("\\n", "\n")])


def encoded_twice_and_in_capitals(call):
    return in_pieces([call.name.upper()], [json.dumps(json.dumps(call.arguments))])


def rejected(generation):
    error = {"message": "Failed to call a function.", "code": "tool_use_failed", "failed_generation": generation}
    return Raw.json({"error": error}, 400)


def rejected_but_readable(call):
    return rejected(f"<function={call.name}={json.dumps(call.arguments)}</function>")


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    return start_proxy(everything_to(provider, CHAT))


@pytest.mark.parametrize(("client", "number_field"), [(agents.ClaudeCode, "timeout"), (agents.Codex, "yield_time_ms")])
def test_a_client_finishes_its_work(client, number_field, proxy, provider, project):
    agent = client(project)

    def mistyped(request):
        call = agent.shell(request, "expr 6000 + 42")
        text = json.dumps(call.arguments | {number_field: "5000"})
        return in_pieces([call.name], ["{}", text[:12], text])

    session = play(
        provider,
        lambda q: in_text(agent.read(q, "greeting.txt")),
        lambda q: encoded_twice_and_in_capitals(agent.edit(q)),
        lambda q: with_raw_newlines_and_a_split_name(agent.shell(q, "echo one\necho two")),
        lambda q: rejected("I cannot."),
        mistyped,
        lambda q: rejected_but_readable(agent.shell(q, "cp greeting.txt after.txt")),
        lambda q: Answer(DONE),
    )

    assert DONE in agent.run(proxy)

    read, _, echoed, summed, _ = results(session[-1])
    assert ("hello world" in read, "one\ntwo" in echoed, "6042" in summed) == (True, True, True)
    assert (project / "after.txt").read_text() == "goodbye world\n"
    for kind in ("place", "name", "pieces", "json", "types"):
        proxy.wait_for_log(f"repaired.{kind}")
