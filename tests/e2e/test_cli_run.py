import fcntl
import json
import os
import pty
import signal
import socket
import ssl
import sys
import termios
from pathlib import Path
from types import SimpleNamespace

import certifi

from tests.support.command import client
from tests.support.protocols import CHAT
from tests.support.provider import Provider
from tests.support.proxy import PROVIDER_KEY, routes_to, wait_until

# Says its proxy's port, then names each signal with whether the proxy still answers, until its input ends.
LISTENER = """
import http.client, os, select, signal, sys
port = os.environ["HTTPS_PROXY"].rpartition(":")[2]
def report(number, frame):
    proxy = http.client.HTTPConnection("127.0.0.1", int(port))
    proxy.request("GET", "/healthz")
    os.write(1, f"{signal.Signals(number).name} {proxy.getresponse().status}\\n".encode())
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
    signal.signal(number, report)
os.write(1, f"{port}\\n".encode())
while not select.select([0], [], [], 0.05)[0]:  # A blocking read would miss a signal that came just before it.
    pass
sys.stdin.read()
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_client_of_one_vendor_reaches_another_provider_and_its_usage_is_on_record(user, provider):
    for name in "routes.yaml", "click.py":  # Nothing in the working folder is read.
        (user.project / name).write_text("raise SystemExit('read the working folder')")
    inherited = {"no_proxy": ".anthropic.com", "NO_PROXY": "api.anthropic.com:443"}
    # The guard keeps a regression from dialling the real vendor.
    guard = "import urllib.request; assert not urllib.request.proxy_bypass('api.anthropic.com:443')\n"
    python, option, script, model = client(f"{CHAT}/m")
    done = user.run("run", "--", python, option, guard + script, model, env=inherited)
    assert json.loads(done.stdout)["content"][0]["text"] == "Hello from the provider."
    assert provider.requests[0].headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    line, _status_page, _closing_line = done.stderr.splitlines()
    assert str(user.routes_file) in line
    log = Path(line.rpartition(" ")[2])
    assert "status=200" in log.read_text() and log.stat().st_mode & 0o077 == 0
    [row] = json.loads(user.run("usage", "--json").stdout)
    assert (row["model"], row["provider"], row["requests"]) == ("m", CHAT, 1)
    head, entry, total, *_ = map(str.split, user.run("usage", "--by", "model").stdout.splitlines())
    assert (head[:2], entry[:2], total[:2]) == (["model", "requests"], ["m", "1"], ["total", "1"])


def test_the_child_keeps_its_input_its_roots_and_its_exit_status(user, authority):
    done = user.run(
        "run", "sh", "-c", 'cat - "$GIT_SSL_CAINFO"; exit 7', input="typed\n", env={"NODE_EXTRA_CA_CERTS": authority.ca}
    )
    assert done.returncode == 7 and done.stdout.startswith("typed\n")
    expected, found = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
    for file in certifi.where(), authority.ca, user.home / ".mitmproxy" / "mitmproxy-ca-cert.pem":
        expected.load_verify_locations(file)
    found.load_verify_locations(cadata=done.stdout.removeprefix("typed\n"))
    assert set(expected.get_ca_certs(True)) <= set(found.get_ca_certs(True))


def test_a_child_that_dies_of_a_signal_is_seen_to(user):
    assert user.run("run", "sh", "-c", "kill -INT $$").returncode == -signal.SIGINT


def test_signals_reach_the_child_and_a_killed_command_leaves_no_proxy(user):
    with user.start("run", sys.executable, "-c", LISTENER) as process:
        port = int(process.stdout.readline())
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            process.send_signal(number)
            assert process.stdout.readline() == f"{number.name} 200\n"
        process.kill()
        wait_until(lambda: not is_listening(port), "the proxy to end")


def test_ctrl_c_reaches_the_child_once_and_spares_the_proxy(user):
    keyboard, terminal = pty.openpty()
    options = {"stdin": terminal, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    with user.start("run", sys.executable, "-c", LISTENER, **options) as process:
        try:
            port = int(process.stdout.readline())
            os.write(keyboard, b"\x03")
            assert process.stdout.readline() == "SIGINT 200\n"
            process.terminate()  # Passed on after any second SIGINT would have been.
            assert process.stdout.readline() == "SIGTERM 200\n"
        finally:
            os.write(keyboard, b"\x04")
        assert process.stdout.read() == ""
    assert process.returncode == 0 and not is_listening(port)
    os.close(keyboard)
    os.close(terminal)


def test_an_inherited_proxy_becomes_the_upstream_with_its_login(user, provider):
    routes = routes_to(provider, {"base_url": "http://provider.invalid/v1"})
    user.write_routes(routes)
    company = provider.url.replace("://", "://me:p%40ss@")  # The scripted provider answers an absolute URL too.
    done = user.run("run", *client(f"{CHAT}/m"), env={"https_proxy": company})
    assert "Hello from the provider." in done.stdout
    assert provider.requests[0].path == "http://provider.invalid/v1/chat/completions"
    assert provider.requests[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="


def test_a_local_provider_is_reached_directly_and_trusted_by_the_users_own_ca(user, provider, authority):
    with Provider(tls=authority) as private:
        user.write_routes(routes_to(private))
        done = user.run("run", *client(f"{CHAT}/m"), env={"HTTPS_PROXY": provider.url, "SSL_CERT_FILE": authority.ca})
    assert "Hello from the provider." in done.stdout and not provider.requests


def test_an_inherited_placeholder_is_not_a_providers_key(user, provider):
    user.write_routes(routes_to(provider, {"api_key": "${OPENAI_API_KEY}"}))
    done = user.run("run", *client(f"{CHAT}/m"), env={"OPENAI_API_KEY": "crosswire-placeholder"})
    assert "needs the environment variable OPENAI_API_KEY" in done.stdout and not provider.requests


def test_the_program_keeps_a_placeholder_that_the_user_gave_it(user):
    done = user.run("run", "printenv", "DEEPSEEK_API_KEY", env={"DEEPSEEK_API_KEY": "crosswire-placeholder"})
    assert done.stdout == "crosswire-placeholder\n"
    assert not list(user.home.glob(".local/share/crosswire/runs/*"))


def test_a_proxy_that_cannot_start_ends_the_program(user):
    (user.home / ".mitmproxy" / "config.yaml").write_text("{")
    done = user.run("run", "sleep", "100")
    assert done.returncode == 1 and "The proxy did not start" in done.stderr


def test_the_provider_is_connected_to_while_the_client_starts(user):
    client = user.home / "claude"
    client.write_text("#!/bin/sh\nread _\n")
    client.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        user.write_routes(routes_to(SimpleNamespace(url=f"http://127.0.0.1:{server.getsockname()[1]}")))
        with user.start("run", client, "--model", f"{CHAT}/m"):
            connection, (address, _) = server.accept()
            connection.close()
    assert address == "127.0.0.1"


def test_a_mistyped_program_gets_one_sentence(user):
    done = user.run("run", "--", "claud")
    assert done.returncode == 127
    assert done.stderr == "crosswire: There is no program `claud` to run; check its spelling, or install it.\n"
