"""Runs the commands and loads the routes that the README and the docs show."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from crosswire.addon.config import load_config
from tests.support import replies
from tests.support.protocols import MESSAGES, RESPONSES, question
from tests.support.proxy import free_port, wait_until
from tests.support.replies import Answer, Call
from tests.support.server import Raw

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVER = re.compile(r"\b(mitmdump|mitmweb|crosswire serve)\b(?!.* -n )")
# The test runs themselves, the installs that tests/e2e/test_package.py makes, and the long measurements.
RUN_ELSEWHERE = re.compile(r"pytest|uv tool install|-m (benchmarks|fuzz)\.|\.ci/run")
INSTALL_UV = "python3 -m pip install --target .uv uv && "
# Stands for `uv run`, with the environment that the tests run in.
UV = f"""#!/bin/sh
[ "$1 $2" = "run --no-dev" ] || exit 2
shift 2
PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH exec "$@"
"""
# Stands for a client: it reaches the demo model by whichever way its variables and arguments describe.
CLIENT = r"""#!/bin/sh
[ "$1" = --settings ] && export $(grep -oE '"(HTTPS_PROXY|SSL_CERT_FILE)":"[^"]*' "$2" | sed 's/":"/=/; s/"//')
base=$(echo "$* $ANTHROPIC_BASE_URL $OPENCODE_CONFIG_CONTENT" | grep -o 'http://127.0.0.1:[0-9]*' | head -n 1)
[ -n "$HTTPS_PROXY" ] && base=https://api.anthropic.com
ca=${NODE_EXTRA_CA_CERTS:-${CODEX_CA_CERTIFICATE:-${SSL_CERT_FILE:-/dev/null}}}
exec curl -sSf --cacert "$ca" "$base/v1/messages" \
  -d '{"model":"demo","max_tokens":9,"messages":[{"role":"user","content":"Hi"}]}'
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    return [line for line in lines if line.strip() and not RUN_ELSEWHERE.search(line)]


@pytest.mark.parametrize("page", [ROOT / "README_CN.md", *PAGES], ids=lambda page: page.name)
def test_every_example_of_routes_loads_and_every_link_leads_somewhere(page, tmp_path):
    for example in blocks(page, "yaml"):
        (tmp_path / "routes.yaml").write_text(example)
        config = load_config(
            tmp_path / "routes.yaml", dict.fromkeys(re.findall(r"\$\{(\w+)\}", example), "a-long-value")
        )
        assert config.routes or config.providers or config.access_keys or config.allowed_origins
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_chinese_readme_has_the_same_commands_links_and_figures():
    english, chinese = ROOT / "README.md", ROOT / "README_CN.md"
    assert blocks(chinese, "sh") == blocks(english, "sh")
    translated = chinese.read_text().replace("_CN.md", ".md")
    for pattern in (r"docs/[\w-]+\.\w+", r"\d+(?:[.,]\d+)*"):
        assert set(re.findall(pattern, translated)) == set(re.findall(pattern, english.read_text()))


@pytest.fixture(scope="module")
def proxy(start_proxy):
    return start_proxy({"offline": True})


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_every_command_works(page, tmp_path, proxy, provider, confdir):
    provider.script = answer_or_list
    environment = furnish(tmp_path, provider, confdir)
    settings = ""
    for line in commands(page):
        line = line.removeprefix(INSTALL_UV)
        if re.match(r"export |\w+=\S+$", line):
            settings += f"{line}\n"
        elif SERVER.search(line):
            serve(on_free_ports(line), tmp_path, environment)
        else:
            script = settings + line.replace("8080", str(proxy.port))
            done = subprocess.run(
                ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0 and done.stdout, (line, done.stderr)
            if re.search(r"\b(claude|codex|opencode|curl|python) ?", line):
                assert "wiring" in done.stdout, line


def answer_or_list(request):
    if request.protocol is None:
        return Raw.json({"data": [{"id": "deepseek/deepseek-v4-pro"}]})
    tools = request.body.get("tools")
    if tools:
        return Answer(calls=[Call(tools[0]["name"], {})])
    return Answer("Hi there")


def furnish(home, provider, confdir):
    """A home folder with the files that the examples name, in which no route leaves this machine."""
    routes = {
        "offline": True,
        "providers": {"mock": {"protocol": RESPONSES, "base_url": provider.url}},
        "routes": [{"model": "*/*", "provider": "mock"}],
    }
    for folder in ("bin", ".uv/bin", ".config/crosswire"):
        (home / folder).mkdir(parents=True)
    for name in ("my-routes.yaml", ".config/crosswire/routes.yaml"):
        (home / name).write_text(json.dumps(routes))
    for name in ("claude", "codex", "opencode", "python"):
        (home / "bin" / name).write_text(CLIENT)
        (home / "bin" / name).chmod(0o755)
    (home / ".uv/bin/uv").write_text(UV)
    (home / ".uv/bin/uv").chmod(0o755)
    (home / ".mitmproxy").symlink_to(confdir)
    (home / "addon").symlink_to(ROOT / "addon")
    (home / "request.json").write_text(json.dumps(question(MESSAGES, "model")))
    (home / "reply.sse").write_bytes(b"".join(replies.frames(RESPONSES, Answer("Hi"))))
    # The README's install puts this command on the PATH, and none of mitmproxy's.
    (home / "bin/crosswire").symlink_to(Path(sys.executable).with_name("crosswire"))
    path = os.pathsep.join((str(home / "bin"), os.defpath))
    return {"HOME": str(home), "PATH": path, "PYTHONUNBUFFERED": "1", "BROWSER": "true"}


def on_free_ports(line):
    line = re.sub(r"\s+#.*| --port 8080", "", line)
    line = line.replace("crosswire serve", f"crosswire serve --port {free_port()}")
    line = line.replace("mitmweb ", f"mitmweb --no-web-open-browser --web-port {free_port()} ")
    return line.replace(" -s addon/", f" -p {free_port()} -s addon/")


def serve(line, home, environment):
    log = home / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            ["bash", "-c", line], cwd=home, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        wait_until(lambda: "listening at" in log.read_text() or process.poll() is not None, line, 60)
        assert process.poll() is None and "Crosswire routes by" in log.read_text(), (line, log.read_text())
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()
