import io
import json
import sys

import pytest

from crosswire.addon.cli.commands import main
from crosswire.addon.config import json_schema
from crosswire.addon.config.routes_file import SHIPPED
from tests.support import replies
from tests.support.protocols import CHAT, MESSAGES, RESPONSES

REQUEST = {"model": "m", "max_tokens": 9, "top_k": 3, "messages": [{"role": "user", "content": "Grüße"}]}


@pytest.fixture
def crosswire(monkeypatch, tmp_path, capsys):
    for name in "XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENAI_API_KEY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=b""):
        buffer = io.BytesIO(input)
        buffer.name = "<stdin>"
        monkeypatch.setattr(sys, "argv", ["crosswire", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(buffer))
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["serv"], "Did you mean 'serve'?"),
        (["run"], "see `crosswire run --help`."),
        (["translate", "--from", "chat"], CHAT),
        (["check", "--routes", "absent.yaml"], "absent.yaml: No such file"),
        (["check", "demo", "--probe"], "name a model"),
    ],
)
def test_a_mistake_gets_one_line(crosswire, arguments, advice):
    status, _, said = crosswire(*arguments)
    assert status and advice in said and said.count("\n") == 1


@pytest.mark.parametrize("config_home", ["", "."])
def test_routes_come_from_the_option_then_the_config_folder_then_the_package(
    crosswire, tmp_path, monkeypatch, config_home
):
    monkeypatch.setenv("XDG_CONFIG_HOME", config_home)
    (tmp_path / "crosswire").mkdir()
    for decoy in "routes.yaml", "crosswire/routes.yaml":
        (tmp_path / decoy).write_text("offline: true")
    assert crosswire("check")[1].startswith(f"{SHIPPED} is valid")
    crosswire("init")
    assert crosswire("check")[1].startswith(str(tmp_path / "home"))
    assert crosswire("check", "--routes", "routes.yaml")[1].startswith(f"{tmp_path / 'routes.yaml'} is valid")


def test_init_links_the_schema_and_replaces_a_file_only_by_force(crosswire, tmp_path):
    path = tmp_path / "new" / "mine.yaml"
    assert crosswire("init", "--routes", str(path))[0] == 0
    schema = path.with_name(path.read_text().splitlines()[0].rpartition("$schema=")[2])
    assert json.loads(schema.read_text()) == json_schema()
    path.write_text("offline: true")
    status, _, said = crosswire("init", "--routes", str(path))
    assert status == 1 and "--force" in said and path.read_text() == "offline: true"
    crosswire("init", "--routes", str(path), "--force")
    assert path.read_text().endswith(SHIPPED.read_text())


def test_check_says_where_a_model_goes_and_what_it_lacks(crosswire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "crosswire-placeholder")
    status, shown, _ = crosswire("check", "openai/gpt-x")
    assert status == 1 and "`openai/(.+)`" in shown and "openai as gpt-x" in shown and "OPENAI_API_KEY" in shown
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    status, shown, _ = crosswire("check", "openai/gpt-x")
    assert status == 0 and "sk-secret" not in shown
    status, shown, _ = crosswire("check", "other")
    assert status == 1 and "no route" in shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_translate_writes_a_request_and_lists_its_losses_apart(crosswire, encoding):
    text = json.dumps(REQUEST, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    status, shown, said = crosswire(
        "translate", "--from", MESSAGES.upper(), "--to", RESPONSES, input=text.encode(encoding)
    )
    assert status == 0 and "Grüße" in str(json.loads(shown)["input"]) and said.startswith("lost top_k: ")


def test_translate_tells_replies_and_streams_from_requests(crosswire, tmp_path):
    answer, pair = replies.Answer("Hello there"), ("translate", "--from", CHAT, "--to", MESSAGES)
    (tmp_path / "reply").write_text(json.dumps(replies.whole(CHAT, answer)))
    (tmp_path / "request").write_text(json.dumps(REQUEST | {"stop_sequences": [*"12345", " there"]}))
    assert json.loads(crosswire(*pair, "reply")[1])["content"][0]["text"] == "Hello there"
    assert json.loads(crosswire(*pair, "--request", "request", "reply")[1])["content"][0]["text"] == "Hello"
    frames = replies.frames(CHAT, answer)
    status, shown, _ = crosswire(*pair, input=b"".join(frames))
    assert status == 0 and "event: message_stop" in shown
    status, shown, said = crosswire(*pair, input=b"".join(frames[:2]))
    assert status == 1 and "event: error" in shown and said


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "invalid JSON"), (b"[1]", "JSON object"), ("{}".encode("utf-16"), "UTF-8"), (b'{"model":"m"}', "messages")],
)
def test_translate_names_what_is_wrong_with_a_file(crosswire, content, cause):
    status, shown, said = crosswire("translate", "--from", CHAT, "--to", MESSAGES, input=content)
    assert (status, shown) == (1, "") and cause in said
