"""`crosswire models` and `crosswire use`, and the lists that they share with /v1/models."""

import codecs
import json
import socket
import urllib.request

import click
import pytest

from crosswire.addon.cli import use_editing
from crosswire.addon.config import load_config
from tests.support.command import User
from tests.support.provider import greet
from tests.support.server import Raw

KEY = {"MY_KEY": "sk-first-0123456789"}
LISTED = [
    {"id": "small-1", "created": 1, "max_model_len": 32768},
    {
        "id": "big-2",
        "created": 2,
        "context_length": 200000,
        "pricing": {"prompt": "0.000003", "completion": "0.000015"},
    },
    {"id": "text-embedding-3"},
]


@pytest.fixture
def user(tmp_path, confdir, provider):
    def script(request):
        if request.protocol:
            return greet(request)
        return Raw.json({"data": LISTED})

    provider.script = script
    user = User(tmp_path, confdir)
    user.env |= KEY
    user.write_routes(routes_for(provider.url))
    return user


def routes_for(url, protocol="openai_chat_completions", **settings):
    return {
        "providers": {"mine": {"protocol": protocol, "base_url": f"{url}/v1", "api_key": "${MY_KEY}", **settings}},
        "routes": [{"model": "mine/*", "provider": "mine", "upstream_model": r"\1"}],
        "offline": True,
    }


def rows(user, *options):
    return [tuple(row.values()) for row in json.loads(user.run("models", "--json", *options).stdout)]


def call(port, path, body=None, headers=()):
    headers = {"content-type": "application/json", **dict(headers)}
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=20) as reply:
        return json.load(reply)


def ask(port, model):
    return call(
        port, "/v1/messages", {"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    )


def test_models_shows_chat_models_newest_first_with_windows_and_prices(user, provider):
    lines = [line.split() for line in user.run("models").stdout.splitlines()]
    assert lines[1:] == [
        ["mine/big-2", "mine", "200,000", "3.00", "15.00"],
        ["mine/small-1", "mine", "32,768", "-", "-"],
    ]
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY['MY_KEY']}"


def test_the_users_own_window_and_price_win(user, provider):
    user.write_routes(routes_for(provider.url, context_window=9000, price={"input": 1, "output": 2}))
    assert rows(user)[0] == ("mine/big-2", "mine", "big-2", 9000, 1, 2)


def test_anthropics_pages_are_followed(user, provider):
    pages = {
        "/v1/models?limit=1000": {"data": [{"id": "a", "max_input_tokens": 5000}], "has_more": True, "last_id": "a"},
        "/v1/models?limit=1000&after_id=a": {"data": [{"id": "b"}], "has_more": False, "last_id": "b"},
    }
    provider.script = lambda request: Raw.json(pages[request.path])
    user.write_routes(routes_for(provider.url, "anthropic_messages"))
    assert [(row[0], row[3]) for row in rows(user)] == [("mine/a", 5000), ("mine/b", None)]
    assert "anthropic-version" in provider.requests[0].headers


def test_geminis_pages_are_followed(user, provider):
    chat = {"name": "models/a", "inputTokenLimit": 5000, "supportedGenerationMethods": ["generateContent"]}
    other = {"name": "models/aqa", "supportedGenerationMethods": ["generateAnswer"]}
    pages = {
        "/v1/models?pageSize=1000": {"models": [other], "nextPageToken": "x+/="},
        "/v1/models?pageSize=1000&pageToken=x%2B%2F%3D": {"models": [chat]},
    }
    provider.script = lambda request: Raw.json(pages[request.path])
    user.write_routes(routes_for(provider.url, "gemini_generate_content"))
    assert [(row[0], row[3]) for row in rows(user)] == [("mine/a", 5000)]


def test_a_failure_is_reported_and_only_the_same_key_gets_the_last_list(user, provider):
    listed = rows(user)
    provider.script = lambda request: request.error(401, f"Bad key {KEY['MY_KEY']}")
    again = user.run("models", "--refresh")
    assert len(again.stdout.splitlines()) == len(listed) + 1 == 3
    assert "HTTP 401" in again.stderr and KEY["MY_KEY"] not in again.stderr

    other = user.run("models", env={"MY_KEY": "sk-second-0123456789"})
    assert (other.returncode, other.stdout) == (1, "")
    files = list((user.home / ".cache" / "crosswire" / "models").iterdir())
    assert len(files) == 2
    assert not any("sk-" in file.name + file.read_text() for file in files)


def test_a_provider_with_no_key_is_not_asked(user, provider):
    assert "set MY_KEY" in user.run("models", env={"MY_KEY": ""}).stderr
    assert not provider.requests


def test_each_protocols_list_has_the_models_though_another_provider_never_answers(user, provider):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        routes = routes_for(provider.url)
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        routes["providers"]["silent"] = {"protocol": "openai_chat_completions", "base_url": address}
        routes["routes"].append({"model": "silent-*", "provider": "silent"})
        user.write_routes(routes)
        with user.serving("serve") as (port, _):
            openai = call(port, "/v1/models")["data"]
            anthropic = call(port, "/v1/models", headers={"anthropic-version": "2023-06-01"})["data"]
            gemini = call(port, "/v1beta/models")["models"]
    assert [model["id"] for model in openai] == ["mine/big-2", "mine/small-1", "demo"]
    assert (anthropic[1]["id"], anthropic[1]["max_input_tokens"]) == ("mine/small-1", 32768)
    assert (gemini[0]["name"], gemini[0]["inputTokenLimit"]) == ("models/mine/big-2", 200000)


def test_use_reaches_a_running_proxy_at_once(user, provider):
    def models_reached():
        for name in "claude-opus-5-6", "claude-haiku-5-5", "gpt-5.5", "mine/other":
            ask(port, name)
        return [request.body["model"] for request in provider.requests[-4:]]

    with user.serving("serve") as (port, _):
        assert user.run("use", "mine/big-2", "--fast", "mine/small-1").returncode == 0
        assert models_reached() == ["big-2", "small-1", "big-2", "other"]
        assert user.run("use", "mine/big-2").returncode == 0
        assert models_reached() == ["big-2", "big-2", "big-2", "other"]


def test_use_makes_the_users_file_and_a_proxy_on_the_shipped_one_switches_to_it(user):
    user.routes_file.unlink()
    with user.serving("serve") as (port, _):
        assert user.run("use", "demo").returncode == 0
        assert ask(port, "claude-opus-5-6")["content"]
    assert user.routes_file.read_text().startswith("# Where each model goes.")
    assert user.routes_file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("typed", ["mine/bigg-2", "big-2", "mnie/big-2"])
def test_a_mistyped_model_gets_the_nearest_and_changes_nothing(user, typed):
    before = user.routes_file.read_bytes()
    done = user.run("use", typed)
    assert done.returncode == 1 and "did you mean `mine/big-2`?" in done.stderr
    assert user.routes_file.read_bytes() == before


def test_the_clients_own_vendor_cannot_be_the_default(user, provider):
    user.write_routes(routes_for(provider.url) | {"default_provider": "original", "offline": False})
    assert "did you mean `mine/big-2`?" in user.run("use", "big-2").stderr
    assert "cannot be the default" in user.run("use", "claude-sonnet-5").stderr


def test_use_keeps_a_link_and_its_files_mode(user):
    real = user.routes_file.rename(user.home / "dotfile.yaml")
    real.chmod(0o640)
    user.routes_file.symlink_to(real)
    assert user.run("use", "mine/unlisted", "--force").returncode == 0
    assert user.routes_file.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert json.loads(real.read_text())["default_model"] == "mine/unlisted"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# é 😀\npresets: true  # a\n\n# b", '# é 😀\npresets: true  # a\n\n# b\ndefault_model: "a/b: #c"\n'),
        (
            "# 😀\ndefault_model:   old  # mine\npresets: true\n",
            '# 😀\ndefault_model:   "a/b: #c"  # mine\npresets: true\n',
        ),
        ("default_model:  # none\npresets: true\n", 'default_model: "a/b: #c"  # none\npresets: true\n'),
        ("Default-Model: 'old'\n", 'Default-Model: "a/b: #c"\n'),
        ("---\n  presets: true\n...\n", '---\n  presets: true\n  default_model: "a/b: #c"\n...\n'),
        ('{\n\t"presets": true\n}', '{\n\t"default_model": "a/b: #c",\n\t"presets": true\n}'),
        ("{}", '{"default_model": "a/b: #c"}'),
    ],
)
@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [(b"", "utf-8", "\n"), (codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n")],
)
def test_only_the_value_changes(tmp_path, before, after, mark, encoding, newline):
    path = tmp_path / "routes.yaml"
    path.write_bytes(mark + before.replace("\n", newline).encode(encoding))
    path.write_bytes(use_editing.with_values(path, {"default_model": "a/b: #c"}))
    assert path.read_bytes() == mark + after.replace("\n", newline).encode(encoding)
    assert load_config(path, {}).default_model == "a/b: #c"


def test_a_value_that_is_shared_by_an_anchor_is_left_to_the_user(tmp_path):
    path = tmp_path / "routes.yaml"
    path.write_text("routes: [{model: &name old, provider: demo}]\ndefault_model: *name\n")
    with pytest.raises(click.ClickException, match="yourself"):
        use_editing.with_values(path, {"default_model": "new"})
