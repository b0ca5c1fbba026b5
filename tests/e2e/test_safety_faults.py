"""A bug in the addon or a mistake in the routes file sends no request astray."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest

from tests.support.protocols import CHAT, MESSAGES, PATHS, VENDORS, question
from tests.support.proxy import ADDON, Proxy, free_port, routes_to, wait_until
from tests.support.surroundings import direct, error_of, said, surrounded, through

# Breaks the function that the file `broken` names, with an error that quotes its arguments.
SABOTEUR = """
from pathlib import Path
from crosswire.addon.ingress import admission
from crosswire.addon.routing import routes
from crosswire.addon.mitm import layer

def sabotage(module, name):
    real = getattr(module, name)
    def call(*arguments):
        if Path("broken").read_text() == name:
            raise RuntimeError("quoted " + "prompt")
        return real(*arguments)
    setattr(module, name, call)

for module, name in (admission, "admit"), (routes, "plan"), (layer, "adopt"):
    sabotage(module, name)
"""


@pytest.fixture(scope="module")
def proxy(provider, vendor_server, tmp_path_factory, confdir):
    folder = tmp_path_factory.mktemp("sabotaged")
    (folder / "saboteur.py").write_text(SABOTEUR)
    (folder / "broken").write_text("")
    routes = routes_to(provider) | {"offline": False, "default_provider": "original"}
    proxy = Proxy(routes, folder, confdir, **surrounded(vendor_server, "-s", folder / "saboteur.py"))
    yield proxy
    proxy.stop()  # Its log holds the saboteur's traceback.


@pytest.mark.parametrize("broken", ["admit", "plan", "adopt"])
def test_when_the_addon_raises_the_request_goes_nowhere(proxy, vendor, broken):
    url, body, before = VENDORS[MESSAGES] + PATHS[MESSAGES], question(MESSAGES, "m"), len(proxy.log)
    with through(proxy) as client:
        assert said(client.post(url, json=body))
        if broken == "adopt":
            client = through(proxy)  # Layers are chosen for a new connection.
        (proxy.home / "broken").write_text(broken)
        reply = client.post(url, json=body)
        client.close()
    (proxy.home / "broken").write_text("")
    assert reply.status_code == 500 and len(vendor.requests) == 1
    if broken != "adopt":
        assert "RuntimeError" in error_of(reply, MESSAGES, 500)["message"]
        assert "quoted prompt" not in reply.text + proxy.log[before:]


def test_an_edit_applies_at_once_and_a_bad_one_keeps_the_last_good_routes(proxy, provider):
    good = json.loads(proxy.routes_file.read_text())
    good["routes"].append({"model": "new", "provider": CHAT, "upstream_model": "edited"})
    with direct(proxy) as client:
        for routes, logged in (good, "again"), ("offline: true\nroutez: []", "routez"), ("routes: [", "last good"):
            before = len(proxy.log)
            proxy.write_routes(routes)
            assert said(client.post(PATHS[CHAT], json=question(CHAT, "new")))
            wait_until(lambda: logged in proxy.log[before:], logged)  # noqa: B023
        proxy.routes_file.unlink()
        assert said(client.post(PATHS[CHAT], json=question(CHAT, "new")))
    proxy.write_routes(good)
    assert [request.body["model"] for request in provider.requests] == ["edited"] * 4


def start(folder, confdir, *args):
    command = [Path(sys.executable).with_name("mitmdump"), "-s", ADDON, "--set", f"confdir={confdir}", *args]
    command += ["--listen-host", "127.0.0.1", "-p", str(free_port())]
    env = {"PATH": os.defpath, "HOME": str(folder), "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def test_routes_in_the_working_folder_are_not_read(tmp_path, confdir):
    (tmp_path / "routes.yaml").write_text("default_provider: original")
    with start(tmp_path, confdir) as process:
        line = next((line for line in process.stdout if "routes by" in line), "")
        process.kill()
    assert line.endswith(f"{ADDON.parents[1] / 'routes.yaml'}\n")


def test_a_bad_file_stops_the_start_with_one_plain_message(tmp_path, confdir):
    (tmp_path / "bad.yaml").write_text("offline: true\ndefault_provider: orignal\n")
    with start(tmp_path, confdir, "--set", "routes=bad.yaml") as process:
        try:
            output = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    [message] = [line for line in output.split("\n") if "orignal" in line]
    assert re.search(r"bad\.yaml\D+2\b.*`original`", message)
    assert process.returncode == 1 and "Traceback" not in output


def test_the_addon_serves_again_after_mitmproxy_reloads_its_script(start_proxy, tmp_path, monkeypatch):
    script = Path(shutil.copy(ADDON, tmp_path))
    monkeypatch.setattr("tests.support.proxy.ADDON", script)
    reloaded = start_proxy({"offline": True})
    os.utime(script, (time.time() + 5,) * 2)
    wait_until(lambda: reloaded.log.count("Crosswire routes by") == 2, "the script to be loaded again")
    assert httpx2.post(reloaded.url + PATHS[CHAT], json=question(CHAT, "demo")).status_code == 200
