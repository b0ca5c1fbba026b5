"""A real Ollama and a real llama.cpp on loopback, from the folder that .ci/local-servers fills."""

import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.support.proxy import free_port, wait_until

FOLDER = Path(os.environ.get("CROSSWIRE_LOCAL_SERVERS", ""))
MODEL = "smol"
WINDOW = 512

needs_real_servers = pytest.mark.skipif("CROSSWIRE_LOCAL_SERVERS" not in os.environ, reason="run .ci/local-servers")

# Ollama takes tools only for a model whose template shows them.
_TEMPLATE = """{{ if .Tools }}<|im_start|>system
{{ .Tools }}<|im_end|>
{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ range .ToolCalls }}<tool_call>{{ .Function }}</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""


class Ollama:
    def __init__(self, url):
        self.url = url

    def set_window(self, window):
        """Leaves the model unloaded."""
        parameters = {"num_ctx": window, "num_thread": 1, "stop": ["<|im_end|>"]}
        self._post("create", {"from": "imported", "template": _TEMPLATE, "parameters": parameters, "stream": False})
        self._post("chat", {"messages": [], "keep_alive": 0})
        wait_until(lambda: not httpx2.get(f"{self.url}/api/ps").json()["models"], "Ollama to unload the model", 60)

    def gguf(self):
        return re.search(r"^FROM (.+)$", self._post("show", {})["modelfile"], re.MULTILINE)[1]

    def _post(self, action, fields):
        reply = httpx2.post(f"{self.url}/api/{action}", json={"model": MODEL, **fields}, timeout=120)
        return reply.raise_for_status().json()


@contextmanager
def ollama(home):
    port = free_port()
    program = FOLDER / "ollama/bin/ollama"
    env = {"PATH": os.defpath, "HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with _serving([program, "serve"], env, f"http://127.0.0.1:{port}/api/ps"):
        (home / "Modelfile").write_text(f"FROM {(FOLDER / 'model').resolve()}\n")
        subprocess.run([program, "create", "imported"], cwd=home, env=env, check=True, capture_output=True)
        server = Ollama(f"http://127.0.0.1:{port}")
        server.set_window(WINDOW)
        yield server


@contextmanager
def llama_cpp(home, gguf, template="chatml"):
    """Yields the server's URL."""
    port = free_port()
    command = [FOLDER / "llama/bin/llama-server", "--model", gguf, "--chat-template", template, "--threads", "1"]
    command += ["--ctx-size", str(WINDOW), "--parallel", "1", "--host", "127.0.0.1", "--port", str(port)]
    with _serving(command, {"HOME": str(home)}, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _serving(command, env, health_url):
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: _is_up(health_url), f"{command[0].name} to start", 120)
            yield
        finally:
            process.terminate()


def _is_up(url):
    try:
        return httpx2.get(url).is_success
    except httpx2.TransportError:
        return False
