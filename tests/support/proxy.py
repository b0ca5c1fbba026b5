"""A real mitmdump or mitmweb that runs the addon, in an environment of its own."""

import json
import os
import socket
import ssl
import subprocess
import sys
import time
from pathlib import Path

from mitmproxy.certs import CertStore

from tests.support.protocols import PROTOCOLS

ADDON = Path(__file__).parents[2] / "addon" / "main.py"
PROVIDER_KEY = "sk-provider-secret"
# Without these, a cloud's library that finds no credentials goes on to ask a metadata address.
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}


def routes_to(provider, settings=(), *, name="", protocols=PROTOCOLS):
    """Routes that send the model "`name`PROTOCOL/MODEL" to `provider`, as MODEL, in that protocol.

    `settings` are added to each of the provider entries, which are called "`name`PROTOCOL".
    """
    entry = {"base_url": f"{provider.url}/v1", "api_key": PROVIDER_KEY, **dict(settings)}
    return {
        "offline": True,
        "providers": {name + protocol: {"protocol": protocol, **entry} for protocol in protocols},
        "routes": [
            {"model_regex": f"^{name}{protocol}/(.+)$", "provider": name + protocol, "upstream_model": r"\1"}
            for protocol in protocols
        ],
    }


def make_confdir(folder):
    """A mitmproxy folder with its CA made, so that proxies which share it neither race nor wait for a key."""
    CertStore.from_store(folder, "mitmproxy", 2048)
    return folder


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, what, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited {seconds} s for {what}"
        time.sleep(0.02)
    return result


class Proxy:
    """Starts at once. `routes` is a mapping or the text of a routes file; `folder` gets it, the log and the HOME.

    Clients use `url` as their proxy, trusting the file `ca`, or as their base URL. `trust` is the `Authority` of
    TLS providers. Under `program="mitmweb"` the interface is at `web_url`.
    """

    def __init__(self, routes, folder, confdir, *, program="mitmdump", trust=None, args=(), env=()):
        self.home = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.ca = confdir / "mitmproxy-ca-cert.pem"
        self.routes_file = folder / "routes.yaml"
        self._log_file = folder / "proxy.log"
        self._env = {
            "PATH": os.defpath,
            "HOME": str(folder),
            "XDG_DATA_HOME": str(folder / "data"),
            "PYTHONUNBUFFERED": "1",
            **NO_METADATA,
            **dict(env),
        }
        self._command = [Path(sys.executable).with_name(program), "-s", ADDON, "--listen-host", "127.0.0.1"]
        self._command += ["-p", str(self.port), "--set", f"confdir={confdir}", "--set", f"routes={self.routes_file}"]
        if trust:
            self._command += ["--set", f"ssl_verify_upstream_trusted_ca={trust.ca}"]
        if program == "mitmweb":
            web_port = free_port()
            self.web_url = f"http://127.0.0.1:{web_port}"
            self._command += ["--no-web-open-browser", "--web-port", str(web_port)]
        self._command += args
        self.write_routes(routes)
        self.start()

    @property
    def log(self):
        return self._log_file.read_text()

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log, f"{text!r} in the proxy's log")

    def ssl_context(self):
        return ssl.create_default_context(cafile=self.ca)

    def write_routes(self, routes):
        draft = self.routes_file.with_suffix(".draft")
        draft.write_text(routes if isinstance(routes, str) else json.dumps(routes, indent=2))
        draft.replace(self.routes_file)

    def start(self):
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, cwd=self.home, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            wait_until(self._is_listening, "the proxy to listen", 30)
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()
        assert "Traceback" not in self.log, self.log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _is_listening(self):
        assert self.process.poll() is None, f"The proxy exited:\n{self.log}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
