import json

import pytest

from crosswire.addon.cli import claude_sessions, opencode
from crosswire.addon.cli.client_files import is_running
from crosswire.addon.cli.start import Start


@pytest.mark.parametrize("process_id", [None, "12", 0, -1, 10**30])
def test_what_is_no_process_id_is_not_running(process_id):
    assert not is_running(process_id)


def test_a_claude_session_with_damaged_flags_is_not_ours(tmp_path):
    roster = tmp_path / "daemon" / "roster.json"
    roster.parent.mkdir()
    roster.write_text(json.dumps({"workers": {"one": {"dispatch": {"respawnFlags": 1}}}}))
    assert claude_sessions.running(tmp_path, {"CLAUDE_CONFIG_DIR": str(tmp_path)}) == []


@pytest.mark.parametrize("disabled", [True, "groq"])
def test_opencodes_disabled_providers_need_not_be_a_list(configured, tmp_path, monkeypatch, disabled):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crosswire.addon.cli.models_lookup.providers_to_ask", lambda config: [])
    given = {"disabled_providers": disabled, "provider": {"old": {"options": {"baseURL": "http://127.0.0.1:1"}}}}
    inherited = dict.fromkeys(["XDG_CONFIG_HOME", "XDG_STATE_HOME"], str(tmp_path))
    inherited["OPENCODE_CONFIG_CONTENT"] = json.dumps(given)
    start = Start(configured(), "opencode", [], inherited, {}, tmp_path)
    opencode.prepare(start)
    assert json.loads(start.added["OPENCODE_CONFIG_CONTENT"])["disabled_providers"] == ["old"]
