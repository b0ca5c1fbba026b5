import pytest

from crosswire.addon.cli.clients import placeholders, prepare

ROUTES = [{"model": "big", "provider": "mine"}, {"model": "locked", "provider": "keyless"}]


def test_placeholders_fill_only_the_gaps(configured):
    own = {"ANTHROPIC_AUTH_TOKEN": "mine", "OPENAI_API_KEY": "mine", "CODEX_API_KEY": ""}
    assert placeholders(configured(), own) == {"CODEX_API_KEY": "crosswire-placeholder"}


def test_no_placeholder_displaces_a_login_that_original_needs(configured):
    config = configured(default_provider={"anthropic_messages": "original"})
    assert set(placeholders(config, {})) == {"OPENAI_API_KEY", "CODEX_API_KEY"}
    assert not placeholders(configured(routes=[ROUTES[0] | {"fallback": {"provider": "original"}}]), {})


@pytest.mark.parametrize("arguments", [["--model", "big"], ["--model=big", "-p", "--", "--model", "other"]])
def test_claude_code_learns_the_window_and_makes_its_side_calls_to_the_same_model(configured, arguments):
    config = configured(routes=[*ROUTES, {"model": "*haiku*", "provider": "mine"}])
    given, variables = prepare(config, ["/bin/claude", *arguments], {"ANTHROPIC_DEFAULT_OPUS_MODEL": "own"})
    assert given == arguments and variables["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "128000"
    assert {name: value for name, value in variables.items() if name.startswith("ANTHROPIC")} == {
        "ANTHROPIC_AUTH_TOKEN": "crosswire-placeholder",
        "ANTHROPIC_DEFAULT_SONNET_MODEL": "big",
    }


def test_codex_learns_the_window_and_needs_no_login(configured, tmp_path):
    config, command, environ = configured(routes=ROUTES), ["codex", "-m", "big"], {"CODEX_HOME": str(tmp_path)}
    assert "model_provider=crosswire" in prepare(config, command, environ)[0]
    (tmp_path / "auth.json").touch()
    assert prepare(config, command, environ)[0] == ["-c", "model_context_window=128000", "-m", "big"]


@pytest.mark.parametrize(("arguments", "cause"), [([], "No route"), (["--model", "locked"], "ABSENT_KEY")])
def test_a_missing_route_or_key_is_said_before_the_client_starts(configured, capsys, arguments, cause):
    prepare(configured(routes=ROUTES), ["claude", *arguments], {})
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_another_programs_arguments_are_not_read(configured, capsys):
    assert prepare(configured(routes=ROUTES), ["python", "-m", "locked"], {})[0] == ["-m", "locked"]
    assert not capsys.readouterr().err
