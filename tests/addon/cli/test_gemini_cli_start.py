# ruff: noqa: F401, F811 (imported fixtures)
import click
import pytest

from tests.addon.cli.test_clients import OLD_ROUTER, PLACEHOLDER, home, prepare, save

SETTINGS = ".gemini/settings.json"


@pytest.mark.parametrize("arguments", [[], ["-m", "auto"], ["--model=pro"]])
def test_where_googles_models_have_no_route_it_starts_on_the_first_that_has(prepare, arguments):
    start = prepare("gemini", *arguments)
    assert (start.added["GEMINI_MODEL"], start.added["GEMINI_API_KEY"], start.arguments) == ("big", PLACEHOLDER, [])


def test_a_model_that_works_is_left_alone(prepare, home):
    assert "GEMINI_MODEL" not in prepare("gemini", "-m", "small").added
    assert "GEMINI_MODEL" not in prepare("gemini", routes=[{"model": "gemini-*", "provider": "mine"}]).added
    save(home / SETTINGS, {"model": {"name": "small"}})
    assert "GEMINI_MODEL" not in prepare("gemini").added


@pytest.mark.parametrize("folder", [".", "project"])
@pytest.mark.parametrize("login", ["oauth-personal", "vertex-ai"])
def test_a_login_that_leads_past_the_proxy_stops_the_run(prepare, home, folder, login):
    save(home / folder / SETTINGS, {"security": {"auth": {"selectedType": login}}})
    with pytest.raises(click.ClickException, match=f"`{login}` in {home / folder / SETTINGS}"):
        prepare("gemini")


def test_another_routers_address_and_key_are_set_aside(prepare):
    added = prepare("gemini", env={"GOOGLE_GEMINI_BASE_URL": OLD_ROUTER, "GEMINI_API_KEY": "theirs"}).added
    assert (added["GOOGLE_GEMINI_BASE_URL"], added["GEMINI_API_KEY"]) == ("", PLACEHOLDER)


def test_original_gets_no_placeholder_key(prepare):
    assert "GEMINI_API_KEY" not in prepare("gemini", default_provider="original").added


def test_a_small_window_gets_advice_until_it_is_followed(prepare, home, capsys):
    prepare("gemini", "-m", "small")
    assert "`model.compressionThreshold` to 0.016 " in capsys.readouterr().err
    save(home / SETTINGS, {"model": {"compressionThreshold": 0.016}})
    prepare("gemini", "-m", "small")
    assert capsys.readouterr().err == ""
