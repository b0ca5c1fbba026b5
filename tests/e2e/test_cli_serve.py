import shlex
import socket
import subprocess
import sys

import httpx2
import pytest

from tests.support.command import client
from tests.support.protocols import CHAT, MESSAGES, RESPONSES
from tests.support.proxy import free_port, routes_to, wait_until
from tests.support.replies import Answer, Call

QUESTION = {"model": f"{CHAT}/m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(scope="module")
def mitmdump(start_proxy, provider):
    routes = routes_to(provider, {"api_key": "${OPENAI_API_KEY}"})
    return start_proxy(routes, env={"OPENAI_API_KEY": "crosswire-placeholder"})


def test_env_points_a_shell_at_serve_which_listens_on_loopback(user):
    with user.serving("serve") as (port, log):
        script = f'eval "$(crosswire env -p {port})" && test -n "$https_proxy" && {shlex.join(client(f"{CHAT}/m"))}'
        done = subprocess.run(["sh", "-c", script], env=user.env, capture_output=True, text=True)
        assert "Hello from the provider." in done.stdout
        assert f"routes by {user.routes_file}" in log.read_text()
        assert f"listening at 127.0.0.1:{port}" in log.read_text()


def test_serve_web_starts_mitmweb(user):
    user.home.joinpath(".mitmproxy", "config.yaml").write_text("web_open_browser: false")
    web_port = free_port()
    with user.serving("serve", "--web", "--web-port", web_port) as (_, log):
        wait_until(lambda: f"127.0.0.1:{web_port}" in log.read_text(), "mitmweb")
        assert "mitmproxy" in httpx2.get(f"http://127.0.0.1:{web_port}").text


@pytest.mark.parametrize("options", [["--port"], ["--web", "-p", "0", "--web-port"]])
def test_a_port_in_use_gets_one_sentence(user, options):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = user.run("serve", *options, port)
    advice = f"stop the program that has it, or choose another with {options[-1]}"
    assert (done.returncode, done.stdout, done.stderr) == (1, "", f"crosswire: Port {port} is in use; {advice}.\n")


def test_an_untrusted_ca_gets_a_sentence_that_says_what_to_do(mitmdump):
    with pytest.raises(httpx2.ConnectError):
        httpx2.post("https://api.openai.com/v1/chat/completions", json=QUESTION, proxy=mitmdump.url)
    mitmdump.wait_for_log("`crosswire run`")
    assert str(mitmdump.ca) in mitmdump.log


def test_plain_mitmdump_takes_no_placeholder_for_a_key(mitmdump):
    reply = httpx2.post(f"{mitmdump.url}/v1/chat/completions", json=QUESTION)
    assert "needs the environment variable OPENAI_API_KEY" in reply.text


def test_the_proxy_imports_nothing_of_the_command():
    script = "import sys, crosswire.addon.main; sys.exit('crosswire.addon.cli' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_probe_tries_each_provider_and_no_fallback_hides_a_failure(user, provider):
    def script(request):
        if request.protocol == MESSAGES:
            return request.error(401, "invalid x-api-key")
        if request.body.get("tools") and request.protocol == RESPONSES:
            return Answer(calls=[Call("get_weather", {"city": "Paris"})])
        return Answer("One two three.")

    provider.script = script
    fallback = [{"provider": RESPONSES}, {"provider": CHAT, "upstream_model": "small"}]
    user.write_routes(routes_to(provider) | {"routes": [{"model": "big", "provider": MESSAGES, "fallback": fallback}]})
    done = user.run("check", "--probe")
    first, failure, *rest = done.stdout.splitlines()[-10:]
    assert done.returncode == 1 and first == f"{MESSAGES} as big:"
    assert failure.startswith("  key: FAILED") and "invalid x-api-key" in failure
    assert rest == [
        *(f"{RESPONSES} as big:", "  key: ok", "  streaming: ok", "  tool calling: ok"),
        *(
            f"{CHAT} as small:",
            "  key: ok",
            "  streaming: ok",
            "  tool calling: FAILED: the model did not call the tool",
        ),
    ]
    user.write_routes(routes_to(provider))
    assert user.run("check", f"{RESPONSES}/other", "--probe").returncode == 0
    assert provider.requests[-1].body["model"] == "other"
