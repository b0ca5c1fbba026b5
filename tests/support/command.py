"""The `crosswire` command as a user runs it: a real process, with a HOME and a working folder of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.proxy import free_port, wait_until

# A Messages client that knows only its vendor's address and its environment. It prints the reply.
CLIENT = """
import json, os, sys, urllib.request
body = {"model": sys.argv[1], "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
request = urllib.request.Request("https://api.anthropic.com/v1/messages", json.dumps(body).encode(), headers)
try:
    print(urllib.request.urlopen(request).read().decode())
except urllib.error.HTTPError as error:
    print(error.read().decode())
"""


def client(model):
    return [sys.executable, "-c", CLIENT, model]


class User:
    def __init__(self, folder, confdir, programs=None):
        self.home, self.project = folder / "home", folder / "project"
        self.project.mkdir()
        shutil.copytree(confdir, self.home / ".mitmproxy")
        self.programs = programs or Path(sys.executable).parent
        self.routes_file = self.home / ".config" / "crosswire" / "routes.yaml"
        self.env = {"PATH": f"{self.programs}:{os.defpath}", "HOME": str(self.home)}

    def write_routes(self, routes):
        self.routes_file.parent.mkdir(parents=True, exist_ok=True)
        self.routes_file.write_text(json.dumps(routes))

    def start(self, *arguments, env=(), program="crosswire", **options):
        options = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        command = [self.programs / program, *map(str, arguments)]
        options.setdefault("start_new_session", True)  # The developer's terminal is not this user's.
        return subprocess.Popen(command, env=self.env | dict(env), cwd=self.project, text=True, **options)

    def run(self, *arguments, env=(), input=""):
        with self.start(*arguments, env=env) as process:
            try:
                printed = process.communicate(input, timeout=60)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, *printed)

    @contextmanager
    def serving(self, *arguments, env=(), program="crosswire"):
        """Gives the port and the log of a proxy that is started by `arguments`."""
        port, log = free_port(), self.home / "serve.log"
        env = {"PYTHONUNBUFFERED": "1", **dict(env)} if program != "crosswire" else env
        with (
            log.open("w") as output,
            self.start(*arguments, "-p", port, env=env, program=program, stdout=output, stderr=output) as process,
        ):
            try:
                listening = re.compile(rf"listening at .*:{port}")
                wait_until(lambda: listening.search(log.read_text()) or process.poll() is not None, "the proxy", 60)
                assert process.poll() is None, log.read_text()
                yield port, log
            finally:
                process.terminate()
