"""From an empty HOME and one provider's key: pick a model on the client's screen, run a subagent, quit and resume."""

import json
import shutil

import pytest

from tests.e2e.clients.agents import call
from tests.support.provider import Provider
from tests.support.proxy import wait_until
from tests.support.replies import Answer
from tests.support.server import Raw

pytestmark = [pytest.mark.clients, pytest.mark.timeout(600)]

MODELS = ["deepseek-flash", "deepseek-v4-pro"]
KEY = "the-only-key"
CLAUDES_CURSOR = "\u276f"
CODEXS_CURSOR = "\u203a"
EVERY_HOST = "|^https?://[^/]+(/anthropic)?|{url}"


class Vendor:
    """Lists its models, hands a task to a subagent when it is asked to, and names the model in every other reply."""

    def __init__(self, start_subagent):
        self._start_subagent = start_subagent
        self.subagents = []

    def __call__(self, request):
        path = request.path.partition("?")[0]
        if path.endswith("/models") and KEY in str(request.headers):
            return Raw.json({"object": "list", "data": [{"id": name, "object": "model"} for name in MODELS]})
        if path.endswith("/hello"):
            return Raw.json({})
        if not request.protocol:
            return Raw.json({}, 404)
        model = request.body["model"]
        text = json.dumps(request.body)
        if "</block>" in text:  # Claude Code's auto mode asks whether a tool call is safe.
            return Answer("<block>no</block>")
        if "Count the sheep" in text and "Delegate it" not in text:
            self.subagents.append(model)
            return Answer("Seven sheep.")
        if request.body.get("tools") and text.count("Delegate it, part") > text.count("Count the sheep"):
            return Answer(calls=[self._start_subagent(request)])
        return Answer(f"Part {text.count('Delegate it, part')} is done by {model}.")


@pytest.fixture
def vendor():
    with Provider(rules=None) as running:
        yield running
    generating = [request for request in running.requests if request.protocol]
    assert all(request.body["model"] in MODELS and KEY in str(request.headers) for request in generating)


@pytest.fixture
def desk(desk, vendor):
    """The user's HTTPS_PROXY is a plain mitmdump that leads every host to the mock, and dials nothing else."""
    authority = desk.home.with_name("authority")
    shutil.move(desk.home / ".mitmproxy", authority)
    options = ["--listen-host", "127.0.0.1", "--map-remote", EVERY_HOST.format(url=vendor.url)]
    for setting in f"confdir={authority}", "connection_strategy=lazy", "upstream_cert=false", "rawtcp=false":
        options += ["--set", setting]
    with desk.serving(*options, program="mitmdump", env={"HOME": str(authority)}) as (port, log):
        log.unlink()
        assert not list(desk.home.iterdir())
        desk.env["HTTPS_PROXY"] = f"http://127.0.0.1:{port}"
        desk.env["SSL_CERT_FILE"] = str(authority / "mitmproxy-ca-cert.pem")
        desk.env["DEEPSEEK_API_KEY"] = KEY
        yield desk


def pick_the_other_model(screen, cursor):
    screen.enter("/model", until=r"(?s)Select [mM]odel.*deepseek/")
    assert all(f"deepseek/{name}" in screen.text for name in MODELS)
    first = screen.wait_for(rf"{cursor} \d\. deepseek/([\w-]+)")[1]
    [other] = set(MODELS) - {first}
    screen.press("Down", until=rf"{cursor} \d\. deepseek/{other}")
    return other


def delegate_and_quit(screen, script, part, model):
    screen.enter(f"Delegate it, part {part}", until=f"Part {part} is done by {model}")
    wait_until(lambda: len(script.subagents) >= part, "the subagent", 60)
    screen.quit()


def work_quit_and_resume(desk, screen, script, model, *, resume):
    delegate_and_quit(screen, script, 1, model)
    screen = desk.open(resume)
    screen.wait_for("Part 1 is done")
    delegate_and_quit(screen, script, 2, model)
    desk.wait_until_nothing_runs()
    logs = "".join(path.read_text() for path in desk.home.glob(".local/share/crosswire/logs/*"))
    assert "status=200" in logs and "status=404" not in logs


def test_claude_code(desk, vendor):
    task = {"description": "Counting", "prompt": "Count the sheep", "model": "fable"}
    vendor.script = script = Vendor(lambda request: call(request, "Agent", task))
    screen = desk.open("crosswire run -- claude")
    screen.wait_for("Choose the text style")
    screen.press("Enter", until="Security notes")
    screen.press("Enter", until="Trust this folder")
    screen.press("Down", until=f"{CLAUDES_CURSOR} Yes")
    screen.press("Enter", until="for agents")
    picked = pick_the_other_model(screen, CLAUDES_CURSOR)
    screen.press("Enter", until="Set model to")
    work_quit_and_resume(desk, screen, script, picked, resume="crosswire run -- claude --continue")
    assert script.subagents[-1] == picked


def test_codex(desk, vendor):
    vendor.script = script = Vendor(lambda request: call(request, "spawn_agent", {"message": "Count the sheep"}))
    screen = desk.open("crosswire run -- codex")
    screen.wait_for(r"deepseek/\S+ default")
    picked = pick_the_other_model(screen, CODEXS_CURSOR)
    screen.press("Enter", until="Select Reasoning Level")
    screen.press("Enter", until="Model changed")
    work_quit_and_resume(desk, screen, script, picked, resume="crosswire run -- codex resume --last")
    assert set(script.subagents) == {picked}
