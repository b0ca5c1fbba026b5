import shutil
from pathlib import Path

import pytest

from tests.e2e.clients import agents
from tests.e2e.clients.conftest import _installed  # noqa: F401
from tests.support.command import User
from tests.support.protocols import CHAT
from tests.support.proxy import routes_to

pytestmark = pytest.mark.clients


@pytest.fixture
def run(tmp_path, confdir, provider):
    user = User(tmp_path, confdir)
    user.write_routes(routes_to(provider, {"context_window": 131_000}) | {"default_provider": CHAT})
    user.env["PATH"] += f":{Path(shutil.which('node')).parent}"

    def run(agent, *arguments):
        [program, *_] = sorted((agents.FOLDER / "node_modules").glob(agent.program))
        return user.run("run", "--", program, *arguments).stdout

    return run


@pytest.mark.parametrize(
    ("agent", "arguments"),
    [
        (agents.ClaudeCode, ["-p"]),
        (agents.Codex, ["exec", "--skip-git-repo-check", "-m", "m"]),
        (agents.OpenCode, ["run"]),
    ],
)
def test_a_client_with_no_key_or_settings_is_answered(run, agent, arguments):
    assert "Hello from the provider." in run(agent, *arguments, "Hi")


@pytest.mark.parametrize("model", [[], ["--model", "unknown"]])
def test_claude_code_takes_the_routed_models_window(run, model):
    assert "/ 131k" in run(agents.ClaudeCode, *model, "-p", "/context")
