"""`crosswire run` with the real clients: their daemons, another router's leftovers, and small windows."""

import re

import pytest

from tests.e2e.clients import agents
from tests.support.protocols import CHAT
from tests.support.provider import Provider
from tests.support.proxy import wait_until
from tests.support.replies import Answer, Usage
from tests.support.server import Raw

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]


def name_the_key(request):
    return Answer(f"Paid by {request.headers['authorization'].removeprefix('Bearer ')}.")


@pytest.fixture(autouse=True)
def routes(desk, provider):
    """Each run has a key of its own, which every reply names."""
    provider.script = name_the_key
    mine = {"protocol": CHAT, "base_url": f"{provider.url}/v1", "api_key": "${KEY}", "context_window": 32_768}
    routes = {"offline": True, "providers": {"mine": mine}, "routes": [{"model": "small", "provider": "mine"}]}
    desk.write_routes(routes)
    desk.env["KEY"] = "usual-key"
    return routes


def asked(provider, prompt):
    """The keys with which a prompt has reached the provider."""
    requests = [request for request in provider.requests if prompt.encode() in request.content]
    return {request.headers["authorization"].removeprefix("Bearer ") for request in requests}


def test_codex_with_a_login_runs_twice_at_once_and_leaves_no_daemon(desk):
    agents.CodexChatGptLogin(desk.project).credentials()
    screens = {key: desk.open("crosswire run -- codex", {"KEY": key}) for key in ("first-key", "second-key")}
    for key, screen in screens.items():
        screen.wait_for("small default")
        screen.enter("Who pays?", until=f"Paid by {key}")
        screen.quit()
    desk.wait_until_nothing_runs()


def test_claude_codes_background_sessions_keep_their_own_proxies_and_can_be_woken(desk, provider):
    desk.skip_claudes_welcome()
    sessions = {}
    for key in "first-key", "second-key":
        screen = desk.open(f"crosswire run -- claude --bg 'A task for {key}'", {"KEY": key})
        sessions[key] = screen.wait_for(r"Crosswire stays, as process \d+, until Claude Code's session (\w+)")[1]
        screen.wait_for("Exit status 0")
    for key in sessions:
        wait_until(lambda key=key: asked(provider, f"A task for {key}"), "the session's request", 60)
        assert asked(provider, f"A task for {key}") == {key}

    desk.open("claude daemon stop --any").wait_for("Exit status 0")
    desk.wait_until_nothing_runs()

    screen = desk.open(f"crosswire run -- claude attach {sessions['first-key']}", {"KEY": "third-key"})
    screen.wait_for("❯")  # noqa: RUF001
    screen.enter("And who pays now?", until="Paid by third-key")


def test_each_run_of_cline_has_a_hub_that_ends_with_its_work(desk, provider):
    if not desk.has("cline"):
        pytest.skip("Cline is installed for Linux on x64 only")
    command = "crosswire run -- cline -P anthropic -m small --auto-approve false"
    provider.script = lambda request: Raw([3.0, *request.frames(name_the_key(request))])
    first = desk.open(f"{command} --zen 'A task for later'", {"KEY": "first-key"})
    wait_until(lambda: asked(provider, "A task for later"), "the session's request", 60)
    desk.open(f"{command} 'A task for now'", {"KEY": "second-key"}).wait_for("Paid by second-key")
    first.wait_for("Exit status")
    desk.wait_until_nothing_runs()
    assert (asked(provider, "A task for later"), asked(provider, "A task for now")) == ({"first-key"}, {"second-key"})


@pytest.mark.parametrize("command", ["claude -p", "codex exec --skip-git-repo-check", "opencode run"])
def test_the_routes_win_over_what_another_router_left_behind(desk, command):
    with Provider(rules=None) as old:
        variables = {"ANTHROPIC_BASE_URL": old.url, "ANTHROPIC_AUTH_TOKEN": "old", "ANTHROPIC_MODEL": "glm-5"}
        desk.save(".claude/settings.json", {"env": variables, "apiKeyHelper": "echo old"})
        codex = f'model = "glm-5"\nmodel_provider = "old"\n[model_providers.old]\nname = "Old"\nbase_url = "{old.url}"'
        desk.save(".codex/config.toml", codex)
        opencode = {"model": "anthropic/glm-5", "provider": {"anthropic": {"options": {"baseURL": old.url}}}}
        desk.save(".config/opencode/opencode.json", opencode)
        done = desk.run("run", "--", *command.split(), "Hi", env=variables)
    assert "Paid by usual-key" in done.stdout and "leads past Crosswire" in done.stderr
    assert not old.requests


def test_a_mistake_in_claude_codes_settings_option_cannot_undo_ours(desk):
    good, bad = (
        desk.run("run", "claude", "--settings", f'{{"cleanupPeriodDays": {days}}}', "-p", "Hi") for days in (9, '"9"')
    )
    assert "Paid by usual-key" in good.stdout
    assert bad.returncode == 1 and "does not accept what --settings gives it: (cleanupPeriodDays)" in bad.stderr


@pytest.mark.parametrize(
    ("command", "agent", "model"),
    [
        ("claude --allowedTools Bash -p", agents.ClaudeCode, "small"),
        ("claude --allowedTools Bash -p", agents.ClaudeCode, "*"),
        ("opencode run", agents.OpenCode, "small"),
        ("opencode run", agents.OpenCode, "*"),
    ],
)
def test_a_small_window_is_compacted_only_when_it_is_nearly_full(desk, provider, routes, command, agent, model):
    desk.write_routes(routes | {"routes": [{"model": model, "provider": "mine", "upstream_model": "small"}]})
    fillings = [15_000, 18_000, 21_000, 28_000]
    steps = []

    def script(request):
        if b"You are a title generator" in request.content:
            return Answer("A title")
        if re.search(r"(?i)\b(create|generate|detailed|anchored) .{0,30}summary", str(request.body["messages"][-1])):
            steps.append("compact")
            return Answer("<summary>Nothing yet.</summary>")
        steps.append("work")
        if not fillings:
            return Answer("All is done.")
        return Answer(calls=[agent(desk.project).shell(request, "echo on")], usage=Usage(input=fillings.pop(0)))

    provider.script = script
    assert "All is done." in desk.run("run", "--", *command.split(), "Go on").stdout
    assert steps == ["work", "work", "work", "work", "compact", "work"]
