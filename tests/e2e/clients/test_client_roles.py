"""The real Claude Code's requests reach the routes for their roles, through the proxy and at a base URL."""

from itertools import groupby

import pytest

from tests.e2e.clients import agents
from tests.e2e.clients.agents import call
from tests.support.protocols import CHAT
from tests.support.proxy import routes_to
from tests.support.replies import Answer, Usage

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

ROLES = ("subagent", "background", "classifier", "compaction", "main")


class InAutoMode(agents.ClaudeCode):
    def arguments(self):
        return ["--permission-mode", "auto", "-p"]


@pytest.fixture(scope="module")
def proxy(start_proxy, provider):
    routes = [{"model": "*", "when": {"role": role}, "provider": CHAT, "upstream_model": role} for role in ROLES]
    return start_proxy(routes_to(provider) | {"routes": routes})


@pytest.mark.parametrize("by_base_url", [False, True])
def test_checks_subagents_and_summaries_go_to_their_own_models(proxy, provider, project, by_base_url):
    agent = InAutoMode(project)
    task = {"description": "Look", "prompt": "Look around.", "run_in_background": False}
    steps = [
        lambda request: Answer(calls=[agent.shell(request, 'python3 -c "print(1)"')]),
        lambda request: Answer(calls=[call(request, "Agent", task)]),
        lambda request: Answer(calls=[agent.read(request, "greeting.txt")], usage=Usage(input=2_000_000)),
    ]

    def script(request):
        if request.body["model"] == "classifier":
            return Answer("<block>no</block>")
        if request.body["model"] == "main" and steps:
            return steps.pop(0)(request)
        return Answer("Done.")

    provider.script = script
    agent.run(proxy, by_base_url=by_base_url)
    roles = [role for role, _ in groupby(request.body["model"] for request in provider.requests)]
    assert roles == ["main", "classifier", "main", "classifier", "subagent", "main", "compaction", "main"]
