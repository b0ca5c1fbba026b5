"""The roles of real clients' recorded requests, and mistakes in a `when`."""

import json
from pathlib import Path

import pytest

from crosswire.addon.config import ConfigError, load_config
from crosswire.addon.routing.clients import purpose_of
from crosswire.addon.routing.routes import conditional_plans
from crosswire.translation.registry import WIRES
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

RECORDED = Path(__file__).parents[4] / "shared" / "client-requests"


@pytest.mark.skipif(not RECORDED.is_dir(), reason="needs the recorded requests")
@pytest.mark.parametrize(
    ("name", "protocol", "role"),
    [
        ("claude-turn4", MESSAGES, "main"),
        ("claude-websearch", MESSAGES, "main"),
        ("claude-classifier", MESSAGES, "classifier"),
        ("claude-compact", MESSAGES, "compaction"),
        ("codex-aftercompact", RESPONSES, "main"),
        ("codex-ws-turn2", RESPONSES, "main"),
        ("codex-compact", RESPONSES, "compaction"),
        ("codex-subagent", RESPONSES, "subagent"),
        ("opencode-responses-turn4", RESPONSES, "main"),
        ("gemini-cli-router", "gemini_generate_content", "background"),
        ("qwen-turn4", CHAT, None),
    ],
)
def test_a_recorded_request_shows_its_role_and_session(name, protocol, role):
    recorded = json.loads((RECORDED / f"{name}.json").read_text())
    headers = {key.lower().encode(): value.encode() for key, value in recorded.get("headers", {}).items()}
    purpose = purpose_of(headers, WIRES[protocol], {"model": "gemini-x"} | recorded["body"])
    assert purpose.role == role
    assert bool(purpose.session) == name.startswith(("claude", "codex", "opencode"))


def test_a_session_id_that_is_no_plain_word_is_left_out():
    assert purpose_of({b"x-claude-code-session-id": b"<b>x"}, WIRES[MESSAGES], {}).session == ""


def load(folder, when):
    (folder / "routes.yaml").write_text(f"presets: true\nroutes:\n- model: '*'\n  provider: groq\n  when: {when}")
    return load_config(folder / "routes.yaml", {})


@pytest.mark.parametrize(
    ("when", "advice"),
    [
        ("{role: subagnet}", "did you mean `subagent`"),
        ("{has: [tools, image]}", "did you mean `images`"),
        ("{min_tokens: 5}", "did you mean `min_input_tokens`"),
        ("{}", "needs a condition"),
    ],
)
def test_a_mistaken_condition_gets_advice(tmp_path, when, advice):
    with pytest.raises(ConfigError, match=f"line 5: .*{advice}"):
        load(tmp_path, when)


def test_a_conditional_catch_all_comes_before_the_presets_and_can_be_explained(tmp_path):
    config = load(tmp_path, "{role: Classifier, min_input_tokens: 2k}")
    ((when, plan),) = conditional_plans(config, "deepseek/m", CHAT, None)
    assert str(when) == "its role is classifier and it has at least 2,000 input tokens"
    assert plan.destinations[0].provider.name == "groq"
