import os
import shutil
import subprocess
import sys
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import httpx2
import pytest

from tests.support.command import User, client
from tests.support.protocols import CHAT
from tests.support.proxy import routes_to

ROOT = Path(__file__).parents[2]
FOLDERS = ("addon", "protocol", "translation")


def test_every_data_file_is_listed_for_the_wheel():
    data = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]
    patterns = ["*.py", *(f"*/{name}" for name in data.pop("*"))]
    for package, names in data.items():
        folder = package.removeprefix("crosswire.").replace(".", "/")
        patterns += [f"{folder}/{name}" for name in names]
    for path in source_files(ROOT):
        assert any(fnmatch(path.as_posix(), pattern) for pattern in patterns), path


def source_files(root):
    paths = [path.relative_to(root) for folder in FOLDERS for path in (root / folder).rglob("[!.]*.*")]
    return {path for path in paths if "__pycache__" not in path.parts}


def succeed(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def installed(request, tmp_path_factory):
    """A virtual environment with the checkout's files as they are now, and no way back to them."""
    folder = tmp_path_factory.mktemp("package")
    source, venv, uv = folder / "source", folder / "venv", os.environ.get("UV") or shutil.which("uv")
    assert uv, "This test needs to be started by `uv run`, or to find uv on the PATH."
    for name in succeed("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    if request.param == "wheel":
        succeed(uv, "build", "--python", sys.executable, "--out-dir", folder, cwd=source)
        [package] = folder.glob("*.whl")
    else:
        author = "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
        for step in ["init"], ["add", "."], [*author, "commit", "--no-verify", "-m", "Test"]:
            succeed("git", *step, cwd=source)
        package = f"git+{source.as_uri()}"
    succeed(uv, "venv", "--python", sys.executable, venv, cwd=source)
    succeed(uv, "pip", "install", "--python", venv, package, cwd=source)
    shutil.rmtree(source)
    return venv


@pytest.fixture
def user(tmp_path, confdir, installed):
    return User(tmp_path, confdir, installed / "bin")


@pytest.mark.package
@pytest.mark.timeout(600)
def test_serve_and_plain_mitmdump_find_the_shipped_routes(user, installed):
    [package] = installed.glob("lib/*/site-packages/crosswire")
    assert {path.name for path in package.iterdir()} == {*FOLDERS, "routes.yaml"}
    assert source_files(package) == source_files(ROOT)
    mitmdump = "-s", package / "addon" / "main.py", "--listen-host", "127.0.0.1"
    for program, arguments in ("crosswire", ["serve"]), ("mitmdump", mitmdump):
        with user.serving(*arguments, program=program) as (port, log):
            reply = httpx2.post(f"http://127.0.0.1:{port}/v1/responses", json={"model": "demo", "input": "Hi"})
            assert "wiring check" in reply.json()["output"][0]["content"][0]["text"]
            assert f"routes by {package.resolve() / 'routes.yaml'}" in log.read_text()


@pytest.mark.package
@pytest.mark.timeout(600)
def test_run_and_serve_carry_a_client_to_a_provider_of_another_protocol(user, provider):
    assert user.run("init").returncode == 0
    user.write_routes(routes_to(provider))
    assert "Hello from the provider." in user.run("run", "--", *client(f"{CHAT}/m")).stdout
    with user.serving("serve") as (port, _):
        reply = httpx2.post(f"http://127.0.0.1:{port}/v1/responses", json={"model": f"{CHAT}/m", "input": "Hi"})
    assert reply.json()["output"][0]["content"][0]["text"] == "Hello from the provider."
    assert [request.protocol for request in provider.requests] == [CHAT, CHAT]
