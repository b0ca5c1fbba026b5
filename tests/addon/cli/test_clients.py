import json
import os
import tomllib
from pathlib import Path

import click
import pytest

from crosswire.addon.cli import base_urls, claude_code, claude_sessions, clients, cline
from crosswire.addon.cli.client_files import parse_settings
from crosswire.addon.cli.clients import placeholders
from crosswire.addon.cli.start import Start

PLACEHOLDER = "crosswire-placeholder"
ROUTES = [
    {"model": "big", "provider": "mine"},
    {"model": "small", "provider": "mine", "context_window": 32_768},
    {"model": "locked", "provider": "keyless"},
]
OLD_ROUTER = "http://127.0.0.1:3456"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(claude_code, "MANAGED_FOLDER", tmp_path / "managed")
    (tmp_path / "project").mkdir()
    for name in "claude", "codex":  # They print no models of their own, and no complaints.
        save(tmp_path / "bin" / name, "#!/bin/sh\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path


@pytest.fixture
def prepare(configured, home):
    def prepare(program, *arguments, env=(), routes=ROUTES, **more):
        folder = home / "runs" / "this"
        folder.mkdir(parents=True, exist_ok=True)
        added = {"HTTPS_PROXY": "http://127.0.0.1:1234"}
        config = configured(routes=routes, **more)
        start = Start(config, str(home / "bin" / program), list(arguments), dict(env), added, folder)
        clients.prepare(start)
        return start

    return prepare


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude_settings(start):
    [path] = start.option_values("--settings")
    return json.loads(Path(path).read_text())


def codex_settings(start):
    return tomllib.loads("\n".join(start.option_values("-c")))


def opencode_settings(start):
    return json.loads(start.added["OPENCODE_CONFIG_CONTENT"])


def test_placeholders_fill_only_the_gaps(configured):
    own = {"ANTHROPIC_AUTH_TOKEN": "mine", "OPENAI_API_KEY": "mine", "CODEX_API_KEY": ""}
    assert placeholders(configured(), own) == {"CODEX_API_KEY": PLACEHOLDER}


def test_no_placeholder_displaces_a_login_that_original_needs(configured, prepare):
    config = configured(default_provider={"anthropic_messages": "original"})
    assert set(placeholders(config, {})) == {"OPENAI_API_KEY", "CODEX_API_KEY"}
    assert not placeholders(configured(routes=[ROUTES[0] | {"fallback": {"provider": "original"}}]), {})
    start = prepare("python", env={"ANTHROPIC_API_KEY": PLACEHOLDER}, default_provider="original")
    assert "ANTHROPIC_API_KEY" not in start.inherited | start.added


@pytest.mark.parametrize("arguments", [["--model", "big"], ["--model=big", "-p", "--", "--model", "other"]])
def test_claude_code_learns_the_window_and_makes_its_side_calls_to_the_same_model(prepare, arguments):
    routes = [*ROUTES, {"model": "*haiku*", "provider": "mine"}]
    start = prepare("claude", *arguments, env={"ANTHROPIC_DEFAULT_OPUS_MODEL": "small"}, routes=routes)
    variables = claude_settings(start)["env"]
    assert start.arguments[2:] == arguments and variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "128000"
    assert {name: value for name, value in variables.items() if name.startswith("ANTHROPIC") and value} == {
        "ANTHROPIC_AUTH_TOKEN": PLACEHOLDER,
        "ANTHROPIC_DEFAULT_SONNET_MODEL": "big",
        "ANTHROPIC_DEFAULT_FABLE_MODEL": "big",
    }


def test_claude_codes_daemon_can_inherit_nothing_of_ours(prepare):
    start = prepare("claude", "--bg", "Hi")
    assert not start.added and claude_settings(start)["env"]["HTTPS_PROXY"] == "http://127.0.0.1:1234"


@pytest.mark.parametrize(("saved", "used"), [("small", "small"), ("glm-5", "big"), ("locked", "big"), ("opus", "big")])
def test_claude_code_starts_on_its_saved_model_if_that_can_work(prepare, home, saved, used):
    save(home / ".claude/settings.json", {"model": saved, "env": {"CLAUDE_CODE_SUBAGENT_MODEL": "glm-5"}})
    settings = claude_settings(prepare("claude", "--continue", env={"ANTHROPIC_DEFAULT_HAIKU_MODEL": "glm-5-air"}))
    assert settings.get("model", saved) == used
    assert settings["env"]["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == settings["env"]["CLAUDE_CODE_SUBAGENT_MODEL"] == used
    assert [row["model"] for row in settings["modelPicker"]["options"]] == ["big", "small"]


def test_the_users_own_settings_option_is_merged(prepare):
    given = {"theme": "light", "env": {"MINE": "1", "ANTHROPIC_BASE_URL": OLD_ROUTER}}
    save(Path("given.json"), "\ufeff" + json.dumps(given))
    for option in ["--settings", "given.json"], [f"--settings={json.dumps(given)}"]:
        settings = claude_settings(prepare("claude", *option))
        assert (settings["theme"], settings["env"]["MINE"], settings["env"]["ANTHROPIC_BASE_URL"]) == ("light", "1", "")


@pytest.mark.parametrize("file", ["../.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"])
@pytest.mark.parametrize(("name", "value"), [("ANTHROPIC_BASE_URL", OLD_ROUTER), ("CLAUDE_CODE_USE_VERTEX", 1)])
def test_what_leads_claude_code_past_the_routes_is_set_aside_with_its_key(prepare, capsys, file, name, value):
    save(Path(file), {"env": {name: value}})
    variables = claude_settings(prepare("claude", env={"ANTHROPIC_AUTH_TOKEN": "the-old-routers"}))["env"]
    assert (variables[name], variables["ANTHROPIC_AUTH_TOKEN"]) == ("", PLACEHOLDER)
    assert f"{name} in {Path(file).resolve()}" in capsys.readouterr().err
    with pytest.raises(click.ClickException, match=name):
        prepare("claude", default_provider="original")


def test_managed_settings_that_lead_past_the_routes_stop_the_run(prepare, home):
    save(home / "managed/managed-settings.json", {"env": {"CLAUDE_CODE_USE_BEDROCK": "true"}})
    with pytest.raises(click.ClickException, match=r"CLAUDE_CODE_USE_BEDROCK in .*managed-settings\.json"):
        prepare("claude")


def test_attaching_adopts_only_the_sessions_of_runs_that_have_ended(prepare, home):
    (home / "runs/live").mkdir(parents=True)
    workers = {}
    for name in "live", "ended":
        job = {"respawnFlags": ["--settings", str(home / "runs" / name / claude_sessions.SETTINGS_FILE)]}
        save(home / ".claude/jobs" / name / "state.json", job)
        workers[name] = {"pid": os.getpid(), "dispatch": job}
    save(home / ".claude/daemon/roster.json", {"workers": workers})
    assert not claude_sessions.running(prepare("claude").folder, {})
    start = prepare("claude", "attach", "ended")
    assert start.arguments == ["attach", "ended"]
    assert claude_sessions.running(start.folder, {}) == ["Claude Code's session ended"]


def test_codex_learns_the_windows_and_needs_no_login(prepare, home):
    assert codex_settings(prepare("codex"))["model_provider"] == "crosswire"
    save(home / ".codex/auth.json", {})
    settings = codex_settings(prepare("codex", "-m", "small"))
    assert "model_provider" not in settings
    models = json.loads(Path(settings["model_catalog_json"]).read_text())["models"]
    assert [(model["slug"], model["context_window"]) for model in models] == [("small", 32_768), ("big", 128_000)]


@pytest.mark.parametrize(
    "saved",
    [
        f'openai_base_url = "{OLD_ROUTER}"',
        f'\ufeffmodel_provider = "old"\r\n[model_providers.old]\r\nbase_url = "{OLD_ROUTER}"',
        'model_provider = "ollama"',
    ],
)
def test_what_leads_codex_past_the_routes_is_set_aside(prepare, home, capsys, saved):
    save(home / ".codex/auth.json", {})
    save(home / ".codex/work.config.toml", saved)
    save(home / ".codex/config.toml", 'model = "glm-5"')
    settings = codex_settings(prepare("codex", "--profile", "work"))
    assert (settings["model_provider"], settings["model"]) == ("crosswire", "big")
    assert "leads past Crosswire" in capsys.readouterr().err


@pytest.mark.parametrize("typed", [["--oss"], ["-c", f"openai_base_url={OLD_ROUTER}"], ["-c", "model_provider=ollama"]])
def test_a_provider_in_codexs_options_stops_the_run(prepare, typed):
    with pytest.raises(click.ClickException, match="leads past Crosswire"):
        prepare("codex", *typed)


def test_opencode_learns_the_window_and_takes_our_names(prepare):
    start = prepare("opencode", "run", "-m", "small", env={"OPENCODE_CONFIG_CONTENT": '{"theme": "mine"}'})
    settings = opencode_settings(start)
    assert start.arguments == ["run", "--model", "crosswire/small"] and settings["theme"] == "mine"
    assert settings["provider"]["crosswire"]["models"]["small"]["limit"]["context"] == 32_768


def test_what_leads_opencode_past_the_routes_is_set_aside(prepare):
    old = {"options": {"baseURL": OLD_ROUTER}}
    save(
        Path("opencode.jsonc"),
        "// Mine\n" + json.dumps({"model": "old/big", "provider": {"anthropic": old, "old": old}}),
    )
    settings = opencode_settings(prepare("opencode"))
    assert settings["provider"]["anthropic"]["options"]["baseURL"] == "https://api.anthropic.com/v1"
    assert (settings["disabled_providers"], settings["model"]) == (["old"], "crosswire/big")


def test_a_base_url_of_clines_stops_the_run(prepare, home):
    saved = {"lastUsedProvider": "old", "providers": {"old": {"settings": {"baseUrl": OLD_ROUTER}}}}
    save(home / ".cline/data/settings/providers.json", saved)
    with pytest.raises(click.ClickException, match=r"`old` in .*providers\.json"):
        prepare("cline")
    assert prepare("cline", "-P", "anthropic").added["CLINE_HUB_PORT"].isdigit()


def test_only_what_its_own_hub_is_working_on_keeps_a_run_of_clines(prepare, home):
    start = prepare("cline", "--zen", "Hi")
    save(Path(start.added["CLINE_HUB_DISCOVERY_PATH"]), {"pid": os.getpid()})
    for name, pid, status in ("a", os.getpid(), "running"), ("b", os.getpid(), "idle"), ("c", os.getppid(), "running"):
        save(home / f".cline/data/sessions/{name}/{name}.json", {"pid": pid, "status": status})
    assert cline.running(start.folder, {}) == ["Cline's session a"]


@pytest.mark.parametrize("url", [OLD_ROUTER, "https://other.example/v1", "http://api.openai.com/v1", "https://[broken"])
def test_another_programs_base_url_is_led_back_to_the_vendor_without_its_key(prepare, url):
    start = prepare("python", env={"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "the-old-routers"})
    assert (start.added["OPENAI_BASE_URL"], start.added["OPENAI_API_KEY"]) == ("https://api.openai.com/v1", PLACEHOLDER)


def test_a_shell_is_told_of_a_base_url_that_leads_past_the_proxy(configured, capsys):
    inherited = {
        "ANTHROPIC_BASE_URL": "https://other.example",
        "OPENAI_BASE_URL": "https://api.openai.com/v1",
        "OPENAI_API_BASE": "http://localhost:1234/v1",
    }
    base_urls.warn(configured(), 1234, inherited)
    [line] = capsys.readouterr().err.splitlines()
    assert "ANTHROPIC_BASE_URL" in line


@pytest.mark.parametrize(
    ("arguments", "cause"), [([], "no route"), (["--model", "locked"], "ABSENT_KEY"), (["--model", "smal"], "`small`")]
)
def test_a_missing_route_or_key_is_said_before_the_client_starts(prepare, capsys, arguments, cause):
    prepare("claude", *arguments)
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_another_programs_arguments_are_not_read(prepare, capsys):
    assert prepare("python", "-m", "locked").arguments == ["-m", "locked"]
    assert not capsys.readouterr().err


def test_comments_and_trailing_commas_are_dropped_but_not_from_strings():
    assert parse_settings('{"a": "//x,]", /* b */ "c": [1,], // d\n}') == {"a": "//x,]", "c": [1]}
